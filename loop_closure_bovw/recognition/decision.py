"""The decision: one pure function from evidence and state to a loop or a refusal."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..config import Config
from ..geometry.evidence import Evidence, beyond_chance
from ..geometry.pose import Pose
from ..geometry.relative_pose import in_chosen_frame, relative_pose
from ..maps.keyframe import Keyframe
from ..network.evidence import PatchEvidence
from ..outcome import Candidate, Loop, Refusal
from .confidence import Weights, against_all, probability, weighed
from .drift import drift_refusal
from .revisit import Revisit
from .state import State, Track
from .verification import Verified

SURE = 0.5  # confidence from which the map follows a loop, whatever `min_confidence` is
OLDER_VISIT = 0.5  # of the most inliers; an older visit with this many corrects more drift
OVERRULING_VIEWS = 8  # of one revisit, each convincing on its own, which outweigh odometry
NO_POSE = "only the network recognised the place, and its patches are too coarse for a pose"


class Decision(NamedTuple):
    loop: Loop | None
    refusal: Refusal | None
    candidates: tuple[Candidate, ...] = ()  # the most confident first
    place: int | None = None  # the keyframe at which the camera is
    revisited: Verified | None = None  # that, or one which only odometry disputes


class _Judged(NamedTuple):
    candidate: Candidate
    verified: Verified


def decide(
    query: Keyframe,
    verified: list[Verified],
    state: State,
    keyframes: int,
    config: Config,
    weights: Weights,
    wants_pose: bool = True,
) -> Decision:
    """A loop needs geometry, enough confidence of its own, and a pose that drift can explain."""
    if not verified:
        return Decision(None, _nothing_found(query, keyframes, len(state.recent.barred), config))
    track = state.track(query.frame.camera)
    judged = [_Judged(_candidate(query, v, track.revisit, config, weights), v) for v in verified]
    judged.sort(key=lambda j: (-j.candidate.confidence, -j.candidate.evidence.matches))
    candidates, best = tuple(j.candidate for j in judged), judged[0].candidate
    what = "The best candidate has confidence {}; a loop needs {}."
    refusal = best.refusal or Refusal.by(config, "min_confidence", what, best.confidence)
    decision = Decision(None, refusal, candidates)

    for candidate, chosen in _by_preference(judged, min(config.min_confidence, SURE)):
        match, sure = chosen.keyframe, candidate.confidence >= SURE
        wanted = candidate.confidence >= config.min_confidence
        needs_pose = wants_pose or query.odom_T_body is not None
        pose = _pose(query, chosen, track, config) if needs_pose else Pose()
        dispute = drift_refusal(query, match, pose, chosen.evidence.motion[2], config)
        final = dispute is not None and dispute.parameter == "max_drift_fraction"
        if sure and not final and decision.revisited is None:
            decision = decision._replace(revisited=chosen)
        if dispute and (final or _run(chosen, track.revisit) < OVERRULING_VIEWS):
            decision = decision._replace(refusal=dispute) if wanted else decision
            continue
        if sure and decision.place is None:
            decision = decision._replace(place=match.id, revisited=chosen)
        if wanted:
            loop = _loop(query, match, candidate, pose, state, config)
            loop = replace(loop, overrules=dispute.what) if dispute else loop
            return decision._replace(loop=loop, refusal=None)
    return decision


def _nothing_found(query: Keyframe, keyframes: int, recent: int, config: Config) -> Refusal:
    if (corners := len(query.features)) < config.min_inliers:
        what = "Only {} corners were found; a loop needs {}. Is the image dark or masked?"
        return Refusal.by(config, "min_inliers", what, corners, "features")
    if recent < keyframes:
        return Refusal("retrieval", "No earlier keyframe resembles this frame.", 0, "scoring")
    if not keyframes:
        return Refusal("recent", "The map has no keyframes yet.")
    what = "The camera has returned to none of the {} keyframes, or they are younger than {} s."
    return Refusal.by(config, "min_loop_age_seconds", what, keyframes)


def _candidate(
    query: Keyframe, verified: Verified, revisit: Revisit, config: Config, weights: Weights
) -> Candidate:
    match, _, similarity, evidence, odds = verified
    refusal, terms = (
        _unproven(evidence, beyond_chance(query.features, match.features), config),
        None,
    )
    if isinstance(evidence, PatchEvidence):  # its odds include the revisit that it follows
        confidence = 0.0 if refusal else probability(odds)
        return Candidate(match.frame, similarity, evidence, confidence, refusal, evidence.points)
    if len(evidence.pairs) == 0:
        return Candidate(match.frame, similarity, evidence, 0.0, refusal, np.empty((0, 4), "f4"))
    ends = [k.features.points.take(evidence.pairs[:, n], 0) for n, k in enumerate((query, match))]
    if not refusal and (terms := revisit.terms(query, match, evidence, weights)):
        odds = max(odds, against_all(weighed(own, terms) for own in weights["along"].values()))
    confidence = 0.0 if refusal else probability(odds)
    return Candidate(match.frame, similarity, evidence, confidence, refusal, np.hstack(ends), terms)


def _unproven(evidence: Evidence, past_chance: int, config: Config) -> Refusal | None:
    if evidence.prefiltered:
        what = (
            f"Only {{}} of the strongest corners match; it takes {past_chance} to rule out chance."
        )
        return Refusal.by(config, "match_ratio", what, evidence.matches)
    if evidence.matches < config.min_inliers:
        kind = "patches" if isinstance(evidence, PatchEvidence) else "corners"
        what = f"Only {{}} {kind} match; a loop needs {{}}."
        return Refusal.by(config, "min_inliers", what, evidence.matches, "matching")
    if evidence.inliers < config.min_inliers:
        what = "Only {} matches fit one geometry; a loop needs {}."
        return Refusal.by(config, "min_inliers", what, evidence.inliers)
    if evidence.mirrored:
        return Refusal("geometry", "One view is a reflection of the other.")
    if evidence.vertical_shift > config.max_vertical_shift:
        what = "The view is shifted vertically by {} of its height; {} is allowed."
        return Refusal.by(config, "max_vertical_shift", what, evidence.vertical_shift)
    return None


def _by_preference(judged: list[_Judged], least: float) -> list[_Judged]:
    """The sure ones first, the nearest of those, and before all an older visit that will do."""

    def merit(judged: _Judged) -> tuple[bool, bool, float]:
        confidence, inliers = judged.candidate.confidence, judged.candidate.evidence.inliers
        by_corners = judged.candidate.recogniser == "corners"  # which give the better pose
        return confidence >= SURE, by_corners, confidence / (1 - confidence) * inliers**2

    passed = [j for j in judged if not j.candidate.refusal and j.candidate.confidence >= least]
    passed.sort(key=merit, reverse=True)
    for position, (candidate, other) in enumerate(passed[1:], 1):
        first = passed[0].verified
        older = other.visit.age < first.visit.age and not other.visit.near(first.visit)
        enough = other.evidence.inliers >= OLDER_VISIT * first.evidence.inliers
        alike = other.evidence.recogniser == first.evidence.recogniser
        if older and enough and alike and candidate.confidence >= SURE:
            passed.insert(0, passed.pop(position))
    return passed


def _pose(query: Keyframe, verified: Verified, track: Track, config: Config) -> Pose:
    match, evidence = verified.keyframe, verified.evidence
    corners = evidence.corners if isinstance(evidence, PatchEvidence) else evidence
    if corners is None:
        return Pose(reason=NO_POSE)
    return relative_pose(query, match, corners, track.agreement, track.passed, config)


def _run(verified: Verified, revisit: Revisit) -> int:
    """The views of one revisit that have led to this candidate."""
    if isinstance(verified.evidence, PatchEvidence):
        return verified.evidence.run
    return revisit.convinced if verified.keyframe.id in revisit.near else 0


def _loop(
    query: Keyframe, match: Keyframe, candidate: Candidate, pose: Pose, state: State, config: Config
) -> Loop:
    moved = state.track(query.frame.camera).moved_since_published
    due = moved and state.may_publish(query.time_ns, config)
    about = candidate.confidence, candidate.similarity, candidate.evidence
    pose = in_chosen_frame(pose, query, match, config)
    return Loop(query.frame, match.frame, *about, pose, due, match.odom_T_body)
