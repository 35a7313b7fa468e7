"""The decision: one pure function from evidence and state to a loop or a refusal."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..config import Config
from ..geometry.evidence import Evidence
from ..geometry.pose import Pose
from ..geometry.relative_pose import in_chosen_frame, odometry_between, relative_pose
from ..maps.keyframe import Keyframe
from ..outcome import Candidate, Loop, Refusal
from .confidence import confidence, support
from .state import State
from .verification import Verified

OLDER_VISIT = 0.6  # of the best candidate's support; an older visit with this much is preferred
CLEARLY_NEARER, CLEARLY_STRONGER = 1.5, 1.8  # times the inliers, and times the support

Judged = tuple[Candidate, Verified]


class Decision(NamedTuple):
    loop: Loop | None
    refusal: Refusal | None
    candidates: tuple[Candidate, ...] = ()  # the most confident first
    # The keyframe at which the camera is. `min_confidence` has no say in it, nor in the map.
    place: int | None = None
    support: float = 0.0


def decide(
    query: Keyframe, verified: list[Verified], state: State, keyframes: int, config: Config
) -> Decision:
    """A loop needs geometry, enough confidence, and a pose that drift can explain."""
    if (corners := len(query.features)) < config.min_inliers:
        what = "Only {} corners were found; a loop needs {}. Is the image dark or masked?"
        return Decision(None, Refusal.by(config, "min_inliers", what, corners, "features"))
    if not verified:
        return Decision(None, _nothing_found(keyframes, len(state.recent.born), config))
    track = state.track(query.frame.camera)
    judged = [(_judged(query, v, track.revisit.prior(v.keyframe.id), config), v) for v in verified]
    judged.sort(key=lambda j: (-j[0].confidence, -j[0].evidence.matches))
    judged = _nearest_first(judged)
    best, candidates = judged[0][0], tuple(candidate for candidate, _ in judged)
    place = best.match.id if best.confidence >= 0.5 else None
    found = candidates, place, max(support(c.evidence) for c in candidates)
    if best.refusal:
        return Decision(None, best.refusal, *found)
    if best.confidence < config.min_confidence:
        what = "The best candidate has confidence {}; a loop needs {}."
        return Decision(None, Refusal.by(config, "min_confidence", what, best.confidence), *found)
    chosen, (match, *_) = _oldest_visit(judged, config)
    pose = relative_pose(query, match, chosen.evidence)
    if refusal := _drift_refusal(pose, query, match, config):
        return Decision(
            None, refusal, candidates
        )  # so a look-alike is stored as a place of its own
    last, interval = state.published_ns, config.publish_interval_seconds * 1e9
    due = track.moved_since_published and (last is None or abs(query.time_ns - last) >= interval)
    about = chosen.confidence, chosen.similarity, chosen.evidence
    pose = in_chosen_frame(pose, query, match, config)
    loop = Loop(query.frame, match.frame, *about, pose, due, match.odom_T_body)
    return Decision(loop, None, *found)


def _nothing_found(keyframes: int, recent: int, config: Config) -> Refusal:
    if recent < keyframes:
        return Refusal("retrieval", "No earlier keyframe resembles this frame.", 0, "scoring")
    what = "All {} keyframes are still in view or younger than {} s."
    return Refusal.by(config, "min_loop_age_seconds", what, keyframes)


def _judged(query: Keyframe, verified: Verified, prior: float, config: Config) -> Candidate:
    match, _, similarity, evidence = verified
    ends = (k.features.points.take(evidence.pairs[:, n], 0) for n, k in enumerate((query, match)))
    refusal = _unproven(evidence, config)
    sureness = 0.0 if refusal else confidence(evidence, prior)
    return Candidate(match.frame, similarity, evidence, sureness, refusal, np.hstack(list(ends)))


def _unproven(evidence: Evidence, config: Config) -> Refusal | None:
    if evidence.prefiltered:
        what = "Only {} of the strongest corners match at a ratio of {}, as chance would have it."
        return Refusal.by(config, "match_ratio", what, evidence.matches)
    if evidence.matches < config.min_inliers:
        what = "Only {} corners match; a loop needs {}."
        return Refusal.by(config, "min_inliers", what, evidence.matches, "matching")
    if evidence.inliers < config.min_inliers:
        what = "Only {} matches fit one geometry; a loop needs {}."
        return Refusal.by(config, "min_inliers", what, evidence.inliers)
    if evidence.vertical_shift > config.max_vertical_shift:
        what = "The view is shifted vertically by {} of its height; {} is allowed."
        return Refusal.by(config, "max_vertical_shift", what, evidence.vertical_shift)
    return None


def _nearest_first(judged: list[Judged]) -> list[Judged]:
    """The most confident keyframe proves the visit; one that matches far better is nearer."""
    best, (_, visit, _, proof) = judged[0]
    many, much = CLEARLY_NEARER * proof.inliers, CLEARLY_STRONGER * support(proof)
    same = [(c, v) for c, v in judged if not c.refusal and v.visit.near(visit)]
    nearer = [(c, v) for c, v in same if c.evidence.inliers >= many or support(c.evidence) >= much]
    if best.confidence < 0.5 or not nearer:
        return judged
    nearest, its = max(nearer, key=lambda j: j[0].evidence.inliers)
    others = [j for j in judged if j[1] is not its]
    return [(replace(nearest, confidence=best.confidence), its), *others]


def _oldest_visit(judged: list[Judged], config: Config) -> Judged:
    """The first candidate, or an older visit nearly as good: that corrects more drift."""
    chosen, enough = judged[0], OLDER_VISIT * support(judged[0][0].evidence)
    for other, verified in judged[1:]:
        sure = not other.refusal and other.confidence >= max(config.min_confidence, 0.5)
        visit, its = chosen[1].visit, verified.visit
        older = its.age < visit.age and not its.near(visit)
        if sure and older and support(other.evidence) >= enough:
            chosen = other, verified
    return chosen


def _drift_refusal(pose: Pose, query: Keyframe, match: Keyframe, config: Config) -> Refusal | None:
    expected = odometry_between(match, query) if config.max_drift_fraction else None
    if expected is None:
        return None
    measured = pose.match_T_query[:3, 3] if pose.kind == "metric" else 0
    excess = float(np.linalg.norm(expected[:3, 3] - measured)) - config.drift_slack_metres
    drift = excess / max(query.travelled - match.travelled, 1e-6)
    what = "Odometry would have to have drifted by {} of the way travelled; {} is allowed."
    allowed = drift <= config.max_drift_fraction
    return None if allowed else Refusal.by(config, "max_drift_fraction", what, drift)
