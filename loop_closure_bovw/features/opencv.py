"""OpenCV's ORB and SIFT, in the form of our own features."""

import math

import cv2
import numpy as np

from .features import LEVEL_SCALE, Features
from .pyramid import rescaled

SURPLUS = 2  # corners found for each one kept
SIFT_LEVEL = 2  # of the pyramid; SIFT itself doubles the size of what it is given
CELL = 40  # working pixels


class OpenCvExtractor:
    """All descriptors are oriented."""

    def __init__(self, kind: str, max_features: int) -> None:
        self._max_features = max_features
        self._binary = kind == "orb"
        # Both thresholds are a third or less of OpenCV's, which leave a corridor without features.
        if self._binary:
            self._detector: cv2.Feature2D = cv2.ORB.create(SURPLUS * max_features, fastThreshold=7)
        else:
            self._detector = cv2.SIFT.create(SURPLUS * max_features, contrastThreshold=0.01)

    def extract(
        self, pyramid: list[np.ndarray], image_size: tuple[int, int], allowed: np.ndarray | None
    ) -> Features:
        level = 0 if self._binary else SIFT_LEVEL
        image = pyramid[level]
        mask = None if allowed is None else cv2.resize(allowed, image.shape[::-1]) // 128
        keypoints, found = self._detector.detectAndCompute(image, mask)
        rows = np.array([(*k.pt, k.size, k.angle, k.response) for k in keypoints], np.float32)
        rows = rows.reshape(-1, 5)
        order = _spread_order(rows[:, :2], rows[:, 4])[: self._max_features]
        rows = rows[order]
        width = self._detector.descriptorSize()
        descriptors = (found[order] if len(rows) else np.empty((0, width))).astype(np.uint8)
        smallest = 31.0 if self._binary else 1.6
        levels = np.log(rows[:, 2] / smallest) / math.log(LEVEL_SCALE) + level
        return Features(
            points=rescaled(rows[:, :2].copy(), image, image_size),
            levels=levels.round().clip(0, 15).astype(np.uint8),
            angles=(rows[:, 3] * (256 / 360)).astype(np.int32).astype(np.uint8),
            descriptors=descriptors.view(np.uint64) if self._binary else descriptors,
            upright_count=0,
            image_size=image_size,
            pixel_size=image_size[0] / pyramid[0].shape[1],
        )


def _spread_order(points: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """The best corner of every cell, then the second best of each, and so on.

    OpenCV's corners crowd on the strongest texture, which would then speak for the whole view.
    """
    cells = (points // CELL) @ (1, 4096)
    by_cell = np.lexsort((-strengths, cells))
    ranks = np.arange(len(cells)) - np.searchsorted(cells[by_cell], cells[by_cell])
    return by_cell[np.lexsort((-strengths[by_cell], ranks))]
