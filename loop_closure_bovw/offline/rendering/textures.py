"""Seeded textures, no two alike."""

import cv2
import numpy as np

SIDE = 256


def facade(seed: int) -> np.ndarray:
    """(SIDE, SIDE, 3) uint8: a painted wall with windows, signs and shapes."""
    rng = np.random.default_rng(seed)
    wall = rng.uniform(90, 210) + rng.uniform(-35, 35, 3)
    stains = cv2.resize(rng.normal(0, 9, (12, 12, 3)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    image = (wall + stains).clip(0, 255).astype(np.uint8)
    for size in np.sort(rng.uniform(0.2, 1, 46) ** 3 * 70 + 6)[::-1]:
        colour = (rng.uniform(20, 240) + rng.uniform(-45, 45, 3)).tolist()
        x, y = rng.integers(0, SIDE, 2).tolist()
        shape = rng.random()
        if shape < 0.5:
            width, height = (size * rng.uniform(0.4, 1.2, 2)).astype(int).tolist()
            cv2.rectangle(image, (x - width // 2, y - height // 2, width, height), colour, -1)
        elif shape < 0.8:
            corners = (x, y) + rng.normal(0, size / 2, (int(rng.integers(3, 6)), 2))
            cv2.fillPoly(image, [corners.astype(np.int32)], colour, cv2.LINE_AA)
        else:
            stroke = ((x, y) + rng.normal(0, 7, (7, 2)).cumsum(axis=0)).astype(np.int32)
            cv2.polylines(image, [stroke], False, colour, 2, cv2.LINE_AA)
    return image


def plain(seed: int, brightness: float = 110.0) -> np.ndarray:
    """(SIDE, SIDE, 3) uint8: ground or bare plaster, without corners."""
    stains = np.random.default_rng(seed).normal(brightness, 5, (10, 10))
    grey = cv2.resize(stains, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    return cv2.cvtColor(grey.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)
