"""Sessions: unbroken stretches of time in which one robot's cameras feed the map."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Generic, NamedTuple, TypeVar

from .keyframe import IDS_PER_SESSION, Frame
from .odometer import Odometer

STALLED_STEP_NS = 100_000_000  # frames whose stamps do not advance count as 10 Hz
MAX_LATE_FRAMES = 10  # in a row; a short looping bag shows by these
MAX_NUMBER = 9 * 10**18  # a map file holds signed 64 bits

S = TypeVar("S")


class Label(NamedTuple):
    """What the caller says about a frame, in types that a map file can hold."""

    stamp_ns: int | None  # None if it is unusable
    camera: str
    frame_id: str
    position: int | None
    robot: str = ""

    @classmethod
    def of(
        cls, stamp_ns: Any, camera: Any, frame_id: Any, position: Any, robot: Any
    ) -> tuple["Label", str]:
        """Also why the frame cannot be used, if so."""
        camera, frame_id, robot = (
            str(name).encode(errors="backslashreplace").decode()
            for name in (camera, frame_id, robot)
        )
        given = {"stamp_ns": stamp_ns} | ({} if position is None else {"position": position})
        for name, value in given.items():
            if not (isinstance(value, Integral) and abs(int(value)) < MAX_NUMBER):
                fault = f"{name} must be a whole number under {MAX_NUMBER:.1e}, not {value!r:.40}"
                return cls(None, camera, frame_id, None, robot), fault
        return cls(
            int(stamp_ns), camera, frame_id, None if position is None else int(position), robot
        ), ""


class Clock(NamedTuple):
    """How far one camera has come."""

    stamp_ns: int | None = None  # of its latest frame
    time_ns: int = 0  # the same, but advancing even where stamps do not
    frames: int = 0
    late_frames: int = 0  # in a row
    previous_ns: int | None = None  # the stamp before the latest

    def seconds_late(self, stamp_ns: int | None) -> float:
        return (
            0.0
            if self.stamp_ns is None or stamp_ns is None
            else max(self.stamp_ns - stamp_ns, 0) / 1e9
        )

    def advanced(self, stamp_ns: int) -> "Clock":
        time_ns = self.time_ns + STALLED_STEP_NS if stamp_ns == self.stamp_ns else stamp_ns
        return Clock(stamp_ns, time_ns, self.frames, 0, self.stamp_ns)


@dataclass
class Session(Generic[S]):
    number: int
    robot: str
    state: S  # of recognition
    clocks: dict[str, Clock] = field(default_factory=dict)  # by camera
    odometer: Odometer = field(default_factory=Odometer)
    frames: int = 0
    # Cameras whose stamps have yet to follow the jump back that began this session.
    behind: set[str] = field(default_factory=set)

    def number_frame(self, label: Label) -> tuple[Frame, Clock]:
        """Count a frame, whether or not it can be used. Returns it and its camera's clock."""
        stamp_ns, camera, frame_id, position, _ = label
        clock, number = self.clocks.get(camera, Clock()), self.number * IDS_PER_SESSION
        position = clock.frames if position is None else position
        frame = Frame(number + self.frames, position, stamp_ns or 0, camera, frame_id, self.robot)
        late = clock.late_frames + 1 if clock.seconds_late(stamp_ns) else 0
        self.clocks[camera] = clock._replace(frames=clock.frames + 1, late_frames=late)
        self.frames += 1
        return frame, self.clocks[camera]

    def advance(self, camera: str, clock: Clock, odometer: Odometer) -> None:
        """Move on to a frame that was used."""
        if odometer.stretch != self.odometer.stretch:
            message = "Odometry jumps at stamp %.3f. Poses before and after are not compared."
            logging.getLogger(__name__).warning(message, clock.time_ns / 1e9)
        self.clocks[camera], self.odometer = clock, odometer


class Sessions(Generic[S]):
    """The live session of each robot. One begins at its first frame, or if time starts over."""

    def __init__(self, new_number: Callable[[], int], new_state: Callable[[S | None], S]) -> None:
        """`new_state` is given the state of a session that a jump in time has cut off."""
        self._new_number, self._new_state = new_number, new_state
        self._live: dict[str, Session[S]] = {}

    def current(self, robot: str, cut_off: S | None = None) -> Session[S]:
        if robot not in self._live:
            self._live[robot] = Session(self._new_number(), robot, self._new_state(cut_off))
        return self._live[robot]

    def resume(self, robot: str, number: int, state: Callable[[], S]) -> Session[S]:
        """Make a session that the map has already the robot's live one, unless it is."""
        if robot not in self._live or self._live[robot].number != number:
            self._live[robot] = Session(number, robot, state())
        return self._live[robot]

    def admit(self, label: Label, jump_seconds: float) -> Session[S]:
        """The session of a camera's next frame."""
        (stamp_ns, camera, _, _, robot), session = label, self.current(label.robot)
        clock = session.clocks.get(camera, Clock())
        if stamp_ns is None or not (late := clock.seconds_late(stamp_ns)):
            return session
        follows_on = clock.previous_ns is not None and stamp_ns > clock.previous_ns
        if follows_on and (late > jump_seconds or clock.late_frames):  # the latest stamp was wrong
            session.clocks[camera] = Clock(frames=clock.frames)
            return session
        if late <= jump_seconds and clock.late_frames + 1 < MAX_LATE_FRAMES:
            return session
        if camera in session.behind:
            session.behind.remove(camera)
            del session.clocks[camera]
            return session
        self.end(robot)
        self.current(robot, session.state).behind = session.clocks.keys() - {camera}
        return self.current(robot)

    def end(self, robot: str) -> None:
        self._live.pop(robot, None)
