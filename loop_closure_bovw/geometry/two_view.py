"""RANSAC over the two models that relate a pair of views."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

MIN_MATCHES = 8
MIN_FORWARD = 0.15  # of a unit ray; a flat image cannot hold rays further from the axis
MAX_ITERATIONS = 120
SURE = 0.99  # chance that RANSAC finds a model that is there
PLANAR_SHARE = 0.8  # of the matches; a homography that explains them needs no rival
MAX_STRETCH = 4.0  # of a homography, in any direction, where its inliers lie


@dataclass(frozen=True, slots=True)
class Fit:
    model: str  # "homography", "epipolar" or "none"
    inliers: np.ndarray  # (M,) bool


def fit_two_views(here: np.ndarray, there: np.ndarray, threshold: float) -> Fit:
    """The better model for (M, 2) float32 matched points, undistorted, the surest first.

    A homography covers what leaves epipolar geometry undefined: identical views, pure rotation
    and flat scenes.
    """
    planar = fit_homography(here, there, threshold)
    explained = np.count_nonzero(planar.inliers)
    if explained >= PLANAR_SHARE * len(here):
        return planar
    # Only a model that explains more matters, and this many draws of seven matches find one.
    draws = math.log(1 - SURE) / math.log(1 - max(explained / len(here), 0.5) ** 7)
    # A line is far easier to hit by chance than a point, hence the tighter threshold.
    _, inliers = _ransac(cv2.findFundamentalMat, here, there, threshold / 2, math.ceil(draws))
    return Fit("epipolar", inliers) if np.count_nonzero(inliers) > explained else planar


def fit_homography(here: np.ndarray, there: np.ndarray, threshold: float) -> Fit:
    """A homography that neither mirrors nor nearly collapses the image, if there is one."""
    matrix, inliers = _ransac(cv2.findHomography, here, there, threshold)
    if matrix is None or not is_regular(matrix, inliers @ here / inliers.sum()):
        return Fit("none", np.zeros(len(here), bool))
    return Fit("homography", inliers)


def is_regular(homography: np.ndarray, point: np.ndarray) -> bool:
    """Does it keep the handedness around this point, and stretch by at most MAX_STRETCH?"""
    (u, v), rows = point.tolist(), homography.tolist()
    x, y, w = (row[0] * u + row[1] * v + row[2] for row in rows)
    (a, b, _), (c, d, _), (g, h, _) = rows
    if abs(w) < 1e-12:
        return False
    a, b, c, d = a - g * x / w, b - h * x / w, c - g * y / w, d - h * y / w
    turn, shear = math.hypot(a + d, c - b) / abs(2 * w), math.hypot(a - d, c + b) / abs(2 * w)
    return turn - shear > 1 / MAX_STRETCH and turn + shear < MAX_STRETCH


def _ransac(
    find: object, here: np.ndarray, there: np.ndarray, threshold: float, draws: int = MAX_ITERATIONS
) -> tuple[np.ndarray | None, np.ndarray]:
    matrix = None
    if len(here) >= MIN_MATCHES:
        settings = cv2.UsacParams()
        settings.threshold, settings.maxIterations = threshold, min(draws, MAX_ITERATIONS)
        settings.confidence = SURE
        settings.loIterations = 2
        try:
            matrix, inliers = find(here, there, settings)  # type: ignore[operator]
        except cv2.error:  # USAC asserts on some degenerate sets
            matrix = None
    if matrix is None or not inliers.any():
        return None, np.zeros(len(here), bool)
    return matrix, inliers.ravel().astype(bool)
