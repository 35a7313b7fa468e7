"""The corners and descriptors of a map's keyframes. Only verification needs them all."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ..errors import BovwError
from ..features.features import Features
from ..retrieval.retriever import INDEXED, WordIndex

AT_HAND = 64  # keyframes; a frame looks at ten or so, and the next at mostly the same


class UnreadableError(BovwError):
    """The map's file no longer gives back what was written to it."""


class Shelf:
    """It holds what the inverted file does not, until the map's file has it."""

    def __init__(self, words: WordIndex) -> None:
        self.read: Callable[[int, int], Features]  # from the file, by a keyframe's id and age there
        self.features = lru_cache(AT_HAND)(self._fetch)
        self._words = words
        self._places: dict[int, Features | int] = {}  # by id: what is held, or the age in the file

    def add(self, keyframe_id: int, place: Features | int) -> None:
        self._places[keyframe_id] = place if isinstance(place, int) else place.without_best(INDEXED)

    def remove(self, keyframe_id: int) -> None:
        del self._places[keyframe_id]

    def release(self, keyframe_id: int, age: int) -> None:
        """Once the file has it. Another thread may be getting its features meanwhile."""
        self._places[keyframe_id] = age

    def _fetch(self, keyframe_id: int) -> Features:
        place, indexed = self._places[keyframe_id], self._words.descriptors(keyframe_id)
        if isinstance(place, Features):
            return place.with_best(indexed)
        features = self.read(keyframe_id, place)
        if not np.array_equal(features.best(INDEXED), indexed):
            raise UnreadableError("The map file has been overwritten with another map.")
        return features
