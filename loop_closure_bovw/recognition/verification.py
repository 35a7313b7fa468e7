"""Candidates checked by geometry."""

from typing import NamedTuple

from ..geometry.evidence import Evidence, fit_views, measured, prefilter
from ..maps.keyframe import Keyframe
from ..maps.map import Visit
from ..maps.selection import Lookup
from .confidence import CONVINCING, support
from .state import State, Track

SETTLED = 2 * CONVINCING  # support past which no other keyframe of the visit need be tried
JUST_PASSED = 2  # times the usual prefilter for a keyframe just left, which shares far scenery
LOOK_ALIKES = 2


class Verified(NamedTuple):
    """All that the decision may know about a candidate."""

    keyframe: Keyframe
    visit: Visit
    similarity: float
    evidence: Evidence


def verify(proposals: list[int], lookup: Lookup, state: State) -> list[Verified]:
    """The evidence for up to `max_candidates` of the proposals."""
    known, track = lookup.map, state.track(lookup.query.frame.camera)
    checked: list[Verified] = []
    for number in proposals:
        visit = known.visit(number)
        settled = (c.visit for c in checked if support(c.evidence) >= SETTLED)
        if not any(visit.age > other.age or visit.near(other) for other in settled):
            keyframe, similarity = known.keyframes[number], lookup.scores.of(number)
            checked.append(Verified(keyframe, visit, similarity, _check(keyframe, lookup, track)))
        if len(checked) == lookup.config.max_candidates:
            break
    return checked


def _check(keyframe: Keyframe, lookup: Lookup, track: Track) -> Evidence:
    known, query, features = lookup.map, lookup.query, lookup.features(keyframe.id)
    if not track.revisit.prior(keyframe.id):  # most other candidates are wrong
        last = track.last_stored
        passed = last is not None and known.visit(keyframe.id).near(known.visit(last))
        matches, enough = prefilter(query.features, features, lookup.matcher, JUST_PASSED**passed)
        if not enough:
            return Evidence(matches, prefiltered=True)
    cameras = query.calibration, keyframe.calibration
    evidence, distinct = fit_views(query.features, features, cameras, lookup.config)
    if evidence.inliers < lookup.config.min_inliers:
        return evidence
    here = dict(known.links.around(keyframe.id, 2) + known.links.around(track.reference, 1))
    alike = [number for _, number in lookup.scores.best() if number not in here][:LOOK_ALIKES]
    negatives = [list(map(lookup.features, some)) for some in (known.since(keyframe.id), alike)]
    return measured(evidence, (query.features, features), distinct, negatives, lookup.matcher)
