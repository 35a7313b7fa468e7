"""Keyframes of similar colour, found by hashing instead of by a scan."""

from collections import Counter
from collections.abc import Collection
from itertools import islice

import numpy as np

from ..features.colour import colour_distance
from ..maps.keyframe import Keyframe
from .retriever import SHORTLIST, Scores

TABLES = 8
BUCKET = 12  # newest keyframes read from a bucket
_SALTS = np.random.default_rng(0).integers(1, 2**63, (2 * TABLES, 1), np.uint64) | np.uint64(1)


class ColourIndex:
    """Weighted MinHash: two signatures draw the same bin about as often as they intersect."""

    def __init__(self) -> None:
        self._buckets: dict[int, dict[int, np.ndarray | None]] = {}  # key to id to signature

    def add(self, keyframe: Keyframe) -> None:
        for key in _keys(keyframe.colour):
            self._buckets.setdefault(key, {})[keyframe.id] = keyframe.colour

    def remove(self, keyframe: Keyframe) -> None:
        for key in _keys(keyframe.colour):
            del self._buckets[key][keyframe.id]
            if not self._buckets[key]:
                del self._buckets[key]

    def search(self, query: Keyframe, barred: Collection[int] = ()) -> Scores:
        """The intersections with those that share most buckets with the query, in that order."""
        buckets = (self._buckets.get(key, {}).items() for key in _keys(query.colour))
        hits = [hit for held in buckets for hit in [*islice(reversed(held), BUCKET)][::-1]]
        ranked, signatures = Counter(n for n, _ in hits if n not in barred), dict(hits)
        ids = [number for number, _ in ranked.most_common(SHORTLIST)]
        values = [1 - colour_distance(query.colour, signatures[number]) for number in ids]
        return Scores(np.array(ids, np.int64), np.array(values))


def _keys(signature: np.ndarray | None) -> list[int]:
    """A key per table, from two draws of a bin. A grey image has none."""
    if signature is None:
        return []
    mixed = (signature[:, 0] + np.uint64(1)) * _SALTS
    mixed = (mixed ^ mixed >> np.uint64(32)) * _SALTS[::-1]
    races = -np.log(((mixed >> np.uint64(40)) + 0.5) / 2**24) / signature[:, 1]
    drawn = signature[races.argmin(axis=1), 0].reshape(TABLES, 2).tolist()
    return [table << 64 | first << 32 | second for table, (first, second) in enumerate(drawn)]
