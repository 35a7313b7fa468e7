"""One camera's topics, put together into frames."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from ..config import Config
from ..errors import BovwError
from ..geometry.camera import Camera
from ..geometry.sensors import Sensors
from ..inputs.calibration import configured_calibration, from_camera_info, is_rectified
from ..inputs.images import decode, stamp_ns
from ..recordings.recording import EncodedFrame
from .counters import Counters
from .diagnostics import LOST
from .subscription import Subscription

PAIRING_QUEUE = 30  # messages of each topic
HELD_FRAMES = 60  # that wait for a SLAM system to announce them
REWIND_NS = 500_000_000  # a topic whose stamps step back further has started over
SAME_STAMP_NS = 1_000_000  # SLAM systems pass stamps through floats


@dataclass(frozen=True, slots=True)
class Arrival:
    camera: str
    encoded: EncodedFrame
    header: Any
    received: float  # time.monotonic()


class CameraInput:
    """Nothing is decoded here: callbacks only pair, thin and hand on."""

    def __init__(
        self,
        node: Node,
        name: str,
        config: Callable[[], Config],
        counters: Counters,
        deliver: Callable[[Arrival], None],
    ) -> None:
        self.name, self._log = name, node.get_logger()
        self._config, self._counters, self._deliver = config, counters, deliver
        self._given = configured_calibration(config(), name)
        self._cameras: dict[str, Camera | None] = {"image": self._given, "right": None}
        self._second = ""  # which of depth and right is being paired
        self._filters: list[Any] = []
        self._latest_ns, self._taken_ns = 0, -math.inf
        self._paired = self._images_at_check = self._paired_at_check = self._seconds_at_check = 0
        self._held: deque[Arrival] = deque(maxlen=HELD_FRAMES)
        self._announced: deque[int] = deque(maxlen=HELD_FRAMES)
        prefix = f"{name}/" if name else ""
        kinds, reliability = (Image, CompressedImage), config().reliability
        self.images = {
            "image": Subscription(
                node, f"{prefix}image", kinds, self._on_image, ["compressed"], reliability
            )
        }
        for role, topic, ending in (
            ("depth", "depth", "compressedDepth"),
            ("right", "right/image", "compressed"),
        ):
            if config().second_image in ("auto", role):
                on_second = partial(self._on_second, role)
                self.images[role] = Subscription(
                    node, prefix + topic, kinds, on_second, [ending], reliability
                )
        for subscription in self.images.values():
            subscription.on_lost = self._on_lost
        self._infos = [
            Subscription(
                node, prefix + topic, [CameraInfo], partial(self._on_info, role), latched=True
            )
            for role, topic in (("image", "camera_info"), ("right", "right/camera_info"))
            if role in self.images and not (role == "image" and self._given)
        ]

    def refresh(self) -> None:
        for subscription in (*self._infos, *self.images.values()):
            subscription.refresh()
        forced = self._config().second_image
        live = (
            role
            for role, f in self.images.items()
            if role != "image" and (f.publishers or role == forced)
        )
        if (second := next(live, "")) != self._second:
            self._second = second
            partner = self.images[second].topic if second else "nothing"
            self._log.info(f"Pairing {self.images['image'].topic} with {partner}")
            self._start_pairing()

    def announce(self, stamp: int) -> None:
        """A SLAM system has made the image with this stamp a keyframe."""
        for position, arrival in enumerate(self._held):
            if abs(arrival.encoded.stamp_ns - stamp) <= SAME_STAMP_NS:
                del self._held[position]
                self._deliver(arrival)
                return
        self._announced.append(stamp)

    def trouble(self) -> str | None:
        """Why no frame has got through since the last call, if none has."""
        image, second = self.images["image"], self.images.get(self._second)
        before = self._images_at_check, self._paired_at_check, self._seconds_at_check
        now = image.received, self._paired, second.received if second else 0
        self._images_at_check, self._paired_at_check, self._seconds_at_check = now
        if now[0] == before[0]:
            return image.obstacle()
        if second is None or now[1] > before[1]:
            return None
        if now[2] == before[2]:
            return f"Images wait for their {self._second} image. {second.obstacle()}"
        return (
            f"The stamps of {image.topic} and {second.topic} never pair within "
            f"sync_tolerance_seconds "
            f"({self._config().sync_tolerance_seconds:g}). Raise it, or set second_image to none."
        )

    def _start_pairing(self) -> None:
        self._filters = []
        if not self._second:
            return
        try:
            import message_filters
        except ImportError:
            self._counters.say_once(
                f"message_filters is not installed, so {self._second} images are not used."
            )
            return
        self._filters = [message_filters.SimpleFilter(), message_filters.SimpleFilter()]
        if tolerance := self._config().sync_tolerance_seconds:
            pairing = message_filters.ApproximateTimeSynchronizer(
                self._filters, PAIRING_QUEUE, tolerance
            )
        else:
            pairing = message_filters.TimeSynchronizer(self._filters, PAIRING_QUEUE)
        pairing.registerCallback(self._on_frame)

    def _on_lost(self, count: int) -> None:
        self._counters.count("lost", count)
        self._counters.say_once(LOST)

    def _on_info(self, role: str, info: CameraInfo) -> None:
        try:
            self._cameras[role] = from_camera_info(
                info, is_rectified(self.images[role].topic, self._config())
            )
        except BovwError as error:
            self._cameras[role] = None
            self._counters.say_once(f"camera_info is refused, so loops have no pose: {error}")

    def _on_image(self, image: Any) -> None:
        self._counters.count("received")
        stamp = stamp_ns(image.header.stamp)
        if stamp == 0:
            self._counters.say_once(
                "Images have all-zero stamps. They are taken to come at 10 Hz, and a back end "
                "cannot join their loops by stamp. Have the driver fill in header.stamp."
            )
        # A synchroniser keeps the newest stamps, so after a jump back it would pair nothing.
        if self._latest_ns - stamp > REWIND_NS:
            self._start_pairing()
        self._latest_ns = stamp
        if self._filters:
            self._filters[0].signalMessage(image)
        else:
            self._on_frame(image, None)

    def _on_second(self, role: str, image: Any) -> None:
        if self._filters and role == self._second:
            self._filters[1].signalMessage(image)

    def _on_frame(self, image: Any, second: Any) -> None:
        self._paired += 1
        config, stamp = self._config(), stamp_ns(image.header.stamp)
        clock = stamp or time.monotonic_ns()
        if (
            config.max_rate_hz
            and 0 <= clock - self._taken_ns < 1e9 / config.max_rate_hz - SAME_STAMP_NS
        ):
            self._counters.count("rate limited")
            return
        self._taken_ns = clock
        sensors = Sensors(self._cameras["image"], right_calibration=self._cameras["right"])
        extra = {} if second is None else {self._second: partial(decode, second)}
        encoded = EncodedFrame(
            stamp,
            partial(decode, image),
            sensors,
            extra.get("depth"),
            extra.get("right"),
            image.header.frame_id,
        )
        arrival = Arrival(self.name, encoded, image.header, time.monotonic())
        if not config.keyframe_topic or any(
            abs(stamp - t) <= SAME_STAMP_NS for t in self._announced
        ):
            self._deliver(arrival)
        else:
            self._held.append(arrival)
