"""The pose between two calibrated views, of the best kind that their matches support."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from .equations import epipolar_equations, point_equations, rotation_equations, triangulate
from .pose import UNKNOWN, Pose, inverse, moved_by, step_between, transform
from .two_view import MIN_FORWARD

MIN_POINTS = 12
MIN_METRIC_INLIERS = 20  # fewer can agree on a wrong pose
RANSAC_POINTS = 80  # evenly thinned; refinement uses all
OUTLIER = 3.0  # standard deviations
ROUNDS = 5
ROTATION_EXPLAINS = 0.85  # of the matches; then there is no parallax to take a direction from
AMBIGUOUS = 1.5  # another solution whose cost is under this times the best's is as good
# Matches share their errors (calibration, rolling shutter, depth scale), so a fit over many
# claims too much. These were set on the benchmark's errors; see docs/pose.md.
INFLATION = 2.0
FLOOR_RADIANS, FLOOR_METRES, FLOOR_OF_RANGE = math.radians(1.1), 0.017, 0.003
FLOOR_OF_DIRECTION = math.radians(3)
# A fit that is less sure than this is given as the next weaker kind.
MAX_RADIANS, MAX_OF_RANGE, MAX_OF_DIRECTION = math.radians(3.5), 0.06, math.radians(12)
# Views this far apart, as a part of the scene's distance, lean on the ranges. Biased ranges bend
# such a fit by metres, which shows only in the median error of its matches.
WIDE_BASELINE, MAX_MISFIT = 0.15, 1.0

Equations = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass(frozen=True, slots=True)
class Sightings:
    """Matched unit rays."""

    query: np.ndarray  # (M, 3)
    match: np.ndarray  # (M, 3)
    noise: np.ndarray  # (M,) radians, the standard deviation of the two rays together

    def only(self, rows: np.ndarray) -> "Sightings":
        return Sightings(self.query[rows], self.match[rows], self.noise[rows])

    def sample(self) -> np.ndarray:
        """Rows for OpenCV's solvers, which work on a flat image."""
        rows = np.flatnonzero(np.minimum(self.query[:, 2], self.match[:, 2]) > MIN_FORWARD)
        return rows[:: len(rows) // RANSAC_POINTS + 1]


def metric_pose(seen: Sightings, ranges: np.ndarray, limit: float = MAX_OF_RANGE) -> Pose | None:
    """By RANSAC PnP from (M, 2) ranges along the match's rays; None if that is doubtful."""
    known = np.isfinite(ranges[:, 0])
    seen, ranges = seen.only(known), ranges[known].astype(np.float64)
    rows = seen.sample()
    if len(rows) < MIN_POINTS:
        return None
    start = _perspective(seen.only(rows), ranges[rows, :1])
    if start is None:
        return None
    pose, covariance, errors = _refined(
        start, lambda at: point_equations(at, seen.query, seen.match, ranges, seen.noise)
    )
    inliers = errors < OUTLIER
    if inliers.sum() < max(MIN_METRIC_INLIERS, len(errors) / 2):
        return None
    scene = float(np.median(ranges[inliers, 0]))
    if _deviation(covariance, 0) > limit * scene or _deviation(covariance, 3) > MAX_RADIANS:
        return None
    if np.linalg.norm(pose[:3, 3]) > WIDE_BASELINE * scene and np.median(errors) > MAX_MISFIT:
        return None
    floor = [FLOOR_METRES**2 + (FLOOR_OF_RANGE * scene) ** 2] * 3 + [FLOOR_RADIANS**2] * 3
    return Pose("metric", pose, covariance + np.diag(floor))


def monocular_pose(seen: Sightings, planar: bool) -> Pose:
    """Rotation and direction, rotation alone where there is no parallax, or none."""
    rows = seen.sample()
    if len(rows) < MIN_POINTS:
        return Pose()
    rotation, errors = _pure_rotation(seen)
    if (errors < OUTLIER).mean() >= ROTATION_EXPLAINS:
        # A small step sideways looks just like a turn, hence twice the floor.
        return _rotation_only(rotation, (2 * FLOOR_RADIANS) ** 2 * np.eye(3))
    fits = [refined_direction(seen, start) for start in _directions(seen.only(rows), planar)]
    fits = [fit for fit in fits if (fit[2] < OUTLIER).mean() > 0.5 and _ahead(seen, fit[0]) > 0.8]
    if not fits:
        return Pose()
    costs = [np.minimum(errors, OUTLIER).mean() + 0.05 for _, _, errors in fits]
    pose, covariance, _ = fits[np.argmin(costs)]
    for (other, _, _), cost in zip(fits, costs, strict=True):
        if cost < AMBIGUOUS * min(costs):  # a plane allows two motions
            step = step_between(pose, other)
            covariance = covariance + np.outer(step, step)
    if _deviation(covariance, 3) > MAX_RADIANS:
        return Pose()
    covariance = covariance + np.diag([FLOOR_OF_DIRECTION**2] * 3 + [FLOOR_RADIANS**2] * 3)
    if _deviation(covariance, 0) > MAX_OF_DIRECTION:
        return _rotation_only(pose[:3, :3], covariance[3:, 3:])
    return Pose("direction", pose, covariance)


def refined_direction(
    seen: Sightings, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A pose with a unit translation, its covariance, and (M,) errors in standard deviations."""
    pose, covariance, errors = _refined(
        start, lambda at: epipolar_equations(at, seen.query, seen.match, seen.noise)
    )
    pose[:3, 3] /= np.linalg.norm(pose[:3, 3])
    return pose, covariance, errors


def _flat(rays: np.ndarray) -> np.ndarray:
    return rays[:, :2] / rays[:, 2:]


def _deviation(covariance: np.ndarray, first: int) -> float:
    return math.sqrt(abs(covariance.diagonal()[first : first + 3].sum()))


def _rotation_only(rotation: np.ndarray, spread: np.ndarray) -> Pose:
    covariance = UNKNOWN * np.eye(6)
    covariance[3:, 3:] = spread
    return Pose("rotation", transform(rotation, np.zeros(3)), covariance)


def _pure_rotation(seen: Sightings) -> tuple[np.ndarray, np.ndarray]:
    """Kabsch's solution, weighed again twice by its errors."""
    correlation = (seen.match.T / seen.noise**2) @ seen.query
    for _ in range(3):
        _, u, vt = cv2.SVDecomp(correlation)
        rotation = (u * (1, 1, cv2.determinant(u @ vt))) @ vt
        correlation, errors = rotation_equations(rotation, seen.query, seen.match, seen.noise)
    return rotation, errors


def _ahead(seen: Sightings, match_T_query: np.ndarray) -> float:
    """Of the points near enough to tell, the part that lies in front of both cameras."""
    from_match, from_query, parallax, _ = triangulate(match_T_query, seen.query, seen.match)
    telling = parallax > OUTLIER * seen.noise
    ahead = telling & (np.minimum(from_match, from_query) > 0)
    return int(np.count_nonzero(ahead)) / max(int(np.count_nonzero(telling)), 1)


def _perspective(seen: Sightings, ranges: np.ndarray) -> np.ndarray | None:
    """RANSAC only picks the inliers: its own last fit, by EPnP, goes astray on walls."""
    points, flat, plain = seen.match * ranges, _flat(seen.query), (np.eye(3), np.zeros(4))
    threshold = 2 * OUTLIER * float(seen.noise.mean())
    settings = {"iterationsCount": 40, "reprojectionError": threshold, "flags": cv2.SOLVEPNP_AP3P}
    try:
        *_, inliers = cv2.solvePnPRansac(points, flat, *plain, **settings)
        rows = inliers.ravel()
        _, turn, shift = cv2.solvePnP(points[rows], flat[rows], *plain, flags=cv2.SOLVEPNP_SQPNP)
        return inverse(transform(cv2.Rodrigues(turn)[0], shift))
    except (cv2.error, AttributeError):  # degenerate points, or None for the inliers
        return None


def _directions(seen: Sightings, planar: bool) -> list[np.ndarray]:
    """Motions to start from: the essential matrix's, or the two that a plane allows."""
    here, there, threshold = _flat(seen.query), _flat(seen.match), 2 * float(seen.noise.mean())
    try:
        if planar:
            matrix, _ = cv2.findHomography(here, there)
            _, turns, shifts, _ = cv2.decomposeHomographyMat(matrix, np.eye(3))
            motions = [
                (r, t / np.linalg.norm(t)) for r, t in zip(turns, shifts, strict=True) if t.any()
            ]
        else:
            matrix, _ = cv2.findEssentialMat(here, there, np.eye(3), cv2.RANSAC, 0.95, threshold, 8)
            *turns, shift = cv2.decomposeEssentialMat(matrix[:3])
            motions = [(turn, sign * shift) for turn in turns for sign in (1, -1)]
    except (cv2.error, TypeError):  # no model: OpenCV returns None
        return []
    starts = [transform(*motion) for motion in motions]
    return [start for start in starts if np.isfinite(start).all() and _ahead(seen, start) > 0.5]


def _refined(pose: np.ndarray, equations: Equations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gauss-Newton under a Cauchy loss: the pose, its covariance and each match's error."""
    for _ in range(ROUNDS):
        information, gradient, errors = equations(pose)
        step = -np.linalg.solve(information, gradient)
        pose = moved_by(pose, step)
        if abs(step @ gradient) < 0.1:
            break
    return pose, INFLATION * np.linalg.inv(information), errors
