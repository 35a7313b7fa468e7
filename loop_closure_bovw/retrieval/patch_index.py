"""The retriever that goes by the network's patches, as words of a vocabulary of their own."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from ..maps.keyframe import Keyframe
from ..network.patches import MAX_PATCHES, Patches
from .inverted_file import InvertedFile
from .retriever import Scores, WordIndex
from .vocabulary import Vocabulary

# A patch lies about 80 bits from itself in other light, so words are large and votes reach far.
WORD_SIZE = 512
POSTINGS_PER_SPLIT = 1280
VOTE_SIGMA = 36.0


class PatchIndex:
    """The only home of the patches' descriptors. It costs nothing until a keyframe has some.

    Its vocabulary is not saved: it grows again as a map's keyframes are read.
    """

    def __init__(self, slots: int) -> None:
        self._slots = slots

    def add(self, keyframe: Keyframe) -> None:
        if keyframe.patches:
            self._words.add(keyframe)
            self._words.grow()

    def remove(self, keyframe: Keyframe) -> None:
        if keyframe.patches:
            self._words.remove(keyframe)

    def search(self, query: Keyframe, barred: Collection[int] = ()) -> Scores:
        if not query.patches:
            return Scores(np.empty(0, np.int64), np.empty(0))
        return self._words.search(query, barred)

    def of(self, keyframe: Keyframe) -> Patches | None:
        """The patches of a keyframe in the map, with their descriptors."""
        if not keyframe.patches:
            return None
        return keyframe.patches.described(self._words.descriptors(keyframe.id))

    @cached_property
    def _words(self) -> WordIndex:
        tree = Vocabulary(self._slots * MAX_PATCHES // POSTINGS_PER_SPLIT, binary=True)
        index = InvertedFile(tree, self._slots, MAX_PATCHES, "weighted", WORD_SIZE, VOTE_SIGMA)
        return _PatchWords(index, self._slots)


class _PatchWords(WordIndex):
    def chosen(self, keyframe: Keyframe, to_store: bool) -> np.ndarray:
        assert keyframe.patches
        return keyframe.patches.descriptors
