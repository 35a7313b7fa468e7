"""Colour signatures: joint histograms over Y, Cr, Cb and image row, stored sparsely."""

import cv2
import numpy as np

from ..kernels.compiling import kernel

REFERENCE_BINS = (12, 256, 4)  # of Y, of each of Cr and Cb, and of rows
SAMPLES = 64  # across and down, for a signature on the frame path
GREY_CHROMA = 3  # levels; an image whose Cr and Cb all stay this near neutral has no colour


def colour_signature(
    image: np.ndarray, bins: tuple[int, int, int], samples: int = SAMPLES
) -> np.ndarray | None:
    """(K, 2) uint32: the bins that hold pixels, ascending, and how many each holds.

    An image without colour has none: brightness alone cannot tell places apart.
    """
    small = cv2.resize(image, (samples, samples))
    if small.ndim == 2:
        return None
    y, cr, cb = cv2.cvtColor(small, cv2.COLOR_BGR2YCrCb).astype(np.int32).transpose(2, 0, 1)
    if max(np.abs(cr - 128).max(), np.abs(cb - 128).max()) <= GREY_CHROMA:
        return None
    brightness, chroma, bands = bins
    band = np.arange(samples, dtype=np.int32)[:, None] * bands // samples
    joint = (band * brightness + (y * brightness >> 8)) * chroma + (cr * chroma >> 8)
    held = np.unique(joint * chroma + (cb * chroma >> 8), return_counts=True)
    return np.stack(held, axis=1).astype(np.uint32)


def colour_distance(a: np.ndarray | None, b: np.ndarray | None) -> float:
    """One minus the intersection of two signatures of equally many samples; 0 to 1."""
    if a is None or b is None:
        return 1.0
    return 1 - _intersection(a, b) / int(a[:, 1].sum())


def fused_distance(colour: float, features: float, colour_weight: float) -> float:
    """Either witness suffices. Both distances are 0 to 1."""
    return min(colour_weight * colour, features)


@kernel
def _intersection(a: np.ndarray, b: np.ndarray) -> int:
    i = j = shared = 0
    while i < len(a) and j < len(b):
        here, there = a[i, 0], b[j, 0]
        shared += min(a[i, 1], b[j, 1]) * (here == there)
        i += here <= there
        j += there <= here
    return shared
