"""The loop detector: one frame's way from image to loop."""

import operator
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from . import locator, memory
from .config import Config
from .errors import BovwError
from .features.front_end import FrameFeatures, read_mask
from .geometry.sensors import Sensors
from .maps.keyframe import Keyframe
from .maps.store import MapStatus, MapStore
from .outcome import Candidate, Loop, Outcome, Refusal
from .search import Search
from .session import Sessions


class LoopDetector:
    """Give it frames in order. The same frames always give the same loops.

    With a `map_file`, close it, or use it in a `with` block. One thread at a time may call it.
    """

    def __init__(self, config: Config | None = None) -> None:
        self.config = config or Config()
        for camera in self.config.cameras:  # so that a bad mask is refused before a map is made
            read_mask(self.config, camera)
        self.atlas = MapStore(self.config)
        self.on_stage: Callable[[str], None] = lambda _: None  # told as each stage ends
        self._sessions = Sessions(self.atlas, self.config)

    @property
    def keyframe_count(self) -> int:
        return len(self.atlas.map)

    @property
    def map_status(self) -> MapStatus:
        return self.atlas.status

    def process(
        self,
        image: np.ndarray | FrameFeatures | BovwError,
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
        session = self._sessions.at(camera, stamp_ns, config.session_jump_seconds)
        stream = session.stream(camera)
        frame = session.next_frame(stamp_ns, camera, frame_id, position)
        if refusal := stream.refusal(image, stamp_ns, sensors, config):
            return Outcome(frame, refusal=refusal)
        assert not isinstance(image, BovwError)

        view = stream.advance(image, stamp_ns, sensors.odom_T_body)
        self.on_stage("features")
        count, least = len(view.features), config.min_inliers
        if count < least:
            refusal = Refusal("features", "the corners number", count, "min_inliers", least)
            return Outcome(frame, refusal=refusal, feature_count=count)

        query = Keyframe.of(frame, view, sensors, stream.time_ns, stream.travelled)
        search = Search(query, self.atlas.map, session, config)
        outcome = self._recognise(search)

        memory.note_place(search, outcome.candidates)
        if memory.is_new_view(search) and not config.localise_only:
            memory.store(
                search, self.atlas, None if isinstance(image, FrameFeatures) else image, sensors
            )
            outcome = replace(outcome, stored=True)
        self.on_stage("map")
        return outcome

    def _recognise(self, search: Search) -> Outcome:
        proposals = search.proposals()
        self.on_stage("retrieval")
        candidates = search.check(proposals)
        self.on_stage("verification")
        verdict = self._decide(search, candidates) if candidates else search.why_nothing()
        self.on_stage("pose")
        loop, refusal = (verdict, None) if isinstance(verdict, Loop) else (None, verdict)
        query, similar = search.query, (search.scores.ids, search.scores.values)
        return Outcome(
            query.frame, loop, refusal, tuple(candidates), len(query.corners), similar=similar
        )

    def _decide(self, search: Search, candidates: list[Candidate]) -> Loop | Refusal:
        """A loop needs geometry, enough confidence, and a pose that drift can explain."""
        config, query, best = self.config, search.query, candidates[0]
        if best.refusal:
            return best.refusal
        if best.confidence < (least := config.min_confidence):
            return Refusal(
                "confidence", "the best reaches", best.confidence, "min_confidence", least
            )
        chosen = search.oldest_visit(candidates)
        match, evidence = search.map.keyframes[chosen.match.id], chosen.evidence
        pose = locator.locate(query, match, evidence)
        if refusal := locator.drift_refusal(pose, query, match, config):
            return refusal
        pose = locator.in_chosen_frame(pose, query, match, config)
        due = search.session.publishes(search.stream, config.publish_interval_seconds)
        found = chosen.confidence, chosen.similarity, evidence, pose
        return Loop(query.frame, match.frame, *found, due, match.odom_T_body)

    def adopt(self, keyframe: Keyframe) -> Outcome:
        """Look for a loop from another map's keyframe, and store it whatever it shows."""
        old, session = keyframe.frame, self._sessions.current()
        frame = session.next_frame(old.stamp_ns, old.camera, old.frame_id, old.position)
        search = Search(replace(keyframe, frame=frame), self.atlas.map, session, self.config)
        search.stream.time_ns, search.stream.moved_since_published = keyframe.time_ns, True
        outcome = self._recognise(search)
        memory.note_place(search, outcome.candidates)
        search.stream.trail.age()
        memory.store(search, self.atlas)
        return replace(outcome, stored=True)

    def new_session(self) -> None:
        """The next frame starts afresh: all keyframes so far may close loops at once."""
        self._sessions.end()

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
