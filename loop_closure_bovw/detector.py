"""The loop detector: one frame's way from image to loop."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from .config import Config
from .errors import BovwError
from .features.front_end import FrameFeatures, FrontEnd, image_fault, make_extractor, read_mask
from .geometry.relative_pose import with_depth
from .geometry.sensors import Sensors, usable
from .maps.keyframe import IDS_PER_SESSION, Frame, Keyframe
from .maps.map import VISIT_KEYFRAMES
from .maps.pictures import small_picture
from .maps.selection import Lookup, select
from .maps.sessions import Label, Session, Sessions
from .maps.shelf import UnreadableError
from .maps.store import MapStatus, MapStore
from .network.model import Network
from .outcome import Outcome, Refusal
from .recognition.candidates import retrieve
from .recognition.confidence import load_weights
from .recognition.decision import Decision, decide
from .recognition.link import link_across_jump
from .recognition.pace import Pace
from .recognition.patch_verification import load_patch_weights, verify_patches, with_patches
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
        model = config.deep_model, config.deep_provider
        self.network = Network(*model) if config.deep_model else None
        self.store = MapStore(config, self.network.identity if self.network else None)
        self.extractor = make_extractor(config, self.store.settings.pattern)
        self.weights, self.patch_weights = load_weights(), load_patch_weights()
        self.on_stage: Callable[[str], None] = lambda _: None  # told as each stage ends
        self.wants_poses = True  # or only those that odometry has to judge are found
        self._last_look: tuple[FrameFeatures, Lookup, State] | None = None
        self._sessions = Sessions(self.store.begin_session, State.after)
        self._warned: set[str] = set()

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
        label, fault = Label.of(stamp_ns, camera, frame_id, position, robot)
        config, camera, self._last_look = self.config, label.camera, None
        session = self._sessions.admit(label, config.session_jump_seconds)
        frame, clock = session.number_frame(label)
        if late := clock.seconds_late(label.stamp_ns):
            what = (
                "The stamp is {} s before the last one. Only past {} s would a new session begin."
            )
            return Outcome(frame, refusal=Refusal.by(config, "session_jump_seconds", what, late))
        unusable = fault or (None if isinstance(image, FrameFeatures) else image_fault(image))
        if unusable or isinstance(image, BovwError):
            return Outcome(frame, refusal=Refusal("image", unusable or ""))

        clock, state = clock.advanced(frame.stamp_ns), session.state
        size = image.features.image_size if isinstance(image, FrameFeatures) else image.shape[1::-1]
        sensors = usable(sensors, size) if sensors else Sensors()
        self._warn("Loops have a weaker pose or none: %s", sensors.fault)
        odometer = session.odometer.moved_to(sensors.odom_T_body, clock.time_ns)
        session.advance(camera, clock, odometer)
        if (pace := self._skip(frame, image, state, clock.time_ns)) and pace.sighting:
            session.state = state.with_pace(camera, pace)
            return pace.sighting.outcome(frame, odometer.stretch)

        front_end = state.track(camera).front_end or FrontEnd(config, self.extractor, camera)
        seen, front_end = front_end.look(image, clock.time_ns)
        query = Keyframe.of(frame, seen, sensors, clock.time_ns, odometer)
        self.on_stage("features")
        try:
            lookup, decision, state = self._recognise(query, state, front_end, seen)
            self._last_look = (seen, lookup, state) if seen.moved and lookup.searchable else None
            return self._commit(session, lookup, decision, state, raw=(image, sensors))
        except UnreadableError as error:
            self._warn("Frames are refused. %s", str(error))
            return Outcome(frame, refusal=Refusal("retrieval", str(error)), stretch=query.stretch)

    def _skip(self, frame: Frame, image: object, state: State, time_ns: int) -> Pace | None:
        is_image = isinstance(image, np.ndarray)
        return state.skipping(frame.camera, image, time_ns, self.config) if is_image else None

    def last_view(self) -> Keyframe | None:
        """The last frame as another detector can `adopt` it, unless it is dark or nothing new."""
        if self._last_look is None:
            return None
        query = self._last_look[1].query
        if self.network and not query.patches:
            return with_patches(self.network, *self._last_look, anyway=True)[0]
        return query

    def adopt(self, keyframe: Keyframe, into: int | None = None, store: bool = True) -> Outcome:
        """Look for a loop from another map's keyframe, and `store` it whatever it shows.

        It keeps its running number, in its robot's live session or in the session `into`.
        """
        old, sessions = keyframe.frame, self._sessions
        if into is None:
            session = sessions.current(old.robot)
        else:
            session = sessions.resume(old.robot, into, lambda: self._state_after(into))
        session.frames = max(session.frames, old.id % IDS_PER_SESSION)
        frame, _ = session.number_frame(Label(old.stamp_ns, old.camera, old.frame_id, old.position))
        recognised = self._recognise(replace(keyframe, frame=frame), session.state)
        return self._commit(session, *recognised, store=store)

    def _state_after(self, session: int) -> State:
        """Go over its last keyframes again: they are just passed, and may be on a revisit."""
        known, state = self.store.map, State()
        last = known.along((session + 1) * IDS_PER_SESSION - 1, VISIT_KEYFRAMES, 0)
        for keyframe in filter(None, map(known.described, last)):
            lookup, decision, state = self._recognise(keyframe, state.back_at(keyframe, last))
            state = state.following(lookup.query, decision, known, None, True)
            state = state.storing(keyframe, None)
        return state

    def _recognise(
        self,
        query: Keyframe,
        state: State,
        front_end: FrontEnd | None = None,
        seen: FrameFeatures | None = None,
    ) -> tuple[Lookup, Decision, State]:
        """Retrieve, verify and decide. This changes nothing."""
        lookup = Lookup(query, self.store.map, self.config)
        state = state.seeing(lookup, front_end, seen is None or seen.moved)
        lookup.query = replace(lookup.query, image_pose=state.recent.image_pose(query.frame.camera))
        proposals = retrieve(lookup, state) if lookup.searchable else []
        self.on_stage("retrieval")
        verified = verify(proposals, lookup, state, self.weights)
        self.on_stage("verification")
        if self.network and seen and lookup.searchable:
            lookup.query, state = with_patches(self.network, seen, lookup, state)
        if lookup.query.patches:
            by_patches, state = verify_patches(lookup, state, self.patch_weights)
            verified = verified + by_patches
            self.on_stage("network")
        rules = self.config, self.weights, self.wants_poses
        decision = decide(lookup.query, verified, state, len(lookup.map), *rules)
        self.on_stage("pose")
        return lookup, decision, state

    def _commit(
        self,
        session: Session[State],
        lookup: Lookup,
        decision: Decision,
        state: State,
        raw: tuple[object, Sensors] | None = None,
        store: bool = False,
    ) -> Outcome:
        """Follow the decision. Without its `raw` image and sensors, `store` says what is new."""
        query, known, config = lookup.query, lookup.map, self.config
        track = state.track(query.frame.camera)
        stored, link = False, None if decision.loop else link_across_jump(lookup, state)
        if lookup.searchable or raw is None:
            links, covered_by = select(lookup, track.reference, decision.place)
            new_view = covered_by is None and track.moved_since_reference if raw else store
            state = state.following(query, decision, known, covered_by, new_view)
            stored = new_view and not config.localise_only
        if stored:
            ranged, agreement = None, track.agreement
            if raw and query.calibration:
                previous = known.described(track.last_stored)
                query, ranged, agreement = with_depth(
                    query, *raw, previous, self.extractor, config, agreement
                )
            if config.store_pictures and raw and isinstance(raw[0], np.ndarray):
                query = replace(query, picture=small_picture(raw[0]))
            self.store.add(query, links, ranged)
            state = state.storing(query, agreement)
        if decision.loop:
            self._warn("A long revisit overrules odometry. %s", decision.loop.overrules)
        found = decision.loop, decision.refusal, decision.candidates, len(query.features)
        similar = lookup.scores.ids, lookup.scores.values
        outcome = Outcome(query.frame, *found, stored, similar, query.stretch, link)
        session.state = state.paced(lookup, outcome, raw[0]) if raw else state
        self.on_stage("map")
        return outcome

    def _warn(self, message: str, fault: str) -> None:
        """Once for each kind of fault."""
        if fault and (kind := re.sub(r"\d+", "", fault)) not in self._warned:
            self._warned.add(kind)
            logging.getLogger(__name__).warning(message, fault)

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
