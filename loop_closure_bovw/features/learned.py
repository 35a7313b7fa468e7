"""Our own features: FAST corners over a pyramid, with a learned binary descriptor."""

import numpy as np

from .corners import find_corners
from .describer import Describer, SummedImage
from .features import Features
from .pattern import Pattern
from .pyramid import LEVELS, rescaled

QUOTA_FALL = 1.2  # corners of a level over those of the next
ORIENTED_SHARE = 0.5  # of the corners, which get an oriented descriptor too


class LearnedExtractor:
    def __init__(self, pattern: Pattern, max_features: int) -> None:
        self._describer = Describer(pattern)
        shares = QUOTA_FALL ** -np.arange(LEVELS)
        self._quotas = [int(quota) for quota in max_features * shares / shares.sum()]
        self.max_descriptors = max_features + int(max_features * ORIENTED_SHARE)

    def extract(
        self, pyramid: list[np.ndarray], image_size: tuple[int, int], allowed: np.ndarray | None
    ) -> Features:
        """Features of a pyramid, placed in an image of this size, where `allowed` is not zero."""
        describer = self._describer
        corners = [
            find_corners(level, quota, allowed)
            for level, quota in zip(pyramid, self._quotas, strict=True)
        ]
        points, angles, ranks, upright, oriented = [], [], [], [], []
        for level, found, quota in zip(pyramid, corners, self._quotas, strict=True):
            summed = SummedImage(level)
            angle = describer.angles(summed, found)
            best = int(quota * ORIENTED_SHARE)
            rank = np.arange(len(found)) / quota
            rank[best:] += 1  # the oriented corners of every level come first
            upright.append(describer.measure(summed, found, np.zeros_like(angle)))
            oriented.append(describer.measure(summed, found[:best], angle[:best]))
            points.append(rescaled(found, level, image_size))
            angles.append(angle)
            ranks.append(rank)
        rank = np.concatenate(ranks)
        order = np.argsort(rank, kind="stable")
        rows = np.concatenate([order, len(order) + np.argsort(rank[rank < 1], kind="stable")])
        levels = np.repeat(np.arange(LEVELS, dtype=np.uint8), [len(found) for found in corners])
        return Features(
            points=np.concatenate(points).take(order, axis=0),
            levels=levels[order],
            angles=np.concatenate(angles)[order],
            descriptors=describer.bits(np.concatenate(upright + oriented)).take(rows, axis=0),
            upright_count=len(order),
            image_size=image_size,
            pixel_size=image_size[0] / pyramid[0].shape[1],
        )
