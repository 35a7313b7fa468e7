"""The working image and its smaller copies."""

import math

import cv2
import numpy as np

from ..compiled import kernel
from .features import LEVEL_SCALE

# One area for every camera lets one setting serve 240x192 and 4K alike.
WORKING_AREA = 140_000
MAX_ENLARGEMENT = 2.0
LEVELS = 5
# Lifts the shadows, so that a lamp or a window does not drown the rest of a patch.
_TONE = (255 * np.linspace(0, 1, 256) ** 0.6).round().astype(np.uint8)


def working_image(image: np.ndarray) -> np.ndarray:
    """A grey or BGR uint8 image as a grey one of about WORKING_AREA pixels."""
    height, width = image.shape[:2]
    scale = min(math.sqrt(WORKING_AREA / (height * width)), MAX_ENLARGEMENT)
    size = round(width * scale), round(height * scale)
    image = grey(image)
    # Bilinear steps of at most two do not alias, and cost far less than INTER_AREA.
    while image.shape[1] > 2 * size[0]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.LUT(cv2.resize(image, size), _TONE)


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.shape[2:] > (1,) else image


def pyramid(working: np.ndarray) -> list[np.ndarray]:
    """LEVELS images, each LEVEL_SCALE times smaller than the one before."""
    levels = [working]
    while len(levels) < LEVELS:
        height, width = levels[-1].shape
        size = round(width / LEVEL_SCALE), round(height / LEVEL_SCALE)
        levels.append(cv2.resize(levels[-1], size))
    return levels


@kernel
def rescaled(points: np.ndarray, source: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(N, 2) pixel positions in the image `source`, in a copy of it of this width and height."""
    moved = np.empty((len(points), 2), np.float32)
    for axis in range(2):
        scale = np.float32(size[axis] / source.shape[1 - axis])
        for n in range(len(points)):
            moved[n, axis] = points[n, axis] * scale + np.float32((scale - 1) / 2)
    return moved
