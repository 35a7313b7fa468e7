"""Keyframes of similar colour, found by hashing instead of by a scan."""

from collections import Counter

import numpy as np

TABLES = 8
BUCKET = 12  # newest keyframes read from a bucket
_SALTS = np.random.default_rng(0).integers(1, 2**63, (2 * TABLES, 1), dtype=np.uint64) | np.uint64(
    1
)


class ColourIndex:
    """Weighted MinHash: two signatures draw the same bin about as often as they intersect."""

    def __init__(self) -> None:
        self._buckets: dict[int, list[int]] = {}

    def add(self, keyframe_id: int, signature: np.ndarray) -> None:
        for key in _keys(signature):
            self._buckets.setdefault(key, []).append(keyframe_id)

    def remove(self, keyframe_id: int, signature: np.ndarray) -> None:
        for key in _keys(signature):
            self._buckets[key].remove(keyframe_id)
            if not self._buckets[key]:
                del self._buckets[key]

    def alike(self, signature: np.ndarray) -> list[int]:
        """Ids, those that share most buckets with the signature first."""
        hits = Counter(n for key in _keys(signature) for n in self._buckets.get(key, [])[-BUCKET:])
        return [number for number, _ in hits.most_common()]


def _keys(signature: np.ndarray) -> list[int]:
    """A key per table, from two draws of a bin."""
    mixed = (signature[:, 0] + np.uint64(1)) * _SALTS
    mixed = (mixed ^ mixed >> np.uint64(32)) * _SALTS[::-1]
    races = -np.log(((mixed >> np.uint64(40)) + 0.5) / 2**24) / signature[:, 1]
    drawn = signature[races.argmin(axis=1), 0].reshape(TABLES, 2).tolist()
    return [table << 64 | first << 32 | second for table, (first, second) in enumerate(drawn)]
