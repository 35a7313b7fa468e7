"""Any earlier frame, judged as if it were a keyframe that retrieval had proposed."""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...detector import LoopDetector
from ...features.features import Features
from ...maps.keyframe import Keyframe
from ...maps.selection import Lookup
from ...network.evidence import PatchEvidence, fit_patches
from ...network.matching import match_patches
from ...outcome import Candidate
from ...recognition.decision import Decision, decide
from ...recognition.state import State
from ...recognition.verification import verify
from ...retrieval.retriever import Scores


class Moment(NamedTuple):
    """What a frame has found, before it could change anything."""

    query: Keyframe
    allowed: np.ndarray | None  # 0 where it is masked
    keyframes: int
    barred: frozenset[int]
    ranks: dict[int, int]  # of the other keyframes by their words, from 1

    @classmethod
    def of(cls, lookup: Lookup, state: State) -> "Moment":
        front_end, barred = state.track(lookup.query.frame.camera).front_end, state.recent.barred
        scores: Scores = lookup.scores.without(barred)
        ranked = enumerate(scores.best(len(scores.ids)), 1)
        ranks = {number: rank for rank, (_, number) in ranked}
        allowed = front_end.allowed if front_end else None
        return cls(lookup.query, allowed, len(lookup.map), barred, ranks)


class Pair(NamedTuple):
    match: Keyframe  # with its descriptors
    candidate: Candidate
    decision: Decision | None = None  # if it had been the only candidate
    place: Keyframe | None = None  # it, or the keyframe that stands for it in the map
    patches: PatchEvidence | None = None


class _StandingIn(Lookup):
    """A lookup in a map that has another frame in the place of one keyframe."""

    def __init__(self, lookup: Lookup, other: Keyframe) -> None:
        known = copy(lookup.map)
        known.keyframes = {**known.keyframes, other.id: other}
        super().__init__(lookup.query, known, lookup.config)
        self._other = other

    def features(self, keyframe_id: int) -> Features:
        if keyframe_id == self._other.id:
            return self._other.features
        return super().features(keyframe_id)


def judge_pair(
    other: Keyframe, place: int | None, lookup: Lookup, state: State, detector: LoopDetector
) -> Pair | None:
    """`place` is the keyframe at which the camera saw the other frame. None for an empty map.

    The other frame takes that one's links, so that no view of its own place counts as a look-alike.
    """
    known, query, config = lookup.map, lookup.query, lookup.config
    if not known.keyframes:
        return None
    if place is None or place not in known.keyframes:
        scores = Lookup(other, known, config).scores
        place = max(known.keyframes, key=scores.of)
    other = known.described(other.id) or other
    standing_in = _StandingIn(lookup, replace(other, frame=replace(other.frame, id=place)))
    verified = verify([place], standing_in, state, detector.weights)
    decision = decide(query, verified, state, len(known), config, detector.weights)
    patches = None
    if query.patches and other.patches:
        views = query.patches, other.patches
        sizes = query.features.image_size, other.features.image_size
        usual = state.track(query.frame.camera).patch_revisit.level
        patches = fit_patches(views, sizes, match_patches(*views), usual)
    return Pair(other, decision.candidates[0], decision, known.keyframes[place], patches)
