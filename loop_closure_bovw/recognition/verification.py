"""Candidates checked by geometry."""

import math
from typing import NamedTuple

from ..geometry.evidence import Evidence, fit_views, measured, prefilter
from ..geometry.pose import Pose
from ..maps.keyframe import Keyframe
from ..maps.map import Visit
from ..maps.selection import Lookup
from .confidence import Weights, log_odds
from .drift import drift_refusal
from .state import State, Track

SETTLED = 2.0  # log-odds past which no other keyframe of the visit need be tried
LOOK_ALIKES = 2


class Verified(NamedTuple):
    """All that the decision may know about a candidate."""

    keyframe: Keyframe
    visit: Visit
    similarity: float
    evidence: Evidence
    log_odds: float  # on that evidence alone


def verify(proposals: list[int], lookup: Lookup, state: State, weights: Weights) -> list[Verified]:
    """The evidence for up to `max_candidates` of the proposals."""
    known, track = lookup.map, state.track(lookup.query.frame.camera)
    checked: list[Verified] = []
    settled: list[Visit] = []
    for number in proposals:
        visit = known.visit(number)
        if any(visit.age > other.age or visit.near(other) for other in settled):
            continue
        evidence = _check(keyframe := lookup.keyframe(number), lookup, track)
        odds = log_odds(evidence, weights) if evidence.area and not evidence.mirrored else -math.inf
        checked.append(Verified(keyframe, visit, lookup.scores.of(number), evidence, odds))
        if odds >= SETTLED and not _ruled_out(number, lookup):
            settled.append(visit)
        if len(checked) == lookup.config.max_candidates:
            break
    return checked


def _check(keyframe: Keyframe, lookup: Lookup, track: Track) -> Evidence:
    known, query, features = lookup.map, lookup.query, keyframe.features
    if keyframe.id not in track.revisit.near:  # most other candidates are wrong
        matches, enough = prefilter(query.features, features, lookup.matcher)
        if not enough:
            return Evidence(matches, prefiltered=True)
    cameras = query.calibration, keyframe.calibration
    evidence, distinct = fit_views(query.features, features, cameras, lookup.config)
    if evidence.inliers < lookup.config.min_inliers:
        return evidence
    here = dict(known.links.around(keyframe.id, 2) + known.links.around(track.reference, 1))
    alike = [number for _, number in lookup.scores.best() if number not in here][:LOOK_ALIKES]
    if lookup.config.max_drift_fraction:  # there to tell twins apart, which so are no rivals
        alike = [number for number in alike if not _ruled_out(number, lookup)]
    on_the_way = known.since(keyframe.id, query.frame)
    negatives = [list(map(lookup.features, some)) for some in (on_the_way, alike)]
    return measured(evidence, (query.features, features), distinct, negatives, lookup.matcher)


def _ruled_out(number: int, lookup: Lookup) -> bool:
    return (
        drift_refusal(lookup.query, lookup.map.keyframes[number], Pose(), 0, lookup.config)
        is not None
    )
