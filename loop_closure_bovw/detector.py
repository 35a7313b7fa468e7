"""The loop detector: one frame's way from image to loop."""

import operator
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from . import locator
from .confidence import support
from .config import Config
from .errors import BovwError
from .features.eye import Eye, View, image_fault, read_mask
from .geometry.sensors import Sensors
from .maps.atlas import Atlas
from .maps.keyframe import Keyframe
from .outcome import Candidate, Loop, Outcome, Refusal
from .search import Search
from .session import Session
from .stream import Stream

OLDER_VISIT = 0.6  # of the best candidate's support; an older visit with this much is preferred


class LoopDetector:
    """Give it frames in order. The same frames always give the same loops.

    With a `map_file`, close it, or use it in a `with` block. One thread at a time may call it.
    """

    def __init__(self, config: Config | None = None) -> None:
        self.config = config or Config()
        for camera in self.config.cameras:  # so that a bad mask is refused before a map is made
            read_mask(self.config, camera)
        self.atlas = Atlas(self.config)
        self.on_stage: Callable[[str], None] = lambda _: None  # told as each stage ends
        self._session: Session | None = None

    @property
    def keyframe_count(self) -> int:
        return len(self.atlas.map)

    def process(
        self,
        image: np.ndarray | View | BovwError,
        stamp_ns: int,
        sensors: Sensors | None = None,
        *,
        camera: str = "",
        frame_id: str = "",
        position: int | None = None,
    ) -> Outcome:
        """Look for a loop in a grey or BGR uint8 image, and remember the image if it is new.

        `camera` tells apart several that feed one map. `frame_id` and `position` (by default a
        count) only come back in the outcome. A bad frame is refused there; it never raises.
        So is a decoder's error that is given in place of the image.
        """
        sensors, config, stamp_ns = sensors or Sensors(), self.config, operator.index(stamp_ns)
        session = self._session_for(camera, stamp_ns)
        stream = session.stream(camera)
        frame = session.next_frame(stamp_ns, camera, frame_id, position)
        if refusal := self._unusable(image, sensors, stream.seconds_behind(stamp_ns)):
            return Outcome(frame, refusal=refusal)
        assert not isinstance(image, BovwError)
        stream.advance(stamp_ns, sensors.odom_T_body)

        view = image if isinstance(image, View) else stream.eye.look(image, stream.time_ns)
        stream.note_motion(view.moved)
        self.on_stage("features")
        count, least = len(view.features), config.min_inliers
        if count < least:
            refusal = Refusal("features", "the corners number", count, "min_inliers", least)
            return Outcome(frame, refusal=refusal, feature_count=count)

        query = Keyframe.of(frame, view, sensors, stream.time_ns, stream.travelled)
        outcome, search = self._recognise(query, session, stream)

        query.neighbours = self._neighbours(search, outcome, stream)
        if max(query.neighbours.values(), default=0) >= config.max_keyframe_overlap:
            stream.anchor = max(query.neighbours, key=query.neighbours.__getitem__)
        elif stream.moved_since_anchor:
            stream.trail.age()
            stream.moved_since_anchor = False
            if not config.localise_only:
                self._store(search, session, None if isinstance(image, View) else image, sensors)
                outcome = replace(outcome, stored=True)
        self.on_stage("map")
        return outcome

    def adopt(self, keyframe: Keyframe) -> Outcome:
        """Look for a loop from another map's keyframe, and store it whatever it shows."""
        old, session = keyframe.frame, self._session or self._begin_session()
        frame = session.next_frame(old.stamp_ns, old.camera, old.frame_id, old.position)
        stream = session.stream(old.camera)
        stream.time_ns, stream.moved_since_published = keyframe.time_ns, True
        outcome, search = self._recognise(replace(keyframe, frame=frame), session, stream)
        search.query.neighbours = self._neighbours(search, outcome, stream)
        stream.trail.age()
        self._store(search, session, None, None)
        return replace(outcome, stored=True)

    def new_session(self) -> None:
        """The next frame starts afresh: all keyframes so far may close loops at once."""
        self._session = None

    def retune(self, **values: object) -> None:
        """Change parameters that are declared live."""
        self.config = self.config.retuned(values)

    def save_copy(self, path: Path | str) -> None:
        """Write the map as it is now to a file that does not exist yet."""
        self.atlas.save_copy(Path(path))

    def close(self) -> None:
        """Finish writing the map file. Raises BovwError if some of it could not be written."""
        self.atlas.close()

    def __enter__(self) -> "LoopDetector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _recognise(
        self, query: Keyframe, session: Session, stream: Stream
    ) -> tuple[Outcome, Search]:
        search = Search(query, self.atlas.map, stream, self.config)
        proposals = search.proposals(session.recent)
        self.on_stage("retrieval")
        candidates = search.check(proposals)
        self.on_stage("verification")
        verdict = self._decide(query, candidates, session) if candidates else self._nothing(session)
        self.on_stage("pose")
        loop, refusal = (verdict, None) if isinstance(verdict, Loop) else (None, verdict)
        similar = search.scores.ids, search.scores.values
        count = len(query.corners)
        return Outcome(query.frame, loop, refusal, tuple(candidates), count, False, similar), search

    def _decide(
        self, query: Keyframe, candidates: list[Candidate], session: Session
    ) -> Loop | Refusal:
        """Accept the best candidate, or an older visit nearly as good: it corrects more drift."""
        config, known, best = self.config, self.atlas.map, candidates[0]
        if best.refusal:
            return best.refusal
        least = config.min_confidence
        if best.confidence < least:
            return Refusal(
                "confidence", "the best reaches", best.confidence, "min_confidence", least
            )
        chosen = best
        for other in candidates[1:]:
            sure = not other.refusal and other.confidence >= max(least, 0.5)
            older = other.match.id < chosen.match.id and not known.same_visit(
                other.match.id, chosen.match.id
            )
            if sure and older and support(other.evidence) >= OLDER_VISIT * support(best.evidence):
                chosen = other
        match = known.keyframes[chosen.match.id]
        pose = locator.locate(query, match, chosen.evidence)
        if refusal := locator.drift_refusal(pose, query, match, config):
            return refusal
        pose = locator.in_chosen_frame(pose, query, match, config)
        due = session.publishes(session.stream(query.frame.camera), config.publish_interval_seconds)
        evidence = chosen.evidence
        return Loop(
            query.frame, match.frame, chosen.confidence, chosen.similarity, evidence, pose, due
        )

    def _nothing(self, session: Session) -> Refusal:
        if len(session.recent.keyframes) < self.keyframe_count:
            return Refusal("retrieval", "the keyframes that resemble it number", 0, "scoring")
        what = "all keyframes are young or in view; they number"
        age = self.config.min_loop_age_seconds
        return Refusal("recent", what, self.keyframe_count, "min_loop_age_seconds", age)

    def _neighbours(self, search: Search, outcome: Outcome, stream: Stream) -> dict[int, float]:
        """The keyframes at this place, with their overlaps: the last one, and one recognised.

        This does not heed `min_confidence`, so that the threshold never changes the map.
        """
        near = {number for number, _ in self.atlas.map.around(stream.anchor, 0)}
        for best in outcome.candidates[:1]:
            if best.confidence >= 0.5:
                strongest = max(support(c.evidence) for c in outcome.candidates)
                stream.trail.follow(outcome.frame.id, best.match.id, strongest)
                stream.sequence.confirm(best.match.id)
                near.add(best.match.id)
        return {number: search.overlap(number) for number in sorted(near)}

    def _store(
        self, search: Search, session: Session, image: np.ndarray | None, sensors: Sensors | None
    ) -> None:
        keyframe, atlas = search.query, self.atlas
        stream, gained = session.stream(keyframe.frame.camera), None
        if sensors:
            previous = atlas.map.keyframes.get(stream.last_stored)
            gained = locator.survey(keyframe, image, sensors, previous, atlas, self.config)
        forgotten = atlas.store(keyframe, search.words, gained)
        session.recent.add(keyframe.id, keyframe.frame.camera, keyframe.time_ns)
        if forgotten is not None:
            session.recent.drop(forgotten)
        stream.anchor = stream.last_stored = keyframe.id

    def _unusable(self, image: Any, sensors: Sensors, late: float) -> Refusal | None:
        if late > 0:
            what, jump = "the frame is late, in seconds, by", self.config.session_jump_seconds
            return Refusal("stamp", what, late, "session_jump_seconds", jump)
        if isinstance(image, View):
            return None
        fault = image_fault(image) or locator.sensors_fault(
            sensors, (image.shape[1], image.shape[0])
        )
        return Refusal("image", fault) if fault else None

    def _session_for(self, camera: str, stamp_ns: int) -> Session:
        """The current session, or a new one if the camera's stamps have jumped back."""
        session = self._session or self._begin_session()
        if session.stream(camera).jumped_back(stamp_ns, self.config.session_jump_seconds):
            if camera in session.behind:
                session.behind.remove(camera)
                del session.streams[camera]
            else:
                others = session.streams.keys() - {camera}
                session = self._begin_session()
                session.behind = others
        return session

    def _begin_session(self) -> Session:
        atlas = self.atlas
        self._session = Session(
            atlas.begin_session(),
            lambda camera: Stream(Eye(self.config, atlas.extractor, camera), atlas.map.around),
        )
        return self._session
