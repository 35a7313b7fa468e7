"""The loop detector: one frame's way from image to loop."""

import operator
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from .config import Config
from .errors import BovwError
from .features.front_end import FrameFeatures, FrontEnd, make_extractor, read_mask
from .geometry.relative_pose import with_depth
from .geometry.sensors import Sensors, frame_fault
from .maps.keyframe import Keyframe
from .maps.selection import Lookup, select
from .maps.sessions import Session, Sessions
from .maps.store import MapStatus, MapStore
from .outcome import Outcome, Refusal
from .recognition.candidates import retrieve
from .recognition.decision import Decision, decide
from .recognition.state import State
from .recognition.verification import verify


class LoopDetector:
    """Give it frames in order. The same frames always give the same loops.

    With a `map_file`, close it, or use it in a `with` block. One thread at a time may call it.
    """

    def __init__(self, config: Config | None = None) -> None:
        self.config = config = config or Config()
        for camera in config.cameras:  # so that a bad mask is refused before a map is made
            read_mask(config, camera)
        self.store = MapStore(config)
        self.extractor = make_extractor(config, self.store.settings.pattern)
        self.on_stage: Callable[[str], None] = lambda _: None  # told as each stage ends
        self._sessions = Sessions(self.store.begin_session, State)

    def process(
        self,
        image: np.ndarray | FrameFeatures | BovwError,
        stamp_ns: int,
        sensors: Sensors | None = None,
        *,
        camera: str = "",
        frame_id: str = "",
        position: int | None = None,
        robot: str = "",
    ) -> Outcome:
        """Look for a loop in a grey or BGR uint8 image, and remember the image if it is new.

        `camera` tells apart several on one body, and each `robot` has a session of its own.
        `frame_id` and `position` (by default a count) only come back in the outcome. A bad frame,
        or a decoder's error given in its place, is refused there; it never raises.
        """
        sensors, config, stamp_ns = sensors or Sensors(), self.config, operator.index(stamp_ns)
        session = self._sessions.admit(robot, camera, stamp_ns, config.session_jump_seconds)
        frame, clock = session.number_frame(stamp_ns, camera, frame_id, position)
        if late := clock.seconds_late(stamp_ns):
            what = "The frame's stamp is {} s before the last one; time may step back by {} s."
            return Outcome(frame, refusal=Refusal.by(config, "session_jump_seconds", what, late))
        if fault := frame_fault(image, sensors):
            return Outcome(frame, refusal=Refusal("image", fault))

        clock, state = clock.advanced(stamp_ns, sensors.odom_T_body), session.state
        front_end = state.track(camera).front_end or FrontEnd(config, self.extractor, camera)
        seen, front_end = front_end.look(image, clock.time_ns)
        state = state.seeing(camera, front_end, seen.moved)
        query = Keyframe.of(frame, seen, sensors, clock.time_ns, clock.travelled)
        self.on_stage("features")

        if (count := len(query.features)) < config.min_inliers:
            what = "Only {} corners were found; a loop needs {}. Is the image dark or masked?"
            refusal = Refusal.by(config, "min_inliers", what, count, "features")
            outcome = Outcome(frame, refusal=refusal, feature_count=count)
            session.state = state
        else:
            outcome = self._commit(session, *self._recognise(query, state), (image, sensors))
        session.clocks[camera] = clock
        return outcome

    def adopt(self, keyframe: Keyframe) -> Outcome:
        """Look for a loop from another map's keyframe, and store it whatever it shows."""
        old, session = keyframe.frame, self._sessions.current(keyframe.frame.robot)
        frame, _ = session.number_frame(old.stamp_ns, old.camera, old.frame_id, old.position)
        state = session.state.seeing(old.camera, None, moved=True)
        return self._commit(session, *self._recognise(replace(keyframe, frame=frame), state))

    def _recognise(self, query: Keyframe, state: State) -> tuple[Lookup, Decision, State]:
        """Retrieve, verify and decide. This changes nothing."""
        lookup = Lookup(query, self.store.map, self.config)
        proposals, state = retrieve(lookup, state)
        self.on_stage("retrieval")
        verified = verify(proposals, lookup, state)
        self.on_stage("verification")
        decision = decide(lookup.query, verified, state, len(lookup.map), self.config)
        self.on_stage("pose")
        return lookup, decision, state

    def _commit(
        self,
        session: Session[State],
        lookup: Lookup,
        decision: Decision,
        state: State,
        raw: tuple[object, Sensors] | None = None,
    ) -> Outcome:
        """Follow the decision. Without its `raw` image and sensors, the query is always stored."""
        query, known, config = lookup.query, lookup.map, self.config
        track = state.track(query.frame.camera)
        links, covered_by = select(lookup, track.reference, decision.place)
        new_view = raw is None or (covered_by is None and track.moved_since_reference)
        state = state.following(query, decision, known, covered_by, new_view)
        if stored := new_view and not config.localise_only:
            ranged = None
            if raw and query.calibration:
                previous = known.described(track.last_stored)
                query, ranged = with_depth(query, *raw, previous, self.extractor, config)
            state = state.storing(query, forgotten=self.store.add(query, links, ranged))
        session.state = state
        self.on_stage("map")
        found = decision.loop, decision.refusal, decision.candidates, len(query.features)
        return Outcome(query.frame, *found, stored, (lookup.scores.ids, lookup.scores.values))

    @property
    def keyframe_count(self) -> int:
        return len(self.store.map)

    @property
    def map_status(self) -> MapStatus:
        return self.store.status

    def new_session(self, robot: str = "") -> None:
        """The next frame starts afresh: all keyframes so far may close loops at once."""
        self._sessions.end(robot)

    def retune(self, **values: object) -> None:
        """Change parameters that are declared live."""
        self.config = self.config.retuned(values)

    def save_copy(self, path: Path | str) -> None:
        """Write the map as it is now to a file that does not exist yet."""
        self.store.save_copy(Path(path))

    def close(self) -> None:
        """Finish writing the map file. Raises BovwError if some of it could not be written."""
        self.store.close()

    def __enter__(self) -> "LoopDetector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
