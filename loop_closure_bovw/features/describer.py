"""Binary descriptors from box averages around corners."""

import numpy as np

from ..compiled import kernel
from .pattern import BITS, REACH, Pattern

TURNS = 64  # angles at which the pattern is laid out
_BORDER = REACH + 1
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


class SummedImage:
    """Running sums of a grey image with replicated borders: any box costs four reads."""

    def __init__(self, image: np.ndarray) -> None:
        self.sums = _running_sums(image)

    def box_sums(self, points: np.ndarray, layouts: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """(N, P) uint16 sums around (N, 2) points inside the image, each in its own layout."""
        return _box_sums(self.sums, points, layouts, turns)


class Describer:
    """Applies a pattern to the corners of one pyramid level after another."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self._layouts = _layouts(pattern.boxes, TURNS)
        self._compass = _layouts(_COMPASS, 1)
        self._needle = (_COMPASS[:, :2] / _COMPASS[:, 2:] ** 2).astype(np.float32)
        self._terms = pattern.terms.astype(np.uint32)
        self._weights = pattern.weights / pattern.boxes[pattern.terms, 2] ** 2

    def angles(self, image: SummedImage, points: np.ndarray) -> np.ndarray:
        """(N,) uint8 directions in 256ths of a turn."""
        sums = image.box_sums(points, self._compass, np.zeros(len(points), np.uint8))
        return _directions(sums, self._needle)

    def measure(self, image: SummedImage, points: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """(N, P) box sums with the pattern turned by (N,) uint8 angles; zero is upright."""
        step = 256 // TURNS
        return image.box_sums(points, self._layouts, (angles + np.uint8(step // 2)) // step)

    def bits(self, measured: np.ndarray) -> np.ndarray:
        """(N, 4) uint64 descriptors from (N, P) box sums."""
        return _decide(measured, self._terms, self._weights).view(np.uint64)


def _layouts(boxes: np.ndarray, turns: int) -> np.ndarray:
    """(turns, P, 3) int32 left, top and side of each box, from the padded corner of a patch."""
    spin = np.exp(2j * np.pi * np.arange(turns) / turns)[:, None]
    centres = (boxes[:, 0] + 1j * boxes[:, 1]) * spin
    side = np.broadcast_to(boxes[:, 2], centres.shape)
    start = REACH - side // 2
    corners = centres.real.round() + start, centres.imag.round() + start
    return np.stack([*corners, side], -1).astype(np.int32)


@kernel
def _running_sums(image: np.ndarray) -> np.ndarray:
    """Sums wrap around at 16 bits, which the difference over a small box undoes."""
    height, width = image.shape
    sums = np.empty((height + 2 * _BORDER, width + 2 * _BORDER), np.uint16)
    line = np.zeros(width + 2 * _BORDER, np.uint16)
    sums[0] = 0
    for y in range(1, len(sums)):
        if y == 1 or _BORDER < y < height + _BORDER:
            row, total = image[max(y - _BORDER, 0)], np.uint64(0)
            for x in range(_BORDER):
                total += row[0]
                line[x] = total
            inside, after = line[_BORDER:], line[_BORDER + width :]
            for x in range(width):
                total += row[x]
                inside[x] = total
            for x in range(_BORDER):
                total += row[width - 1]
                after[x] = total
        above, here = sums[y - 1], sums[y]
        for x in range(len(line)):
            here[x] = above[x] + line[x]
    return sums


@kernel
def _box_sums(
    sums: np.ndarray, points: np.ndarray, layouts: np.ndarray, turns: np.ndarray
) -> np.ndarray:
    stride, flat, boxes = sums.shape[1], sums.reshape(-1), layouts.shape[1]
    offsets = np.empty((len(layouts), boxes, 4), np.uint32)
    ready = np.zeros(len(layouts), np.uint8)
    measured = np.empty((len(points), boxes), np.uint16)
    for n in range(len(points)):
        at = offsets[turns[n]]
        if not ready[turns[n]]:
            ready[turns[n]] = 1
            for box in range(boxes):
                left, top, side = layouts[turns[n], box]
                at[box, 0] = top * stride + left
                at[box, 1] = at[box, 0] + side
                at[box, 2] = at[box, 0] + side * stride
                at[box, 3] = at[box, 2] + side
        patch = flat[int(points[n, 1] + 0.5) * stride + int(points[n, 0] + 0.5) :]
        out = measured[n]
        for box in range(boxes):
            out[box] = patch[at[box, 0]] + patch[at[box, 3]] - patch[at[box, 1]] - patch[at[box, 2]]
    return measured


@kernel
def _directions(sums: np.ndarray, needle: np.ndarray) -> np.ndarray:
    angles = np.empty(len(sums), np.uint8)
    for n in range(len(sums)):
        x = y = np.float32(0)
        for box in range(len(needle)):
            x += needle[box, 0] * np.float32(sums[n, box])
            y += needle[box, 1] * np.float32(sums[n, box])
        angles[n] = int(np.arctan2(y, x) * (128 / np.pi) + 256.5) & 255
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
