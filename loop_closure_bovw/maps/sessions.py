"""Sessions: unbroken stretches of time in which one robot's cameras feed the map."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from .keyframe import IDS_PER_SESSION, Frame

STALLED_STEP_NS = 100_000_000  # frames whose stamps do not advance count as 10 Hz
MAX_LATE_FRAMES = 10  # in a row; a short looping bag shows by these

S = TypeVar("S")


class Clock(NamedTuple):
    """How far one camera has come."""

    stamp_ns: int | None = None  # of its latest frame
    time_ns: int = 0  # the same, but advancing even where stamps do not
    frames: int = 0
    late_frames: int = 0  # in a row
    travelled: float = 0.0  # metres of odometry
    position: np.ndarray | None = None

    def seconds_late(self, stamp_ns: int) -> float:
        return 0.0 if self.stamp_ns is None else max(self.stamp_ns - stamp_ns, 0) / 1e9

    def advanced(self, stamp_ns: int, odom_T_body: np.ndarray | None) -> "Clock":
        time_ns = self.time_ns + STALLED_STEP_NS if stamp_ns == self.stamp_ns else stamp_ns
        position = self.position if odom_T_body is None else odom_T_body[:3, 3].copy()
        step = 0 if self.position is None else float(np.linalg.norm(position - self.position))
        return Clock(stamp_ns, time_ns, self.frames, 0, self.travelled + step, position)


@dataclass
class Session(Generic[S]):
    number: int
    robot: str
    state: S  # of recognition
    clocks: dict[str, Clock] = field(default_factory=dict)  # by camera
    frames: int = 0
    # Cameras whose stamps have yet to follow the jump back that began this session.
    behind: set[str] = field(default_factory=set)

    def number_frame(
        self, stamp_ns: int, camera: str, frame_id: str, position: int | None
    ) -> tuple[Frame, Clock]:
        """Count a frame, whether or not it can be used. Returns it and its camera's clock."""
        clock, number = self.clocks.get(camera, Clock()), self.number * IDS_PER_SESSION
        position = clock.frames if position is None else position
        frame = Frame(number + self.frames, position, stamp_ns, camera, frame_id, self.robot)
        late = clock.late_frames + 1 if clock.seconds_late(stamp_ns) else 0
        self.clocks[camera] = clock._replace(frames=clock.frames + 1, late_frames=late)
        self.frames += 1
        return frame, self.clocks[camera]


class Sessions(Generic[S]):
    """The live session of each robot. One begins at its first frame, or if time starts over."""

    def __init__(self, new_number: Callable[[], int], new_state: Callable[[], S]) -> None:
        self._new_number, self._new_state = new_number, new_state
        self._live: dict[str, Session[S]] = {}

    def current(self, robot: str) -> Session[S]:
        if robot not in self._live:
            self._live[robot] = Session(self._new_number(), robot, self._new_state())
        return self._live[robot]

    def admit(self, robot: str, camera: str, stamp_ns: int, jump_seconds: float) -> Session[S]:
        """The session of a camera's next frame."""
        session = self.current(robot)
        clock = session.clocks.get(camera, Clock())
        late = clock.seconds_late(stamp_ns)
        if not (late > jump_seconds or (late and clock.late_frames + 1 >= MAX_LATE_FRAMES)):
            return session
        if camera in session.behind:
            session.behind.remove(camera)
            del session.clocks[camera]
            return session
        self.end(robot)
        self.current(robot).behind = session.clocks.keys() - {camera}
        return self.current(robot)

    def end(self, robot: str) -> None:
        self._live.pop(robot, None)
