"""Poses for loops: the best that the sensors allow and agree on, and why it is no better."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..config import Config
from ..maps.keyframe import Keyframe
from . import ranging
from .agreement import MAX_SCALE_ERROR, Agreement, against_odometry, moved_ranges, odometry_between
from .evidence import Evidence
from .keyframe_ranges import MISFIT, OFF_SCALE, matched, with_depth
from .matching import Matcher
from .pose import Pose, adjoint, inverse, step_between
from .solvers import MAX_OF_RANGE, OUTLIER, Sightings, metric_pose, monocular_pose

__all__ = ["in_chosen_frame", "odometry_between", "relative_pose", "with_depth"]

# Of a loop's translation where odometry gave the scale: at least, and where nothing confirms it.
ODOMETRY_SCALE_ERROR, UNCONFIRMED_ERROR = 0.02, 0.15
# Ranges between two keyframes are rough, which biases a weak fit by several deviations.
MAX_OF_RANGE_BY_ODOMETRY = 0.02
# Of the scene's distance: long enough to measure, short enough to match. One step alone may have
# slipped just as the first visit's did.
CHECKED_STEPS = (0.12, 0.06)
ENOUGH_CHECKS = 3
NO_CALIBRATION = "The camera has no calibration."
NO_RANGES = "The earlier frame had no depth, right image or odometry."
SLIPPED = "The odometry of the two visits disagrees with the images: suspect wheel slip or a jump."
UNSURE = "The matches and their ranges do not fix the metric pose well enough."


def relative_pose(
    query: Keyframe,
    match: Keyframe,
    evidence: Evidence,
    agreement: Agreement | None = None,
    passed: tuple[Keyframe, ...] = (),
    config: Config | None = None,
) -> Pose:
    """match_T_query, between the optical frames. The last three are of the query's camera."""
    if query.calibration is None or match.calibration is None:
        uncalibrated = query if query.calibration is None else match
        return Pose(reason=_first_sentence(uncalibrated.range_fault) or NO_CALIBRATION)
    seen, pairs = matched(query, match, evidence.pairs)

    pose: Pose | str = match.range_fault or NO_RANGES
    if match.ranges is not None:
        ranges = match.ranges[pairs[:, 1]]
        limit = MAX_OF_RANGE_BY_ODOMETRY if match.ranged_by_odometry else MAX_OF_RANGE
        loop = _Loop(query, seen, pairs[:, 0], ranges, passed, config or Config())
        if (fitted := metric_pose(seen, ranges, limit)) is None:
            pose = match.range_fault or UNSURE
        elif match.ranged_by_odometry:
            pose = _confirmed_by_odometry(fitted, loop)
        else:
            is_ours = match.frame.session == query.frame.session
            pose = _checked_depth(fitted, loop, agreement or Agreement(), is_ours)
    if isinstance(pose, Pose):
        return pose
    weaker = monocular_pose(seen, planar=evidence.model == "homography")
    return replace(weaker, reason=_first_sentence(pose))


def in_chosen_frame(pose: Pose, query: Keyframe, match: Keyframe, config: Config) -> Pose:
    """Only a metric pose can be moved to the body: a lever arm does not add to a direction."""
    if config.pose_frame == "camera" or pose.kind != "metric" or pose.mounting_is_doubtful:
        return pose
    if match.body_T_camera is None or query.body_T_camera is None:
        return pose
    return pose.between(match.body_T_camera, query.body_T_camera)


@dataclass(frozen=True)
class _Loop:
    query: Keyframe
    seen: Sightings
    corners: np.ndarray  # (M,) of the query
    ranges: np.ndarray  # (M, 2) from the match
    passed: tuple[Keyframe, ...]
    config: Config

    @cached_property
    def scene(self) -> float:
        """The usual distance of the matched corners, in metres."""
        return float(np.nanmedian(self.ranges[:, 0].astype(float)))

    def latest_steps(self) -> Iterator[tuple[Keyframe, Sightings, np.ndarray]]:
        """Frames just passed, and the rays and the query's corners of their matches."""
        steps = ((frame, odometry_between(frame, self.query)) for frame in self.passed)
        lengths = {f: np.linalg.norm(step[:3, 3]) for f, step in steps if step is not None}
        apart = [frame for frame, length in lengths.items() if length >= ranging.MIN_STEP]
        for part in CHECKED_STEPS[: len(apart)]:
            misses = [abs(np.log(lengths[frame] / (part * self.scene))) for frame in apart]
            earlier = apart.pop(np.argmin(misses))
            pairs = Matcher.of(self.config).match(earlier.features, self.query.features)
            seen, pairs = matched(earlier, self.query, pairs)
            yield earlier, seen, pairs[:, 1]


def _checked_depth(pose: Pose, loop: _Loop, agreement: Agreement, is_ours: bool) -> Pose | str:
    """The pose or its fault. A session's checks speak only for its own depth."""
    check = None
    is_known = is_ours and len(agreement.checks) >= ENOUGH_CHECKS
    if not is_known and (step := next(loop.latest_steps(), None)):
        earlier, seen, corners = step
        ranges = ranging.unknown(loop.query.features).astype(np.float64)
        ranges[loop.corners] = moved_ranges(loop.seen, loop.ranges, pose.match_T_query)
        check = against_odometry(metric_pose(seen, ranges[corners]), loop.query, earlier)
    usual = agreement.adding(check).usual
    check = usual if is_ours else check
    if is_ours and agreement.depth_misfits:
        return MISFIT
    if check and check.is_off_scale:
        return OFF_SCALE
    pose = replace(pose, covariance=pose.covariance * (agreement.inflation if is_ours else 1))
    pose = _widened(pose, _along(pose, (check.scale or 0) if check else 0))
    return replace(pose, mounting_is_doubtful=not usual.aligned)


def _confirmed_by_odometry(pose: Pose, loop: _Loop) -> Pose | str:
    """The pose or its fault. Slip on the first visit scales and bends the ranges unseen.

    So the pose is found again, from ranges that the query's own latest steps give.
    """
    seconds = list(filter(None, (_from_step(loop, *step) for step in loop.latest_steps())))
    if not seconds:
        length = np.linalg.norm(pose.match_T_query[:3, 3])
        spread = UNCONFIRMED_ERROR * length * np.repeat((1, 1 / loop.scene), 3)
        return replace(pose, covariance=pose.covariance + np.diag(spread**2))
    tolerated = _widened(pose, _along(pose, MAX_SCALE_ERROR / OUTLIER)).covariance
    for second in seconds:
        miss = step_between(pose.match_T_query, inverse(second.match_T_query))
        to_query = adjoint(second.match_T_query)
        allowed = tolerated + to_query @ second.covariance @ to_query.T
        if miss @ np.linalg.solve(allowed, miss) > OUTLIER**2:
            return SLIPPED
        pose = _widened(pose, miss)
    return _widened(pose, _along(pose, ODOMETRY_SCALE_ERROR))


def _from_step(loop: _Loop, earlier: Keyframe, seen: Sightings, corners: np.ndarray) -> Pose | None:
    """query_T_match, with ranges from odometry's step between an earlier frame and the query."""
    driven = odometry_between(loop.query, earlier)
    if driven is None or (found := ranging.from_motion(seen, driven)) is None:
        return None
    ranges = ranging.improved(ranging.unknown(loop.query.features), corners, found[1])
    backwards = Sightings(loop.seen.match, loop.seen.query, loop.seen.noise)
    return metric_pose(backwards, ranges[loop.corners])


def _along(pose: Pose, scale_error: float) -> np.ndarray:
    """The (6,) error of a pose whose scale is off by this part."""
    return np.append(inverse(pose.match_T_query)[:3, 3] * scale_error, np.zeros(3))


def _widened(pose: Pose, error: np.ndarray) -> Pose:
    """With this (6,) error within one standard deviation."""
    return replace(pose, covariance=pose.covariance + np.outer(error, error))


def _first_sentence(fault: str) -> str:
    return fault.partition(". ")[0].rstrip(".") + "." if fault else ""
