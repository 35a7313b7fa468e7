"""One camera's messages, put together into frames. The node and replay both come this way.

An image waits until its depth, right image and odometry have reached its stamp. When the images
have gone on by WAIT_NS, it goes without them. Both are judged by stamps and by the order of the
messages, so a bag gives the frames that the node had.
"""

import logging
import math
from collections import deque
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..geometry.camera import Camera
from ..geometry.sensors import Sensors
from .body import Body
from .calibration import Rig, configured_rig
from .camera_info import from_camera_info, has_baseline, is_rectified, right_of, same_view
from .frames import EncodedFrame, Loader
from .images import decode, stamp_ns
from .odometry import pose_at
from .streams import WAIT_NS, Stream, no_partner

MAX_WAITING = 120  # images, and messages of each partner
KEPT_POSES = 4000
STALLED_STEP_NS = 100_000_000  # images whose stamps do not advance count as 10 Hz
SAME_PLACE = 2e-3  # metres, and radians, between two frames that are one optical frame
MAX_NAMED_FRAMES = 20
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Info:
    camera: Camera | None = None
    frame_id: str = ""
    fault: str = ""


@dataclass(frozen=True, slots=True)
class _Waiting:
    message: Any  # None for one that could not be read
    stamp: int
    frame_id: str
    clock: int  # the assembler's, when it came
    received: float
    info: _Info | None


class FrameAssembler:
    """Roles are `image`, `depth` and `right`. Call `take_ready` after adding messages."""

    def __init__(self, config: Config, body: Body, topics: dict[str, str], name: str = "") -> None:
        """`topics` are by role, and `name` is the camera's in the parameter `cameras`."""
        self.rig = configured_rig(config, name, topics["image"])
        self.partners: dict[str, Stream[Any]] = {
            role: Stream(MAX_WAITING) for role in ("depth", "right")
        }
        self.odometry: Stream[np.ndarray] = Stream(KEPT_POSES)
        self.expected_infos: set[str] = set()  # roles whose first CameraInfo is worth waiting for
        self.expects_transforms = False  # likewise, for the mounting
        self.paired = 0  # frames for which a partner was near enough
        self._config, self._body, self._topics = config, body, topics
        self._tolerance = config.sync_tolerance_seconds * 1e9
        self._infos: dict[str, _Info] = {}
        self._waiting: deque[_Waiting] = deque()
        self._stamp = self._clock = 0  # the clock follows the images' stamps, but never jumps
        self._count = 0  # images so far
        self._given_up: set[str] = set()
        self._said: set[str] = set()
        body.on_pose.append(lambda stamp, pose: self.odometry.add(stamp, pose, *self._latest))

    @property
    def _latest(self) -> tuple[int, int]:
        return self._stamp, self._count

    def add_image(self, message: Any, received: float = 0.0) -> None:
        """None stands for a message that could not be read."""
        header = getattr(message, "header", None)
        stamp, frame_id = (stamp_ns(header.stamp), header.frame_id) if header else (self._stamp, "")
        if stamp < self._stamp:
            for stream in (self.odometry, *self.partners.values()):
                stream.start_over()
        step = stamp - self._stamp
        self._clock += min(step, WAIT_NS // 2) if step > 0 else STALLED_STEP_NS
        self._stamp, self._count = stamp, self._count + 1
        info = self._infos.get("image")
        self._waiting.append(_Waiting(message, stamp, frame_id, self._clock, received, info))

    def add_partner(self, role: str, message: Any) -> None:
        self.partners[role].add(stamp_ns(message.header.stamp), message, *self._latest)

    def add_info(self, role: str, message: Any) -> None:
        topic = self._topics[role]
        try:
            camera = from_camera_info(message, is_rectified(topic, self._config))
            self._infos[role] = _Info(camera, message.header.frame_id)
        except BovwError as error:
            fault = f"The CameraInfo is not usable. In that of {topic}, {error}."
            self._infos[role] = _Info(fault=fault)

    def take_ready(self, received_before: float = -math.inf) -> list[EncodedFrame]:
        """The frames that wait no longer, in order. Those received before the time given do not."""
        frames = []
        while self._waiting:
            image = self._waiting[0]
            streams, others = self._awaited(image)
            patient = self._clock - image.clock <= WAIT_NS and len(self._waiting) < MAX_WAITING
            if (streams or others) and patient and image.received >= received_before:
                break
            for stream in streams:
                stream.missed(self._count - len(self._waiting) + 1)
            self._given_up |= others
            frames.append(self._frame(self._waiting.popleft()))
        return frames

    def _awaited(self, image: _Waiting) -> tuple[list[Stream[Any]], set[str]]:
        """The streams that have not reached the image, and what has never come at all."""
        streams = [s for s in self.partners.values() if s.holds_up(image.stamp, self._tolerance)]
        streams += [self.odometry] * self.odometry.holds_up(image.stamp)
        others = self.expected_infos - self._infos.keys()
        if self.expects_transforms and "mounting" not in self._given_up:
            if self._body.body_T_camera(image.frame_id, image.stamp) is None:
                others.add("mounting")
            else:
                self._given_up.add("mounting")
        return streams, others - self._given_up

    def _frame(self, image: _Waiting) -> EncodedFrame:
        info = image.info or self._infos.get("image", _Info())
        rig = self.rig or Rig(info.camera, fault=info.fault)
        sensors = Sensors(
            rig.camera,
            odom_T_body=pose_at(image.stamp, *self.odometry.take_around(image.stamp)),
            body_T_camera=self._mounting(image, rig),
        )
        loaders: dict[str, Loader] = {}
        faults = [rig.fault] if rig.fault else []
        for role, stream in self.partners.items():
            message = stream.take_nearest(image.stamp, self._tolerance)
            self.paired += message is not None
            if not stream.expected or loaders or rig.camera is None:
                continue
            try:
                if message is None:
                    raise BovwError(no_partner(role, self._config.sync_tolerance_seconds))
                if role == "depth":
                    self._check_registered(image, rig.camera, message.header.frame_id)
                else:
                    right = rig.right or self._right(image, rig.camera, message.header.frame_id)
                    sensors = replace(sensors, right_calibration=right)
                loaders[role] = partial(decode, message)
            except BovwError as error:
                faults.append(str(error))
        if faults and loaders:
            self._say_once(f"{faults[0]} The right image is used instead.")
        elif rig.camera and self.odometry.expected and sensors.odom_T_body is None and not loaders:
            faults.append(self._no_odometry())
        return EncodedFrame(
            image.stamp,
            _unreadable if image.message is None else partial(decode, image.message),
            replace(sensors, fault=faults[0] if faults and not loaders else ""),
            loaders.get("depth"),
            loaders.get("right"),
            image.frame_id,
            image.received,
        )

    def _mounting(self, image: _Waiting, rig: Rig) -> np.ndarray | None:
        mounting = self._body.body_T_camera(image.frame_id, image.stamp)
        mounting = rig.body_T_camera if mounting is None else mounting
        needed = self.odometry.expected or self._config.pose_frame == "body"
        if mounting is None and needed and image.message is not None:
            self._say_once(
                f"The camera's mounting is unknown: no transform leads from "
                f"{self._body.body_frame!r} to {image.frame_id!r}. So the body is taken to be the "
                f"optical frame. Publish the transform, or set camera_mounting or body_frame. "
                f"{self._known_frames()}"
            )
        return mounting

    def _no_odometry(self) -> str:
        fault, body = "The image has no odometry.", self._body
        if self._config.odom_frame and body.between(body.odom_frame, body.body_frame, 0) is None:
            return (
                f"{fault} No transform leads from odom_frame {body.odom_frame!r} to body_frame "
                f"{body.body_frame!r}. {self._known_frames()}"
            )
        return f"{fault} None came around its stamp, within {WAIT_NS / 1e9:g} s."

    def _known_frames(self) -> str:
        return (
            f"The transforms name: {', '.join(self._body.frames[:MAX_NAMED_FRAMES]) or 'nothing'}."
        )

    def _check_registered(self, image: _Waiting, camera: Camera, depth_frame: str) -> None:
        """Registered depth has the image's optical frame and its field of view."""
        if self._config.depth_registered or not (image.frame_id and depth_frame):
            return
        info = self._infos.get("depth", _Info())
        own = info.camera if info.frame_id == depth_frame else None
        gap = self._body.between(image.frame_id, depth_frame, image.stamp)
        same_place = own is not None if gap is None else np.abs(gap - np.eye(4)).max() < SAME_PLACE
        renamed = image.frame_id.lstrip("/") != depth_frame.lstrip("/")
        if not same_place:
            cause = f"Its frame is {depth_frame!r}, and the image's is {image.frame_id!r}"
        # In one frame, a rectified and a raw image's intrinsics may differ by some percent.
        elif own and not same_view(own, camera, 0.01 if renamed else 0.1):
            cause = "Its CameraInfo has another field of view than the image's"
        else:
            return
        raise BovwError(
            f"The depth image is not registered to the image. {cause}. Use the driver's aligned "
            f"depth in place of {self._topics['depth']}, or set depth_registered if it is aligned."
        )

    def _right(self, image: _Waiting, left: Camera, right_frame: str) -> Camera:
        info = self._infos.get("right", _Info())
        if info.camera is None:
            cause = f"No CameraInfo with intrinsics came for {self._topics['right']}."
            raise BovwError(info.fault or f"The right camera is not calibrated. {cause}")
        right = right_of(left, info.camera)
        left_T_right = self._body.between(image.frame_id, right_frame, image.stamp)
        if not has_baseline(left, right) and left_T_right is not None:
            rig_T_right = np.reshape(left.rig_T_camera, (4, 4)) @ left_T_right
            right = replace(right, rig_T_camera=tuple(rig_T_right.ravel()))
        if not has_baseline(left, right):
            raise BovwError(
                "The stereo pair has no baseline. P[3] is 0 in both CameraInfos, and no transform "
                "sets their frames apart."
            )
        return right

    def _say_once(self, message: str) -> None:
        if (kind := message.partition(". ")[0]) not in self._said:
            self._said.add(kind)
            log.warning(message)


def _unreadable() -> np.ndarray:
    raise BovwError("the message is damaged")
