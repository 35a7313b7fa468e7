"""One camera's topics. Their messages become frames in inputs/assembly.py, as a bag's do."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from builtin_interfaces.msg import Time
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from ..config import Config
from ..inputs.assembly import FrameAssembler
from ..inputs.frames import SAME_STAMP_NS, EncodedFrame, RateLimit
from ..inputs.images import stamp_ns
from ..inputs.streams import WAIT_NS
from ..inputs.topics import info_topics
from .counters import Counters
from .diagnostics import LOST
from .odometry import OdometryInput
from .subscription import FilteredSubscription, Subscription

HELD_FRAMES = 60  # that wait for a SLAM system to announce them
# For each role: its topic, the ending of its compressed twin, and the topic of its CameraInfo.
_TOPICS = {
    "image": ("image", "compressed", "camera_info"),
    "depth": ("depth", "compressedDepth", "depth/camera_info"),
    "right": ("right/image", "compressed", "right/camera_info"),
}


@dataclass(frozen=True, slots=True)
class Arrival:
    camera: str
    encoded: EncodedFrame

    @property
    def header(self) -> Header:
        seconds, rest = divmod(self.encoded.stamp_ns, 10**9)
        return Header(stamp=Time(sec=seconds, nanosec=rest), frame_id=self.encoded.frame_id)


class CameraInput:
    """Nothing is decoded here: callbacks only pair, thin and hand on."""

    def __init__(
        self,
        node: Node,
        name: str,
        config: Callable[[], Config],
        odometry: OdometryInput,
        counters: Counters,
        deliver: Callable[[list[Arrival]], None],
    ) -> None:
        self.name, self._log, self._odometry = name, node.get_logger(), odometry
        self._config, self._counters, self._deliver = config, counters, deliver
        self._rate, self._partners = RateLimit(), ""
        self._at_check, self._was_published = (0, 0, 0), False
        self._held: deque[Arrival] = deque(maxlen=HELD_FRAMES)
        self._announced: deque[int] = deque(maxlen=HELD_FRAMES)
        self._images: dict[str, Subscription] = {}
        self._infos: dict[str, Subscription] = {}
        for role in _TOPICS:
            if role == "image" or config().second_image in ("auto", role):
                self._subscribe(node, role, f"{name}/" if name else "")
        topics = {role: subscription.topic for role, subscription in self._images.items()}
        self._assembler = FrameAssembler(config(), odometry.body, topics, name)
        if self._assembler.rig:
            del self._infos["image"]
        odometry.follow_camera(topics["image"])

    def _subscribe(self, node: Node, role: str, prefix: str) -> None:
        name, ending, info_name = _TOPICS[role]
        topic, info = (node.resolve_topic_name(prefix + n) for n in (name, info_name))
        take = self._on_image if role == "image" else partial(self._on_partner, role)
        twins, types = [topic, f"{topic}/{ending}"], (Image, CompressedImage)
        self._images[role] = FilteredSubscription(
            node, twins, types, take, self._config().reliability
        )
        self._images[role].on_lost = self._on_lost
        is_remapped = info != node.resolve_topic_name(prefix + info_name, only_expand=True)
        places = [info] if is_remapped else [*reversed(info_topics(topic)), info]
        take_info = partial(self._on_info, role)
        self._infos[role] = Subscription(node, places, [CameraInfo], take_info, latched=True)

    def refresh(self) -> None:
        """Follow the publishers, and release the frames that have waited too long."""
        assembler, forced = self._assembler, self._config().second_image
        for subscription in self._images.values():
            subscription.refresh()
        for role, stream in assembler.partners.items():
            stream.expected = role == forced or bool(
                role in self._images and self._images[role].publishers
            )
        used = ["image", *(role for role, stream in assembler.partners.items() if stream.expected)]
        for role in self._infos.keys() & used:
            self._infos[role].refresh()
        assembler.expected_infos = {role for role, s in self._infos.items() if s.publishers}
        assembler.odometry.expected = self._odometry.is_published
        assembler.expects_transforms = self._odometry.is_published and self._odometry.has_transforms
        partners = " or ".join(self._images[role].topic for role in used[1:])
        if partners != self._partners:
            self._partners = partners
            self._log.info(f"Pairing {self._images['image'].topic} with {partners or 'nothing'}")
        self.release()

    def release(self) -> None:
        """Hand on the frames that are ready. The clock matters only if the images have stopped."""
        ready = self._assembler.take_ready(received_before=time.monotonic() - WAIT_NS / 1e9)
        if arrivals := [arrival for frame in ready if (arrival := self._admit(frame))]:
            self._deliver(arrivals)

    def announce(self, stamp: int) -> None:
        """A SLAM system has made the image with this stamp a keyframe."""
        for position, arrival in enumerate(self._held):
            if abs(arrival.encoded.stamp_ns - stamp) <= SAME_STAMP_NS:
                del self._held[position]
                self._deliver([arrival])
                return
        self._announced.append(stamp)

    def trouble(self) -> str | None:
        """Why no image, or no partner of one, has come since the last call, if so."""
        image, streams = self._images["image"], self._assembler.partners
        partners = [self._images[role] for role in streams if streams[role].expected]
        before = self._at_check
        now = image.received, self._assembler.paired, sum(p.received for p in partners)
        self._at_check = now
        was_published, self._was_published = self._was_published, bool(image.publishers)
        if now[0] == before[0]:  # a camera that has only just appeared is given time
            return None if image.publishers and not was_published else image.obstacle()
        if not partners or now[1] > before[1]:
            return None
        if now[2] == before[2]:
            return f"Images go on without a depth or right image. {partners[0].obstacle()}"
        return (
            f"The stamps of {image.topic} and {self._partners} never pair within "
            f"sync_tolerance_seconds ({self._config().sync_tolerance_seconds:g}), so images go on "
            "alone. Raise it, or set second_image to none."
        )

    def _on_lost(self, event: Any) -> None:
        self._counters.count("lost", event.total_count_change)
        self._counters.say_once(LOST)

    def _on_info(self, role: str, info: CameraInfo) -> None:
        self._assembler.add_info(role, info)
        self.release()

    def _on_image(self, image: Any) -> None:
        self._counters.count("received")
        if stamp_ns(image.header.stamp) == 0:
            self._counters.say_once(
                "Images have all-zero stamps. They are taken to come at 10 Hz, and a back end "
                "cannot join their loops by stamp. Have the driver fill in header.stamp."
            )
        self._assembler.add_image(image, time.monotonic())
        self.release()

    def _on_partner(self, role: str, image: Any) -> None:
        self._assembler.add_partner(role, image)
        self.release()

    def _admit(self, frame: EncodedFrame) -> Arrival | None:
        """None for a frame that is thinned out, or held until it is announced."""
        config, stamp, arrival = self._config(), frame.stamp_ns, Arrival(self.name, frame)
        if not self._rate.take(stamp or round(frame.received * 1e9), config.max_rate_hz):
            self._counters.count("rate limited")
            return None
        if config.keyframe_topic and all(abs(stamp - t) > SAME_STAMP_NS for t in self._announced):
            self._held.append(arrival)
            return None
        return arrival
