"""The vocabulary tree."""

import numpy as np

from ..kernels.compiling import kernel, prefetch
from .kmeans import cluster_centres, nearest_centre

BRANCHES = 16
_AHEAD = 6  # rows whose centres are being loaded while one is compared


def descriptor_type(binary: bool) -> tuple[int, type]:
    """The width and element type of a row of descriptors."""
    return (4, np.uint64) if binary else (128, np.uint8)


class Vocabulary:
    """A k-means tree that starts as one word. A word is a leaf, named by its node number.

    Split number s gave a word the children 1 + s * BRANCHES onwards, so the tree is wholly
    described by the word and the centres of each split, in order.
    """

    def __init__(self, max_splits: int, binary: bool, l1: bool = False) -> None:
        nodes = 1 + max_splits * BRANCHES
        width, kind = descriptor_type(binary)
        self.l1 = l1
        self.split_count = 0
        # np.zeros only reserves addresses: memory is taken as the tree grows into it.
        self.centres: np.ndarray = np.zeros((nodes, width), kind)
        self.first_child = np.zeros(nodes, np.uint32)  # 0 for a word
        self.split_words = np.zeros(max_splits, np.uint32)

    @property
    def word_count(self) -> int:
        return 1 + self.split_count * (BRANCHES - 1)

    @property
    def full(self) -> bool:
        return self.split_count == len(self.split_words)

    def words(self, descriptors: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """(D,) uint32: the word of each descriptor. `start` may give a node above each."""
        nodes = np.zeros(len(descriptors), np.uint32) if start is None else start.copy()
        _descend(descriptors, nodes, self.centres, self.first_child, self.l1)
        return nodes

    def split(self, word: int, descriptors: np.ndarray) -> bool:
        """Give a word children that divide its descriptors. False if those are all alike."""
        centres = cluster_centres(descriptors, BRANCHES, word, self.l1)
        if (centres == centres[0]).all():
            return False
        self.extend(np.array([word]), centres)
        return True

    def extend(self, words: np.ndarray, centres: np.ndarray) -> None:
        """Add splits: their (S,) words and (S * BRANCHES, width) centres."""
        done, first = self.split_count, 1 + self.split_count * BRANCHES
        self.split_words[done : done + len(words)] = words
        self.centres[first : first + len(centres)] = centres
        self.first_child[words] = np.arange(first, first + len(centres), BRANCHES)
        self.split_count += len(words)

    def splits(self, since: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The splits from number `since` on, as `extend` takes them."""
        centres = self.centres[1 + since * BRANCHES : 1 + self.split_count * BRANCHES]
        return self.split_words[since : self.split_count], centres


@kernel
def _descend(
    descriptors: np.ndarray,
    nodes: np.ndarray,
    centres: np.ndarray,
    first_child: np.ndarray,
    l1: bool,
) -> None:
    """All rows go down a level at a time, so that their reads from memory overlap."""
    rows, firsts = np.arange(len(nodes)), np.empty(len(nodes), np.int64)
    busy = len(rows)
    while busy:
        going, busy = busy, 0
        for row in rows[:going]:
            rows[busy], firsts[busy] = row, first_child[nodes[row]]
            busy += firsts[busy] != 0
        for n in range(busy):
            for child in range(0, BRANCHES + 1, 2):
                prefetch(centres, firsts[min(n + _AHEAD, busy - 1)] + child)
            row, first = rows[n], firsts[n]
            nodes[row] = first + nearest_centre(descriptors, row, centres, first, BRANCHES, l1)
