"""Frames that the detector remembers."""

from dataclasses import dataclass

import numpy as np

from ..features.features import Features
from ..features.front_end import FrameFeatures
from ..geometry.camera import Camera
from ..geometry.sensors import Sensors
from ..network.patches import Patches
from .odometer import Odometer

IDS_PER_SESSION = 10**9


@dataclass(frozen=True, slots=True)
class Frame:
    """Which image this was."""

    id: int  # session * IDS_PER_SESSION + a running number: never reused, and not an age
    position: int  # in its own recording or stream, from 0
    stamp_ns: int  # untouched
    camera: str = ""
    frame_id: str = ""  # the optical frame
    robot: str = ""

    @property
    def session(self) -> int:
        return self.id // IDS_PER_SESSION


@dataclass(frozen=True, eq=False, slots=True)
class Keyframe:
    """A frame with all that is kept of it. The map knows its age and its links."""

    frame: Frame
    features: Features  # bare in `Map.keyframes`; `Map.described` has them
    time_ns: int = 0  # the session's clock, which advances even where stamps do not
    calibration: Camera | None = None
    ranges: np.ndarray | None = None  # (N, 2) float16, see geometry.ranging
    odom_T_body: np.ndarray | None = None
    body_T_camera: np.ndarray | None = None
    travelled: float = 0.0  # metres of odometry in this session
    colour: np.ndarray | None = None  # see features.colour
    ranged_by_odometry: bool = False  # rather than by depth or stereo
    range_fault: str = ""  # why it has no ranges, or why they are not trusted
    stretch: int = 0  # of the session's odometry, see Odometer
    turned: float = 0.0  # radians of odometry in this session
    image_pose: np.ndarray | None = None  # (5,) float64, see recognition.recent.Way.pose
    picture: bytes | None = None  # a small JPEG, with `store_pictures`
    patches: Patches | None = None  # the network's; in a map, without descriptors

    @classmethod
    def of(
        cls, frame: Frame, seen: FrameFeatures, sensors: Sensors, time_ns: int, odometer: Odometer
    ) -> "Keyframe":
        poses = sensors.odom_T_body, sensors.body_T_camera
        known = time_ns, sensors.calibration, None, *poses, odometer.travelled, seen.colour
        way = odometer.stretch, odometer.turned
        return cls(frame, seen.features, *known, False, sensors.fault, *way)

    @property
    def id(self) -> int:
        return self.frame.id

    @property
    def odom_T_camera(self) -> np.ndarray | None:
        """Without a known mounting, odometry is taken to be the camera's own."""
        if self.odom_T_body is None or self.body_T_camera is None:
            return self.odom_T_body
        return self.odom_T_body @ self.body_T_camera
