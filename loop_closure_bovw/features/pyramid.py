"""The working image and its smaller copies."""

import math

import cv2
import numpy as np

from ..kernels.compiling import kernel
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
    if width > 2 * size[0] and image.shape[2:] == (3,) and height % 2 == width % 2 == 0:
        rows = np.ascontiguousarray(image).reshape(height, -1)
        rows.flags.writeable = False  # or numba would compile again for images that are not
        image = _halved_grey(rows)
    image = grey(image)
    # Bilinear steps of at most two do not alias, and cost far less than INTER_AREA.
    while image.shape[1] > 2 * size[0]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.LUT(cv2.resize(image, size), _TONE)


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.shape[2:] > (1,) else image


@kernel
def _halved_grey(rows: np.ndarray) -> np.ndarray:
    """From (H, 3 W) rows of BGR. One pass takes half the time of OpenCV's two."""
    halved, u = np.empty((len(rows) // 2, rows.shape[1] // 6), np.uint8), np.uint16
    means = np.empty(rows.shape[1], np.uint8)
    for y in range(len(halved)):
        a, b, out = rows[2 * y], rows[2 * y + 1], halved[y]
        for x in range(len(means) - 3):
            means[x] = (u(a[x]) + u(b[x]) + u(a[x + 3]) + u(b[x + 3]) + u(2)) >> u(2)
        for x in range(len(out)):
            blue, green, red = means[6 * x], means[6 * x + 1], means[6 * x + 2]
            out[x] = u(u(29) * blue + u(150) * green + u(77) * red + u(128)) >> u(8)
    return halved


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
