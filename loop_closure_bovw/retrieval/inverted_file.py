"""The inverted file: which keyframes hold each word."""

from collections.abc import Mapping

import numpy as np

from ..errors import BovwError
from .postings import COUNT, KEYFRAMES, Postings
from .scoring import SIGMA, ExactScores, vote_weights, weighted_votes
from .vocabulary import Vocabulary

WORD_SIZE = 224  # postings at which a word splits
STOP_WORD_SIZE = 2048  # postings past which a word that could not split is not read
MAX_SPLITS_PER_KEYFRAME = 14
POSTINGS_PER_SPLIT = 560  # the tree is given room for one split per this many postings


class InvertedFile:
    """Holds the descriptors of up to `slots` keyframes, each once, and grows the vocabulary.

    When a word splits, its postings move down with it, so old keyframes never go stale.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        slots: int,
        stride: int,
        scoring: str = "weighted",
        word_size: int | None = WORD_SIZE,
        vote_sigma: float = SIGMA,
    ) -> None:
        """`stride` is the most descriptors of a keyframe. Without `word_size`, no word splits."""
        self.vocabulary = vocabulary
        self.keyframe_count = 0
        self._stride, self._scoring, self._word_size = stride, scoring, word_size
        self._hopeless = STOP_WORD_SIZE + stride
        self._weights = vote_weights(vote_sigma)
        self._sizes = np.zeros(slots, np.int64)
        self._totals = np.zeros(slots)
        self._postings = Postings(len(vocabulary.centres), slots, stride, vocabulary.centres)
        self._exact = None if scoring == "weighted" else ExactScores(slots)

    def descriptors(self, slot: int) -> np.ndarray:
        """A copy of the descriptors in a slot."""
        cells = self._postings.cell_of[slot * self._stride :][: self._sizes[slot]]
        return self._postings.descriptors.take(cells, axis=0)

    def add(self, by_slot: Mapping[int, np.ndarray]) -> np.ndarray:
        """Put at most `stride` descriptors into each of these empty slots. Returns their words."""
        slots, sizes = np.array(list(by_slot)), np.array(list(map(len, by_slot.values())))
        descriptors = np.concatenate(list(by_slot.values()))
        words = self.vocabulary.words(descriptors)
        owners = (slots * self._stride - sizes.cumsum() + sizes).repeat(sizes) + np.arange(
            len(words)
        )
        self._account(words, -1)
        self._postings.add(words, owners.astype(np.uint32), descriptors)
        self._account(words, +1)
        self._sizes[slots] = sizes
        self.keyframe_count += len(slots)
        return words

    def remove(self, slot: int) -> None:
        """Empty a slot."""
        words = np.unique(self.vocabulary.words(self.descriptors(slot)))
        self._account(words, -1)
        if self._postings.remove(words, slot) != self._sizes[slot]:
            raise BovwError("the map is damaged: a keyframe is not under the words it should be")
        self._account(words, +1)
        self._sizes[slot] = 0
        self.keyframe_count -= 1

    def split_full(self, words: np.ndarray) -> None:
        """Split the fullest of these words. Any others wait for the next keyframe to hold them."""
        if self._word_size is None:
            return
        counts = self._postings.table[:, COUNT]
        held = counts[words]
        # A word far past the size has failed to split before: its descriptors are all alike.
        full = set(words[(held >= self._word_size) & (held <= self._hopeless)].tolist())
        for word in sorted(full, key=lambda w: (-int(counts[w]), w))[:MAX_SPLITS_PER_KEYFRAME]:
            if not self.vocabulary.full:
                self._split(np.array([word], np.uint32))

    def query(self, descriptors: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slots that resemble a query, in no order, and their similarities; higher is nearer.

        Under `cosine` and `l2` scoring the similarity is 1 - distance and 1 / (1 + distance).
        """
        if self.keyframe_count == 0 or len(words) == 0:
            return np.empty(0, np.int64), np.empty(0)
        if self._exact:
            distinct, counts = np.unique(words, return_counts=True)
            held = *self._holders(distinct), self._sizes, self.keyframe_count
            slots, cosine, l2 = self._exact.distances(counts / len(words), *held)
            return slots, 1 - cosine if self._scoring == "cosine" else 1 / (1 + l2)
        # N + 1 counts the query, so that a map of one keyframe can be searched.
        most = np.log(self.keyframe_count + 1)
        idf = 1 - np.log(np.maximum(self._postings.table.take(words, 0)[:, KEYFRAMES], 1.0)) / most
        lists = self._postings.blocks(words, STOP_WORD_SIZE)
        cells = self._postings.descriptors, self._postings.owners, self._stride
        scale = self.vocabulary.l1, self._weights
        slots = weighted_votes(descriptors, idf, *lists, *cells, *scale, self._totals)
        scores = self._totals[slots] / np.sqrt(self._sizes[slots] * len(words))
        self._totals[slots] = 0
        return slots, scores

    def _split(self, word: np.ndarray) -> None:
        postings = self._postings
        cells, _ = postings.read(word)
        descriptors = postings.descriptors.take(cells, axis=0)
        if self.vocabulary.split(int(word[0]), descriptors):
            children = self.vocabulary.words(descriptors, word.repeat(len(cells)))
            self._account(word, -1)
            postings.clear(word)
            postings.add(children, postings.owners[cells], descriptors)
            self._account(children, +1)

    def _holders(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells, lengths = self._postings.read(words)
        return self._postings.owners[cells].astype(np.int64) // self._stride, lengths

    def _account(self, words: np.ndarray, sign: int) -> None:
        if self._exact:
            self._exact.enter(*self._holders(np.unique(words)), sign)
