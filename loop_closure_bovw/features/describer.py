"""Binary descriptors from box averages around corners."""

import numpy as np

from ..kernels.compiling import inlined, kernel
from ..kernels.simd import load, running_sums, store
from .pattern import BITS, REACH, Pattern

TURNS = 64  # angles at which the pattern is laid out
_BORDER = REACH + 1
_STEP = 32  # pixels that are added up at once
_RING = np.exp(1j * np.pi * np.arange(3) / 6)  # a quarter; exact turns of it keep the ring balanced
# The direction of a corner is that of the brightness centroid of these boxes.
_COMPASS = np.array(
    [
        (spot.real, spot.imag, side)
        for radius, side in ((5, 5), (11, 7))
        for turn in (1, 1j, -1, -1j)
        for spot in (radius * _RING + 1e-6 + 1e-6j).round() * turn
    ]
)


_NEEDLE = (_COMPASS[:, :2] / _COMPASS[:, 2:] ** 2).astype(np.float32)


class Describer:
    """Applies a pattern to the corners of one pyramid level after another.

    Its methods take a grey image and (N, 2) float32 points inside it. Borders are replicated.
    """

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self._layouts = _layouts(pattern.boxes, TURNS)
        self._compass = _layouts(_COMPASS, 1)[0]
        self._terms = pattern.terms.astype(np.uint32)
        self._weights = pattern.weights / pattern.boxes[pattern.terms, 2] ** 2

    def measure(self, image: np.ndarray, points: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """(N, P) uint16 box sums with the pattern turned by (N,) uint8 angles; zero is upright."""
        return _measure(_summed(image), points, angles, self._layouts)

    def measure_both(
        self, image: np.ndarray, points: np.ndarray, rows: np.ndarray, measured: np.ndarray
    ) -> np.ndarray:
        """The points' (N,) uint8 directions, in 256ths of a turn.

        Their box sums go to (N, 2) `rows` of `measured`: upright, and oriented unless that is -1.
        """
        return _measure_both(_summed(image), points, self._compass, self._layouts, rows, measured)

    def bits(self, measured: np.ndarray) -> np.ndarray:
        """(N, 4) uint64 descriptors from (N, P) box sums."""
        return _decide(measured, self._terms, self._weights).view(np.uint64)


def _layouts(boxes: np.ndarray, turns: int) -> np.ndarray:
    """(turns, P, 3) uint8 left, top and side of each box, from the padded corner of a patch."""
    spin = np.exp(2j * np.pi * np.arange(turns) / turns)[:, None]
    centres = (boxes[:, 0] + 1j * boxes[:, 1]) * spin
    side = np.broadcast_to(boxes[:, 2], centres.shape)
    start = REACH - side // 2
    corners = centres.real.round() + start, centres.imag.round() + start
    return np.stack([*corners, side], -1).astype(np.uint8)


@kernel
def _summed(image: np.ndarray) -> np.ndarray:
    """Running sums of the padded image, so that any box costs four reads.

    They wrap around at 16 bits, which the difference over a small box undoes.
    """
    height, width = image.shape
    stride = (width + 2 * _BORDER + _STEP - 1) // _STEP * _STEP
    sums = np.empty((height + 2 * _BORDER, stride), np.uint16)
    line = np.empty(stride, np.uint8)
    inside = line[_BORDER:]
    sums[0] = 0
    for y in range(1, len(sums)):
        row = np.uint64(min(max(y - _BORDER, 0), height - 1))
        for x in range(_BORDER):
            line[x] = image[row, 0]
        for x in range(width):
            inside[x] = image[row, x]
        for x in range(np.uint64(width), np.uint64(len(inside))):
            inside[x] = image[row, width - 1]
        total = load(sums, 0, _STEP)
        for x in range(0, stride, _STEP):
            total = running_sums(load(line, x, _STEP), total)
            store(sums, y * stride + x, total + load(sums, (y - 1) * stride + x, _STEP))
    return sums


@inlined
def _box_sums(sums: np.ndarray, point: np.ndarray, layout: np.ndarray, out: np.ndarray) -> None:
    u = np.uint64
    x, y = u(point[0] + 0.5), u(point[1] + 0.5)
    for box in range(len(layout)):
        left, top, side = x + layout[box, 0], y + layout[box, 1], layout[box, 2]
        out[box] = (
            sums[top, left]
            + sums[top + side, left + side]
            - sums[top, left + side]
            - sums[top + side, left]
        )


@inlined
def _turn(angle: int) -> int:
    return (angle + 128 // TURNS) // (256 // TURNS) % TURNS


@kernel
def _measure(
    sums: np.ndarray, points: np.ndarray, angles: np.ndarray, layouts: np.ndarray
) -> np.ndarray:
    measured = np.empty((len(points), layouts.shape[1]), np.uint16)
    for n in range(len(points)):
        _box_sums(sums, points[n], layouts[_turn(angles[n])], measured[n])
    return measured


@kernel
def _measure_both(
    sums: np.ndarray,
    points: np.ndarray,
    compass: np.ndarray,
    layouts: np.ndarray,
    rows: np.ndarray,
    measured: np.ndarray,
) -> np.ndarray:
    """All of a corner is read in one go, while its patch is in the cache."""
    angles, around = np.empty(len(points), np.uint8), np.empty(len(compass), np.uint16)
    for n in range(len(points)):
        _box_sums(sums, points[n], compass, around)
        x = y = np.float32(0)
        for box in range(len(_NEEDLE)):
            x += _NEEDLE[box, 0] * np.float32(around[box])
            y += _NEEDLE[box, 1] * np.float32(around[box])
        angles[n] = int(np.arctan2(y, x) * (128 / np.pi) + 256.5) & 255
        _box_sums(sums, points[n], layouts[0], measured[rows[n, 0]])
        if rows[n, 1] >= 0:
            _box_sums(sums, points[n], layouts[_turn(angles[n])], measured[rows[n, 1]])
    return angles


@kernel
def _decide(measured: np.ndarray, terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(N, 8) uint32. Works on a batch of corners at a time, so each step is one vector loop."""
    descriptors = np.empty((len(measured), BITS // 32), np.uint32)
    boxes = np.zeros((measured.shape[1], 128), np.float32)
    size = boxes.shape[1]
    word = np.empty(size, np.uint32)
    for start in range(0, len(measured), size):
        part = measured[start : start + size]
        for n in range(len(part)):
            for box in range(len(boxes)):
                boxes[box, n] = part[n, box]
        for bit in range(BITS):
            a, b, c, d, e, f, g, h = terms[bit]
            wa, wb, wc, wd, we, wf, wg, wh = weights[bit]
            for n in range(size):
                low = wa * boxes[a, n] + wb * boxes[b, n] + (wc * boxes[c, n] + wd * boxes[d, n])
                high = we * boxes[e, n] + wf * boxes[f, n] + (wg * boxes[g, n] + wh * boxes[h, n])
                word[n] = word[n] << np.uint32(1) | np.uint32(low + high > 0)
            if bit % 32 == 31:
                for n in range(len(part)):
                    descriptors[start + n, bit // 32] = word[n]
    return descriptors
