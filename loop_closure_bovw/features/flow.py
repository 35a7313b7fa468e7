"""Optical flow that holds both ways."""

import cv2
import numpy as np


def flow(
    before: np.ndarray, after: np.ndarray, points: np.ndarray, window: int, round_trip: float
) -> np.ndarray:
    """Where (N, 2) float32 points went between two grey images; NaN for those lost now or earlier.

    A point is lost if it misses its start by `round_trip` pixels when it is followed back.
    """
    ends, alive = np.full_like(points, np.nan), np.flatnonzero(np.isfinite(points[:, 0]))
    if len(alive):
        start, options = points[alive], {"winSize": (window, window), "maxLevel": 4}
        forth, found, _ = cv2.calcOpticalFlowPyrLK(before, after, start, None, **options)
        back, returned, _ = cv2.calcOpticalFlowPyrLK(after, before, forth, None, **options)
        held = (found & returned).view(bool)[:, 0] & (np.hypot(*(back - start).T) < round_trip)
        ends[alive[held]] = forth[held]
    return ends
