"""Our own features: FAST corners over a pyramid, with a learned binary descriptor."""

from functools import lru_cache

import numpy as np

from .corners import find_corners
from .describer import Describer
from .features import Features
from .pattern import Pattern
from .pyramid import LEVELS, rescaled

QUOTA_FALL = 1.2  # corners of a level over those of the next
ORIENTED_SHARE = 0.5  # of the corners, which get an oriented descriptor too


class LearnedExtractor:
    def __init__(self, pattern: Pattern, max_features: int) -> None:
        self._describer = Describer(pattern)
        shares = QUOTA_FALL ** -np.arange(LEVELS)
        self._quotas = tuple(int(quota) for quota in max_features * shares / shares.sum())

    def extract(
        self, pyramid: list[np.ndarray], image_size: tuple[int, int], allowed: np.ndarray | None
    ) -> Features:
        describer = self._describer
        corners = [
            find_corners(level, quota, allowed)
            for level, quota in zip(pyramid, self._quotas, strict=True)
        ]
        order, levels, rows, size = _arrangement(tuple(map(len, corners)), self._quotas)
        measured = np.empty((size, len(describer.pattern.boxes)), np.uint16)
        points, angles = [], []
        for level, found, own in zip(pyramid, corners, rows, strict=True):
            angles.append(describer.measure_both(level, found, own, measured))
            points.append(rescaled(found, level, image_size))
        return Features(
            points=np.concatenate(points).take(order, axis=0),
            levels=levels.copy(),
            angles=np.concatenate(angles)[order],
            descriptors=describer.bits(measured),
            upright_count=len(order),
            image_size=image_size,
            pixel_size=image_size[0] / pyramid[0].shape[1],
        )


@lru_cache(maxsize=4)  # most images fill every quota
def _arrangement(
    counts: tuple[int, ...], quotas: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], int]:
    """How so many corners of each level are interleaved, the oriented ones first.

    Returns their order and their levels in it; per level the (N, 2) rows of their upright and
    oriented descriptors, or -1; and the number of rows.
    """
    levels = np.repeat(np.arange(LEVELS, dtype=np.uint8), counts)
    place, quota = np.concatenate([np.arange(count) for count in counts]), np.take(quotas, levels)
    oriented = place < (quota * ORIENTED_SHARE).astype(int)
    order = np.argsort(place / quota + ~oriented, kind="stable")
    upright = np.argsort(order)
    rows = np.column_stack([upright, np.where(oriented, len(order) + upright, -1)])
    size = len(order) + int(oriented.sum())
    return order, levels[order], np.split(rows, np.cumsum(counts[:-1])), size
