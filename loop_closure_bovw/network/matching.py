"""Matching the patches of two views."""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.compiling import kernel
from ..kernels.hamming import nearest_binary
from .patches import BITS, Patches

# Patches around a match whose shifts are compared with its own. With 1, a place at night stands
# out from the others in about 70% of views; with 3 to 6, in over 90%.
REACH = 4


class Matches(NamedTuple):
    """Patches that are each other's nearest."""

    pairs: np.ndarray  # (M, 2) their numbers, in the query and in the keyframe
    distances: np.ndarray  # (M,) bits
    # (M,) the other matches within REACH that are shifted alike, per patch of the query
    agreement: np.ndarray

    @property
    def support(self) -> float:
        """About 0.6 for the likest of a hundred other places, and 1 to 5 for the same at night."""
        return float(self.agreement.sum())


def match_patches(query: Patches, other: Patches) -> Matches:
    """Both must have a patch at least."""
    grids = query.cells, query.grid[0], other.cells, other.grid[0]
    return Matches(*_mutual(query.descriptors, other.descriptors, *grids))


def appearance_change(a: Patches, b: Patches) -> float:
    """The cosine distance of the mean tokens: under 0.06 in like light, and 0.08 to 0.25 if not."""
    u, v = a.appearance.astype(np.int64), b.appearance.astype(np.int64)
    return float(1 - u @ v / max(math.sqrt((u @ u) * (v @ v)), 1))


@kernel
def _mutual(
    query: np.ndarray,
    other: np.ndarray,
    cells: np.ndarray,
    columns: int,
    other_cells: np.ndarray,
    other_columns: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    forth, gaps, _, back = nearest_binary(query, other, BITS - 2)
    pairs, count = np.empty((len(query), 2), np.int32), 0
    x, y = np.empty(len(query), np.int16), np.empty(len(query), np.int16)
    u, v = np.empty(len(query), np.int16), np.empty(len(query), np.int16)
    for i in range(len(query)):
        if back[forth[i]] == i:
            here, there = np.int64(cells[i]), np.int64(other_cells[forth[i]])
            x[count], y[count] = here % columns, here // columns
            u[count], v[count] = there % other_columns - x[count], there // other_columns - y[count]
            pairs[count, 0], pairs[count, 1], gaps[count] = i, forth[i], gaps[i]
            count += 1
    agreement = np.empty(count)
    for i in range(count):
        alike = -1  # without itself
        for j in range(count):
            near = max(abs(x[i] - x[j]), abs(y[i] - y[j])) <= REACH
            alike += near & (max(abs(u[i] - u[j]), abs(v[i] - v[j])) <= 1)
        agreement[i] = alike / len(cells)
    return pairs[:count], gaps[:count], agreement
