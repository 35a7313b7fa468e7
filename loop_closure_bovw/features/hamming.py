"""The nearest neighbours between two sets of binary descriptors, by brute force.

Descriptors are cut into digits, and one digit of 64 descriptors is compared at a time. A digit is
a byte, unless the processor has AVX2 but cannot count bits in vectors: there it is half a byte,
whose differing bits are looked up.
"""

from typing import Any

import numpy as np

from ..compiled import inlined, kernel, processor_has
from ..lanes import (
    add,
    differing_bits,
    first_equal,
    load,
    look_up,
    lower,
    lowest,
    saturated_sum,
    store,
)

_LOOK_UP = processor_has("avx2") and not processor_has("avx512bitalg")
_DIGITS = 64 if _LOOK_UP else 32
_WIDTH = 64  # descriptors
_FAR = 255  # distances stop here
_APART = np.array([[(a ^ b).bit_count() for b in range(16)] for a in range(16)], np.uint8)


@kernel
def nearest_binary(
    query: np.ndarray, other: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Per query row its nearest row, that distance and the next; per other row its nearest.

    Both are (N, 4) uint64. The earliest of equals wins. Where the nearest is further
    than `limit` only that distance is given, and a row is nearest back only if it is so forth.
    """
    size, digits, planes = len(query), _digits(query, 4), _planes(other)
    if _LOOK_UP:
        digits <<= np.uint8(4)  # where their tables start
    width = len(planes) // _DIGITS
    floor, gaps = np.zeros(width, np.uint8), np.empty(4 * width, np.uint8)
    floor[len(other) :] = _FAR
    records = np.full(width, _FAR, np.uint8)  # the least distance of each other row so far
    forth, best, second = np.zeros((3, size), np.int32)
    back = np.full(len(other), -1, np.int32)
    for i in range(size):
        if i % 4 == 0:
            _four_rows(digits, i, planes, floor, gaps)
        row = i % 4 * width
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
def _four_rows(
    digits: np.ndarray, first: int, planes: np.ndarray, floor: np.ndarray, gaps: np.ndarray
) -> None:
    """The distances of four query rows, which share each read of a plane."""
    width, own = len(floor), digits[first * _DIGITS :]
    for at in range(0, width, _WIDTH):
        for row in range(4):
            store(gaps, row * width + at, load(floor, at, _WIDTH))
        for half in (0, _DIGITS // 2):  # the sum of all digits might not fit a byte
            a = b = c = d = lower(load(floor, at, _WIDTH), 0)
            for step in range(_DIGITS // 2):
                digit = half + step
                plane = load(planes, at * _DIGITS + digit * _WIDTH, _WIDTH)
                a = add(a, _apart(plane, own[np.uint64(digit)]))
                b = add(b, _apart(plane, own[np.uint64(digit + _DIGITS)]))
                c = add(c, _apart(plane, own[np.uint64(digit + 2 * _DIGITS)]))
                d = add(d, _apart(plane, own[np.uint64(digit + 3 * _DIGITS)]))
            for row, part in enumerate((a, b, c, d)):
                place = row * width + at
                store(gaps, place, saturated_sum(part, load(gaps, place, _WIDTH)))


@inlined
def _looked_up(plane: Any, table: int) -> Any:
    return look_up(load(_APART, table, 16), plane)


_apart = _looked_up if _LOOK_UP else differing_bits
