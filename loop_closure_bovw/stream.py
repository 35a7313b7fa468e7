"""What the detector keeps for each camera, and the rules about stamps."""

import numpy as np

from .confidence import Trail
from .config import Config
from .errors import BovwError
from .features.front_end import FrameFeatures, FrontEnd, image_fault
from .geometry.sensors import Sensors
from .locator import sensors_fault
from .outcome import Refusal
from .retrieval.sequence import Around, SequenceFilter

STALLED_STEP_NS = 100_000_000  # frames whose stamps do not advance count as 10 Hz
MAX_LATE_FRAMES = 10  # in a row


class Stream:
    """One camera's way through one session."""

    def __init__(self, front_end: FrontEnd, around: Around) -> None:
        self._front_end = front_end
        self.sequence = SequenceFilter(around)
        self.trail = Trail(around)
        self.stamp_ns: int | None = None  # of its latest frame
        self.time_ns = 0  # the same, but advancing even where stamps do not
        self.frames = 0
        self.travelled = 0.0  # metres of odometry
        self.anchor = -1  # the keyframe it last stored or recognised
        self.last_stored = -1
        self.moved_since_anchor = True
        self.moved_since_published = True
        self._late = 0
        self._position: np.ndarray | None = None

    def _seconds_behind(self, stamp_ns: int) -> float:
        """How long before the latest frame a stamp is; negative if after."""
        return 0.0 if self.stamp_ns is None else (self.stamp_ns - stamp_ns) / 1e9

    def jumped_back(self, stamp_ns: int, jump_seconds: float) -> bool:
        """Has time started over? Ask once per frame: a short looping bag shows by persistence."""
        behind = self._seconds_behind(stamp_ns)
        self._late = self._late + 1 if behind > 0 else 0
        return behind > jump_seconds or self._late >= MAX_LATE_FRAMES

    def refusal(
        self,
        image: np.ndarray | FrameFeatures | BovwError,
        stamp_ns: int,
        sensors: Sensors,
        config: Config,
    ) -> Refusal | None:
        """Why this frame cannot be the next, if so."""
        if (late := self._seconds_behind(stamp_ns)) > 0:
            what, jump = "the frame is late, in seconds, by", config.session_jump_seconds
            return Refusal("stamp", what, late, "session_jump_seconds", jump)
        fault = None if isinstance(image, FrameFeatures) else image_fault(image)
        if isinstance(image, np.ndarray) and not fault:
            fault = sensors_fault(sensors, (image.shape[1], image.shape[0]))
        return Refusal("image", fault) if fault else None

    def advance(
        self, image: np.ndarray | FrameFeatures, stamp_ns: int, odom_T_body: np.ndarray | None
    ) -> FrameFeatures:
        """Move on to a frame that has no `refusal`, and look at it."""
        stalled = stamp_ns == self.stamp_ns
        self.time_ns = self.time_ns + STALLED_STEP_NS if stalled else stamp_ns
        self.stamp_ns = stamp_ns
        if odom_T_body is not None:
            if self._position is not None:
                self.travelled += float(np.linalg.norm(odom_T_body[:3, 3] - self._position))
            self._position = odom_T_body[:3, 3].copy()
        view = (
            image
            if isinstance(image, FrameFeatures)
            else self._front_end.extract(image, self.time_ns)
        )
        self.moved_since_anchor |= view.moved
        self.moved_since_published |= view.moved
        return view
