"""Optical flow that holds both ways."""

import math

import cv2
import numpy as np

AREA = 24_000  # pixels, roughly, of a small image


def flow(
    before: np.ndarray,
    after: np.ndarray,
    points: np.ndarray,
    window: int = 8,
    round_trip: float = 0.5,
) -> np.ndarray:
    """Where (N, 2) float32 points went between two grey images; NaN for those lost now or earlier.

    A point is lost if it misses its start by `round_trip` pixels when it is followed back. The
    defaults suit small images.
    """
    ends, alive = np.full_like(points, np.nan), np.flatnonzero(np.isfinite(points[:, 0]))
    if len(alive):
        start, options = points[alive], {"winSize": (window, window), "maxLevel": 4}
        forth, found, _ = cv2.calcOpticalFlowPyrLK(before, after, start, None, **options)
        back, returned, _ = cv2.calcOpticalFlowPyrLK(after, before, forth, None, **options)
        held = (found & returned).view(bool)[:, 0] & (np.hypot(*(back - start).T) < round_trip)
        ends[alive[held]] = forth[held]
    return ends


def shrinking(shape: tuple[int, ...]) -> int:
    """The factor by which `small_image` shrinks an image of this shape: an even number."""
    return 2 * max(round(math.sqrt(shape[0] * shape[1] / AREA) / 2), 1)


def small_image(image: np.ndarray) -> np.ndarray:
    """A grey one, of samples of the green channel, so that most of a large image is never read."""
    step, channels = shrinking(image.shape) // 2, np.atleast_3d(image)
    return cv2.pyrDown(
        np.ascontiguousarray(channels[::step, ::step, min(channels.shape[2] - 1, 1)])
    )
