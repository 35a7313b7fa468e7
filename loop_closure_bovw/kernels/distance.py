"""Distances between descriptors, for use inside kernels.

All of them are on the scale of 256 bits, where unrelated descriptors lie about 128 apart, so one
set of thresholds serves binary descriptors and SIFT.
"""

from typing import Any, SupportsIndex

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

MAX_DISTANCE = 256
SIFT_L2_PER_BIT = 4.0
SIFT_L1_PER_BIT = 30.0


@intrinsic
def count_bits(_context: Any, word: Any) -> Any:
    """The number of set bits of a uint64."""
    return types.int64(types.uint64), lambda _c, builder, _s, args: builder.ctpop(args[0])


def distance(a: np.ndarray, i: SupportsIndex, b: np.ndarray, j: SupportsIndex, l1: bool) -> int:
    """From row i of `a` to row j of `b`, 0 to MAX_DISTANCE. `l1` only concerns SIFT."""
    raise TypeError("distance() exists only inside kernels")


@overload(distance, strict=False)
def _distance(a: Any, i: Any, b: Any, j: Any, l1: Any) -> Any:
    def hamming(a: Any, i: Any, b: Any, j: Any, l1: Any) -> Any:
        m, n = np.uint64(i), np.uint64(j)
        low = count_bits(a[m, 0] ^ b[n, 0]) + count_bits(a[m, 1] ^ b[n, 1])
        return low + count_bits(a[m, 2] ^ b[n, 2]) + count_bits(a[m, 3] ^ b[n, 3])

    def sift(a: Any, i: Any, b: Any, j: Any, l1: Any) -> Any:
        total = np.int32(0)
        for k in range(a.shape[1]):
            step = np.int32(a[np.uint64(i), k]) - np.int32(b[np.uint64(j), k])
            total = np.int32(total + (abs(step) if l1 else step * step))
        bits = total / SIFT_L1_PER_BIT if l1 else np.sqrt(total) / SIFT_L2_PER_BIT
        return min(int(bits), MAX_DISTANCE)

    return hamming if a.dtype == types.uint64 else sift
