"""One frame's search of the map: from its words to candidates that geometry has checked."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .confidence import CONVINCING, confidence, support
from .config import Config
from .features.colour import colour_distance, fused_distance
from .features.features import Features
from .geometry.matching import Matcher
from .geometry.verification import Evidence, Witnesses, glance, verify
from .maps.keyframe import Keyframe
from .maps.map import Map
from .outcome import Candidate, Refusal
from .retrieval.candidates import Scores, propose
from .session import Session

SETTLED = 2 * CONVINCING  # support past which no other keyframe of the visit need be tried
COLOUR_SHORTLIST = 16
LEFT_BELOW = 0.05  # overlap with the current view under which a keyframe has been left
JUST_PASSED = 2  # doubt in a keyframe just left: it shares far scenery, and the light is the same
LOOK_ALIKES = 2
OLDER_VISIT = 0.6  # of the best candidate's support; an older visit with this much is preferred
CLEARLY_NEARER, CLEARLY_STRONGER = 1.5, 1.8  # times the inliers, and times the support


class Search:
    """Scores the query against the whole map when made."""

    def __init__(self, query: Keyframe, known: Map, session: Session, config: Config) -> None:
        self.query, self.map, self.session, self.config = query, known, session, config
        self.stream = session.stream(query.frame.camera)
        self.words = known.vocabulary.words(query.corners.descriptors)
        slots, values = known.index.query(query.corners.descriptors, self.words)
        self.scores = Scores(known.ids[slots], values)
        self._best = self.scores.best()
        self._overlaps: dict[int, float] = {}
        self._fetched: dict[int, Features] = {}

    def overlap(self, keyframe_id: int) -> float:
        """The part of the query's features that a keyframe shows too."""
        if keyframe_id not in self._overlaps:
            shown = self._features(self.map.keyframes[keyframe_id])
            self._overlaps[keyframe_id] = Matcher.of(self.config).overlap(self.query.corners, shown)
        return self._overlaps[keyframe_id]

    def proposals(self) -> list[int]:
        """Keyframes outside the recent past that are worth checking, most promising first."""
        recent = self.session.recent
        born_by = self.query.time_ns - round(self.config.min_loop_age_seconds * 1e9)
        recent.release(self.query.frame.camera, born_by, self.scores, self._in_view)
        barred, stream = recent.keyframes, self.stream
        eligible = len(self.map) - len(barred)
        if eligible == 0:
            return []
        scores = self.scores.without(barred)
        chosen = propose(
            scores, stream.sequence.update(scores, eligible, barred), self.map.same_visit
        )
        chosen += [*stream.trail.expected(), *self._by_colour()]
        return [n for n in dict.fromkeys(chosen) if n not in barred and n in self.map.keyframes]

    def check(self, proposals: list[int]) -> list[Candidate]:
        """Up to `max_candidates` of them, judged by geometry, the most confident first."""
        checked: list[Candidate] = []
        for number in proposals:
            settled = (c.match.id for c in checked if support(c.evidence) >= SETTLED)
            if not any(number > n or self.map.same_visit(number, n) for n in settled):
                checked.append(self._judge(self.map.keyframes[number]))
            if len(checked) == self.config.max_candidates:
                break
        checked.sort(key=lambda c: (-c.confidence, -c.evidence.matches))
        return self._nearest_first(checked) if checked and checked[0].confidence >= 0.5 else checked

    def oldest_visit(self, candidates: list[Candidate]) -> Candidate:
        """The first candidate, or an older visit nearly as good: that corrects more drift."""
        chosen, enough = candidates[0], OLDER_VISIT * support(candidates[0].evidence)
        for other in candidates[1:]:
            sure = not other.refusal and other.confidence >= max(self.config.min_confidence, 0.5)
            old, new = other.match.id, chosen.match.id
            older = old < new and not self.map.same_visit(old, new)
            if sure and older and support(other.evidence) >= enough:
                chosen = other
        return chosen

    def why_nothing(self) -> Refusal:
        """For a search without proposals."""
        if len(self.session.recent.keyframes) < len(self.map):
            return Refusal("retrieval", "the keyframes that resemble it number", 0, "scoring")
        what = "all keyframes are young or in view; they number"
        age = self.config.min_loop_age_seconds
        return Refusal("recent", what, len(self.map), "min_loop_age_seconds", age)

    def _features(self, keyframe: Keyframe) -> Features:
        if keyframe.id not in self._fetched:
            self._fetched[keyframe.id] = self.map.features(keyframe)
        return self._fetched[keyframe.id]

    def _in_view(self, keyframe_id: int, strictly: bool) -> bool:
        """Plain corners overlap by chance, so the strict test asks for matches that agree."""
        if self.overlap(keyframe_id) < LEFT_BELOW:
            return False
        if not strictly:
            return True
        features = self._features(self.map.keyframes[keyframe_id])
        return glance(self.query.corners, features, Matcher.of(self.config))[1]

    def _nearest_first(self, checked: list[Candidate]) -> list[Candidate]:
        """The most confident keyframe proves the visit; one that matches far better is nearer."""
        best = checked[0]
        nearer = [
            c
            for c in checked
            if not c.refusal
            and self.map.same_visit(c.match.id, best.match.id)
            and (
                c.evidence.inliers >= CLEARLY_NEARER * best.evidence.inliers
                or support(c.evidence) >= CLEARLY_STRONGER * support(best.evidence)
            )
        ]
        if not nearer:
            return checked
        nearest = max(nearer, key=lambda c: c.evidence.inliers)
        return [
            replace(nearest, confidence=best.confidence),
            *(c for c in checked if c is not nearest),
        ]

    def _by_colour(self) -> Iterator[int]:
        """The keyframe nearest by the fused distance, among those of a like colour."""
        colour = self.query.colour
        if colour is None or not self.config.use_colour:
            return

        def distance(number: int) -> float:
            by_colour = colour_distance(colour, self.map.keyframes[number].colour)
            return fused_distance(by_colour, 1 - self.scores.of(number), self.config.colour_weight)

        barred = self.session.recent.keyframes
        alike = [n for n in self.map.colours.alike(colour) if n not in barred]
        yield from sorted(alike[:COLOUR_SHORTLIST], key=distance)[:1]

    def _witnesses(self, keyframe: Keyframe) -> Witnesses:
        known = self.map
        here = {
            n
            for start, hops in ((keyframe.id, 2), (self.stream.anchor, 1))
            for n, _ in known.around(start, hops)
        }
        alike = [known.keyframes[n] for _, n in self._best if n not in here][:LOOK_ALIKES]
        on_the_way = known.since(keyframe)
        return list(map(self._features, on_the_way)), list(map(self._features, alike))

    def _judge(self, keyframe: Keyframe) -> Candidate:
        query, credit = self.query, self.stream.trail.credit(keyframe.id)
        passed = self.map.same_visit(keyframe.id, self.stream.last_stored)
        evidence = verify(
            query.corners,
            self._features(keyframe),
            (query.calibration, keyframe.calibration),
            lambda: self._witnesses(keyframe),
            self.config,
            doubt=0 if credit else JUST_PASSED if passed else 1,
        )
        here, there = evidence.pairs[:, 0], evidence.pairs[:, 1]
        ends = query.corners.points.take(here, 0), keyframe.corners.points.take(there, 0)
        points = np.concatenate(ends, axis=1)
        refusal = _unproven(evidence, self.config)
        sureness = 0.0 if refusal else confidence(evidence, credit)
        return Candidate(
            keyframe.frame, self.scores.of(keyframe.id), evidence, sureness, refusal, points
        )


def _unproven(evidence: Evidence, config: Config) -> Refusal | None:
    least, shift = config.min_inliers, config.max_vertical_shift
    if evidence.glanced:
        return Refusal(
            "matching",
            "a first glance finds too few matches:",
            evidence.matches,
            "match_ratio",
            config.match_ratio,
        )
    if evidence.matches < least:
        return Refusal("matching", "the matches number", evidence.matches, "min_inliers", least)
    if evidence.inliers < least:
        return Refusal("geometry", "the inliers number", evidence.inliers, "min_inliers", least)
    if evidence.vertical_shift > shift:
        what = "the view is shifted vertically by"
        return Refusal("level", what, evidence.vertical_shift, "max_vertical_shift", shift)
    return None
