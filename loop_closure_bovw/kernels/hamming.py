"""The nearest neighbours between two sets of binary descriptors, by brute force.

Descriptors are cut into digits, and one digit of 64 descriptors is compared at a time. A digit is
a byte, except on AVX2 processors that cannot count bits in vectors: there it is half a byte, and
a table gives the bits in which it differs from two others.
"""

from typing import Any

import numpy as np

from .compiling import inlined, kernel, processor_has
from .simd import count_each, first_equal, load, look_up, lower, lowest, saturated_sum, store

_LOOK_UP = processor_has("avx2") and not processor_has("avx512bitalg")
_DIGITS = 64 if _LOOK_UP else 32
_WIDTH = 64  # descriptors
_ROWS = 8  # of the query, which use a block of planes while it is in the cache
_FAR = 255  # distances stop here
_BITS = np.array([n.bit_count() for n in range(16)], np.uint8)[np.arange(16)[:, None] ^ range(16)]
_TABLES = _BITS + 16 * _BITS[:, None]  # [b, a, x]: the bits from a to x and from b to x


@kernel
def nearest_binary(
    query: np.ndarray, other: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Per query row its nearest row, that distance and the next; per other row its nearest.

    Both are (N, 4) uint64. The earliest of equals wins. Where the nearest is further
    than `limit` only that distance is given, and a row is nearest back only if it is so forth.
    """
    size, digits, planes = len(query), _digits(query, _ROWS), _planes(other)
    if _LOOK_UP:  # each digit is joined by that of the next row, to name their table
        below = digits[_DIGITS:]
        for n in range(len(below)):
            digits[n] |= below[n] << 4
    width = len(planes) // _DIGITS
    floor, gaps = np.zeros(width, np.uint8), np.empty(_ROWS * width, np.uint8)
    floor[len(other) :] = _FAR
    records = np.full(width, _FAR, np.uint8)  # the least distance of each other row so far
    forth, best, second = np.zeros((3, size), np.int32)
    back = np.full(len(other), -1, np.int32)
    for i in range(size):
        if i % _ROWS == 0:
            _fill(gaps, digits[i * _DIGITS :], planes, floor)
        row = i % _ROWS * width
        least = load(gaps, row, _WIDTH)
        for at in range(_WIDTH, width, _WIDTH):
            least = lower(least, load(gaps, row + at, _WIDTH))
        best[i] = gap = lowest(least)
        if gap > limit:
            continue
        j = 0
        for at in range(width - _WIDTH, -1, -_WIDTH):
            lane = first_equal(load(gaps, row + at, _WIDTH), gap)
            j = at + lane if lane < _WIDTH else j
        forth[i] = j
        if gap < records[j]:
            back[j], records[j] = i, gap
        gaps[row + j] = _FAR
        least = load(gaps, row, _WIDTH)
        for at in range(0, width, _WIDTH):
            some = load(gaps, row + at, _WIDTH)
            least = lower(least, some)
            store(records, at, lower(some, load(records, at, _WIDTH)))
        second[i] = lowest(least)
    for j in range(len(other)):
        if back[j] >= 0 and records[j] < best[back[j]]:
            back[j] = -1
    return forth, best, second, back


@inlined
def _digits(descriptors: np.ndarray, multiple: int) -> np.ndarray:
    """Their digits end to end, and zeros for as many more as fill up a multiple."""
    octets = descriptors.reshape(-1).view(np.uint8)
    digits = np.zeros(max(-(-len(descriptors) // multiple), 1) * multiple * _DIGITS, np.uint8)
    for n in range(len(octets)):
        if _LOOK_UP:
            digits[2 * n], digits[2 * n + 1] = octets[n] & 15, octets[n] >> 4
        else:
            digits[n] = octets[n]
    return digits


@inlined
def _planes(descriptors: np.ndarray) -> np.ndarray:
    """Per block of _WIDTH descriptors: all their first digits, all their second, and so on."""
    planes, half = _digits(descriptors, _WIDTH), _WIDTH * _DIGITS // 2
    dealt = np.empty(2 * half, np.uint8)
    for start in range(0, len(planes), 2 * half):
        block = planes[start:]
        for _ in range(3):  # six perfect shuffles, which vectorise, transpose 64 rows
            for n in range(half):
                dealt[2 * n], dealt[2 * n + 1] = block[n], block[half + n]
            for n in range(half):
                block[2 * n], block[2 * n + 1] = dealt[n], dealt[half + n]
    return planes


@inlined
def _fill(gaps: np.ndarray, digits: np.ndarray, planes: np.ndarray, floor: np.ndarray) -> None:
    """The distances of the first _ROWS descriptors in `digits`, each added to `floor`."""
    width = len(floor)
    for at in range(0, width, _WIDTH):
        least = load(floor, at, _WIDTH)
        for row in range(0, _ROWS, 2):
            a, b = _two_rows(digits[row * _DIGITS :], planes[at * _DIGITS :])
            store(gaps, row * width + at, saturated_sum(a, least))
            store(gaps, (row + 1) * width + at, saturated_sum(b, least))


def _counted(digits: np.ndarray, planes: np.ndarray) -> tuple[Any, Any]:
    a = b = load(planes, 0, _WIDTH) & 0
    for digit in range(_DIGITS):
        plane = load(planes, digit * _WIDTH, _WIDTH)
        a = saturated_sum(a, count_each(plane ^ digits[digit]))
        b = saturated_sum(b, count_each(plane ^ digits[_DIGITS + digit]))
    return a, b


def _looked_up(digits: np.ndarray, planes: np.ndarray) -> tuple[Any, Any]:
    """Half a byte holds the sum of three digits, and a byte that of all but one."""
    both = b = load(planes, 0, _WIDTH) & 0
    for n in range(1, _DIGITS, 3):
        three = _halves(digits, planes, n) + _halves(digits, planes, n + 1)
        three = three + _halves(digits, planes, n + 2)
        both, b = both + three, b + (three >> 4)
    one = _halves(digits, planes, 0)
    return saturated_sum(both - (b << 4), one & 15), saturated_sum(b, one >> 4)


@inlined
def _halves(digits: np.ndarray, planes: np.ndarray, digit: int) -> Any:
    return look_up(load(_TABLES, 16 * digits[digit], 16), load(planes, digit * _WIDTH, _WIDTH))


# The distances from the first two descriptors in `digits` to the first block of `planes`.
_two_rows = inlined(_looked_up if _LOOK_UP else _counted)
