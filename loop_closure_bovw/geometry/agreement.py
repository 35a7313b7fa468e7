"""Images, ranges and odometry, checked against each other as the robot drives.

Each check takes two nearby frames. The ranges of the one and the image of the other give the
camera's step in metres, which is compared with odometry's step and with the other's own ranges.
"""

import math
import statistics
from typing import NamedTuple

import numpy as np

from ..maps.keyframe import Keyframe
from .pose import Pose, inverse, step_between
from .solvers import MIN_METRIC_INLIERS, OUTLIER, Sightings

KEPT_CHECKS = 15  # so that a few slips or bad fits do not decide
MAX_SCALE_ERROR = 0.15  # a smaller disagreement only widens the covariance
MAX_DEVIATION = 0.3  # of a step's length; a step that is less sure says nothing about scale
MAX_TURN_ERROR, MAX_HEADING_ERROR = 0.12, 0.3  # radians
UNKNOWN_LEVER = 0.5  # metres that a camera with a wrong mounting may be from the body's origin
# Standard deviations between two keyframes' ranges of the median corner. EuRoC's stereo pair has
# 0.3, a Kinect that is turned quickly 0.8, and depth that is shifted by 8% of its width 2.
SOUND_MISFIT, MAX_MISFIT = 0.6, 1.2
NEAREST_FRAME, KEPT_FRAMES = 0.02, 12  # metres of odometry between two kept frames, and how many


class Check(NamedTuple):
    """One step by the images, against odometry's."""

    scale: float | None  # by how much the images' step is longer, as a part of the longer one
    deviation: float  # of that
    aligned: bool  # whether the two turn and head the same way

    @property
    def is_off_scale(self) -> bool:
        return abs(self.scale or 0) > max(MAX_SCALE_ERROR, 2 * self.deviation)


class Agreement(NamedTuple):
    """The latest checks of one camera."""

    checks: tuple[Check, ...] = ()
    misfits: tuple[float, ...] = ()  # between the ranges of neighbouring keyframes
    ranges: np.ndarray | None = None  # of the last keyframe, as measured, even if not trusted
    warned: frozenset[str] = frozenset()

    def adding(self, check: Check | None, misfit: float | None = None) -> "Agreement":
        checks = self.checks if check is None else (*self.checks, check)[-KEPT_CHECKS:]
        misfits = self.misfits if misfit is None else (*self.misfits, misfit)[-KEPT_CHECKS:]
        return self._replace(checks=checks, misfits=misfits)

    @property
    def usual(self) -> Check:
        """A check that stands for all.

        A wrong unit spoils every step and wheel slip only some, so the lower quartile is taken.
        """
        telling = [check for check in self.checks if check.scale is not None]
        aligned = 2 * sum(not check.aligned for check in self.checks) < max(len(self.checks), 1)
        if not telling:
            return Check(None, 0.0, aligned)
        scale = sorted((check.scale or 0 for check in telling), key=abs)[len(telling) // 4]
        deviation = statistics.median(c.deviation for c in telling) / math.sqrt(len(telling))
        return Check(scale, deviation, aligned)

    @property
    def depth_misfits(self) -> bool:
        """A real camera's depth misfits now and then, as in a quick turn."""
        bad = sum(misfit > MAX_MISFIT for misfit in self.misfits)
        return bad > max(2 * (len(self.misfits) - bad), 1)

    @property
    def inflation(self) -> float:
        """The factor on the covariance of a pose from depth that fits only fairly."""
        return max(statistics.median(self.misfits or [0]) / SOUND_MISFIT, 1) ** 2


def odometry_between(a: Keyframe, b: Keyframe) -> np.ndarray | None:
    """a_T_b by odometry, if both have some from one stretch of one session."""
    start, end = a.odom_T_camera, b.odom_T_camera
    if start is None or end is None or (a.frame.session, a.stretch) != (b.frame.session, b.stretch):
        return None
    return inverse(start) @ end


def against_odometry(seen: Pose | None, start: Keyframe, end: Keyframe) -> Check | None:
    """`seen` is start_T_end by images and ranges. None if the step is too small to tell."""
    if seen is None or (driven := odometry_between(start, end)) is None:
        return None
    shifts = seen.match_T_query[:3, 3], driven[:3, 3]
    by_images, by_odometry = (float(np.linalg.norm(shift)) for shift in shifts)
    turn = float(np.linalg.norm(step_between(np.eye(4), driven)[3:]))
    turn_error = np.linalg.norm(step_between(seen.match_T_query, driven)[3:])
    aligned = bool(turn_error < MAX_TURN_ERROR + 0.1 * turn)
    way = inverse(seen.match_T_query)[:3, 3] / max(by_images, 1e-9)
    lever = 0.0 if aligned else UNKNOWN_LEVER * turn
    deviation = math.sqrt(abs(way @ seen.covariance[:3, :3] @ way) + lever**2 / 4)
    longer = max(by_images, by_odometry, 1e-9)
    if deviation > MAX_DEVIATION * longer:
        return Check(None, 0.0, aligned) if turn > MAX_TURN_ERROR or not aligned else None
    heading_error = math.atan2(np.linalg.norm(np.cross(*shifts)), np.dot(*shifts))
    aligned &= heading_error < MAX_HEADING_ERROR + 2 * deviation / max(by_images, 1e-9)
    return Check((by_images - by_odometry) / longer, deviation / longer, aligned)


def moved_ranges(seen: Sightings, ranges: np.ndarray, match_T_query: np.ndarray) -> np.ndarray:
    """(M, 2) ranges from the query, given those from the match. NaN where the match is wrong."""
    ranges = ranges.astype(np.float64)
    points = (seen.match * ranges[:, :1] - match_T_query[:3, 3]) @ match_T_query[:3, :3]
    distances = np.maximum(np.linalg.norm(points, axis=1), 1e-9)
    miss = np.linalg.norm(points / distances[:, None] - seen.query, axis=1)
    sideways = np.linalg.norm(np.cross(seen.match @ match_T_query[:3, :3], seen.query), axis=1)
    allowed = OUTLIER * np.hypot(seen.noise, sideways * ranges[:, 1] / distances)
    return np.where((miss < allowed)[:, None], np.stack([distances, ranges[:, 1]], 1), np.nan)


def misfit(expected: np.ndarray, measured: np.ndarray) -> float | None:
    """Between two sets of (M, 2) ranges of the same corners; None if they have few in common."""
    measured = measured.astype(np.float64)
    misses = np.abs(expected[:, 0] - measured[:, 0]) / np.hypot(expected[:, 1], measured[:, 1])
    misses = misses[np.isfinite(misses)]
    return None if len(misses) < MIN_METRIC_INLIERS else float(np.median(misses))


def passing(passed: tuple[Keyframe, ...], frame: Keyframe) -> tuple[Keyframe, ...]:
    """Frames of the way just driven, the newest last, and further apart the older they are.

    A loop's scale is checked on the step from one of them, whatever the size of the scene.
    """
    if frame.odom_T_body is None or frame.calibration is None:
        return passed
    if passed and frame.travelled - passed[-1].travelled < NEAREST_FRAME:
        return passed
    kept = [*passed, frame]
    for n in range(len(kept) - 3, 0, -1):
        if frame.travelled - kept[n - 1].travelled < 2 * (frame.travelled - kept[n + 1].travelled):
            del kept[n]
    return tuple(kept[-KEPT_FRAMES:])
