"""RANSAC over the two models that relate a pair of views."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

MIN_MATCHES = 8
MIN_FORWARD = 0.15  # of a unit ray; a flat image cannot hold rays further from the axis
MAX_ITERATIONS = 120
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
    if planar.inliers.sum() >= PLANAR_SHARE * len(here):
        return planar
    # A line is far easier to hit by chance than a point, hence the tighter threshold.
    _, inliers = _ransac(cv2.findFundamentalMat, here, there, threshold / 2)
    return Fit("epipolar", inliers) if inliers.sum() > planar.inliers.sum() else planar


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
    find: object, here: np.ndarray, there: np.ndarray, threshold: float
) -> tuple[np.ndarray | None, np.ndarray]:
    matrix = None
    if len(here) >= MIN_MATCHES:
        settings = cv2.UsacParams()
        settings.threshold, settings.maxIterations = threshold, MAX_ITERATIONS
        settings.confidence = 0.99
        settings.loIterations = 2
        try:
            matrix, inliers = find(here, there, settings)  # type: ignore[operator]
        except cv2.error:  # USAC asserts on some degenerate sets
            matrix = None
    if matrix is None or not inliers.any():
        return None, np.zeros(len(here), bool)
    return matrix, inliers.ravel().astype(bool)
