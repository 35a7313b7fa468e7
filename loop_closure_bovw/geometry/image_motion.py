"""How a camera has moved between two views, as far as their images show without a calibration.

A motion is a (4,) array: the shift of the image's centre across and down, in lengths of its longer
side, its roll in radians, and the logarithm of its zoom, which grows as the camera goes forward.
Motions roughly add up along a way.
"""

from typing import NamedTuple

import numpy as np

from ..features.features import Features
from ..kernels.compiling import kernel

SAME_PIXEL = 3.0  # working pixels
TOLERANCE = 0.025  # of the image's longer side; parallax takes matches off any one motion
TRIALS = 12


class Step(NamedTuple):
    motion: np.ndarray
    inliers: int


def unmoved(query: Features, other: Features, pairs: np.ndarray) -> np.ndarray:
    """(M,) bool: which matches lie at the same pixel in both images, as what is on a lens does."""
    if query.image_size != other.image_size:
        scale = np.divide(query.image_size, other.image_size, dtype=np.float32)
        return _unmoved(query.points, other.points * scale, pairs, SAME_PIXEL * query.pixel_size)
    return _unmoved(query.points, other.points, pairs, SAME_PIXEL * query.pixel_size)


def step_from(other: Features, query: Features, pairs: np.ndarray) -> Step:
    """The motion that most of (M, 2) matches in `query` and `other` agree on."""
    ends = (_centred(f.points, pairs, n, *f.image_size) for n, f in enumerate((query, other)))
    return Step(*_similarity(*ends))


@kernel
def _unmoved(here: np.ndarray, there: np.ndarray, pairs: np.ndarray, radius: float) -> np.ndarray:
    same = np.empty(len(pairs), np.bool_)
    for n in range(len(pairs)):
        i, j = pairs[n, 0], pairs[n, 1]
        same[n] = (here[i, 0] - there[j, 0]) ** 2 + (here[i, 1] - there[j, 1]) ** 2 < radius**2
    return same


@kernel
def _centred(
    points: np.ndarray, pairs: np.ndarray, end: int, width: int, height: int
) -> np.ndarray:
    spots = np.empty(len(pairs), np.complex128)
    for n in range(len(pairs)):
        x, y = points[pairs[n, end], 0] - width / 2, points[pairs[n, end], 1] - height / 2
        spots[n] = complex(x / max(width, height), y / max(width, height))
    return spots


@kernel
def _similarity(here: np.ndarray, there: np.ndarray) -> tuple[np.ndarray, int]:
    """here = factor * there + shift, from trials on two matches each and then reweighing.

    Matches near the centre weigh most: there a forward motion does not pass for a turn.
    """
    size, motion, best, inliers = len(here), np.zeros(4), 0.0, 0
    factor, shift = 1 + 0j, 0j
    for trial in range(TRIALS + 3 if size >= 4 else 0):
        tried, moved = factor, shift
        if trial < TRIALS:
            i = (trial * size // TRIALS + trial) % size
            j = (i + 1 + (size // 3 + 7 * trial) % (size - 1)) % size
            tried = (here[i] - here[j]) / (there[i] - there[j] + 1e-9)
            moved = here[i] - tried * there[i]
        score = total = squares = 0.0
        sum_here = sum_there = products = 0j
        inliers = 0
        for n in range(size):
            a, b = here[n], there[n]
            miss = (a - tried * b - moved) * (1 / TOLERANCE)
            fit = 1 / (1 + miss.real**2 + miss.imag**2)
            weight = fit * fit / (a.real**2 + a.imag**2 + 0.02)
            score, total, inliers = score + fit, total + weight, inliers + (fit > 0.2)
            sum_here, sum_there = sum_here + weight * a, sum_there + weight * b
            products += weight * a * b.conjugate()
            squares += weight * (b.real**2 + b.imag**2)
        if trial >= TRIALS or score > best:
            spread = squares - abs(sum_there) ** 2 / total + 1e-9
            factor = (products - sum_here * sum_there.conjugate() / total) * (1 / spread)
            shift, best = (sum_here - factor * sum_there) * (1 / total), score
    motion[0], motion[1] = shift.real, shift.imag
    motion[2], motion[3] = np.arctan2(factor.imag, factor.real), np.log(abs(factor) + 1e-3)
    return motion, inliers
