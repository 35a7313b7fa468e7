"""Scores of keyframes against a query, from the postings of the query's words.

The weight of word i in keyframe d is t_id = (n_id / n_d) * log(N / n_i).
"""

import numpy as np

from ..kernels.compiling import kernel, prefetch
from ..kernels.distance import distance
from .postings import BLOCK

SIGMA = 24.0  # bits; how fast a vote fades with descriptor distance
_AHEAD = 12  # blocks that are being loaded while one is read
_ROUNDING = 1e-8  # a squared norm below this is zero


def vote_weights(sigma: float) -> np.ndarray:
    """By distance in bits, as far as a vote weighs 3%."""
    return np.exp(-0.5 * (np.arange(round(sigma * 8 / 3)) / sigma) ** 2)


@kernel
def weighted_votes(
    query: np.ndarray,
    idf: np.ndarray,
    blocks: np.ndarray,
    counts: np.ndarray,
    descriptors: np.ndarray,
    owners: np.ndarray,
    stride: int,
    l1: bool,
    weights: np.ndarray,
    totals: np.ndarray,
) -> np.ndarray:
    """Add each query descriptor's votes to `totals`; returns the slots that got any.

    A descriptor votes once per keyframe, by its word's IDF and its distance, and less where it
    is near to many keyframes.
    """
    voted = np.empty(min(len(blocks) * BLOCK, len(totals)), np.uint32)
    longest = counts.max() + BLOCK
    near, slots = np.empty(longest, np.int64), np.empty(longest, np.uint32)
    votes = np.empty(longest)
    count = position = 0
    for row in range(len(query)):
        found = 0
        for left in range(counts[row], 0, -BLOCK):
            coming = np.int64(blocks[min(position + _AHEAD, len(blocks) - 1)]) * BLOCK
            for entry in range(0, BLOCK, 2):
                prefetch(descriptors, coming + entry)
            prefetch(owners, coming)
            first = np.int64(blocks[position]) * BLOCK
            position += 1
            gaps = (  # of a whole BLOCK, before anything is written: most blocks hold nothing near
                distance(query, row, descriptors, first, l1),
                distance(query, row, descriptors, first + 1, l1),
                distance(query, row, descriptors, first + 2, l1),
                distance(query, row, descriptors, first + 3, l1),
            )
            if min(gaps) < len(weights):
                for entry, gap in enumerate(gaps):
                    near[np.uint64(found)] = (first + entry) << 16 | gap
                    found += (gap < len(weights)) & (entry < left)
        held, total = 0, 0.0
        for at in range(found):
            slot = owners[np.uint64(near[at] >> 16)] // np.uint32(stride)
            vote = weights[near[at] & 0xFFFF]
            if held == 0 or slots[held - 1] != slot:
                slots[held], votes[held] = slot, 0.0
                held += 1
            total += max(vote - votes[held - 1], 0.0)
            votes[held - 1] = max(vote, votes[held - 1])
        weight = idf[row] / np.sqrt(total)
        for at in range(held):
            if totals[slots[at]] == 0:
                voted[count] = slots[at]
                count += 1
            totals[slots[at]] += weight * votes[at]
    return voted[:count]


def _occurrences(
    slots: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One entry per list and keyframe in it: the list's position, the slot, and n_id."""
    lists = np.repeat(np.arange(len(lengths)), lengths)
    starts = np.flatnonzero(np.diff(lists, prepend=-1) | np.diff(slots, prepend=-1))
    return lists[starts], slots[starts], np.diff(starts, append=len(slots))


class ExactScores:
    """Cosine and Euclidean distance of TF-IDF vectors, exact while N and n_i change.

    With A = sum(n_id^2), B = sum(n_id^2 log n_i) and C = sum(n_id^2 log^2 n_i), a keyframe's
    squared norm is (A log^2 N - 2 B log N + C) / n_d^2. A change to a word then touches only the
    keyframes that hold it: withdraw its terms before the change and enter them again after.
    """

    def __init__(self, slots: int) -> None:
        self._sums = np.zeros((slots, 3))

    def enter(self, holders: np.ndarray, lengths: np.ndarray, sign: int) -> None:
        """Add (+1) or withdraw (-1) the terms of distinct words.

        `holders` is the slot of each of their postings, and `lengths` divides that into lists.
        """
        lists, slots, counts = _occurrences(holders, lengths)
        logs = np.log(np.bincount(lists)[lists])
        np.add.at(self._sums, slots, sign * counts[:, None] ** 2 * logs[:, None] ** np.arange(3))

    def distances(
        self,
        frequencies: np.ndarray,
        holders: np.ndarray,
        lengths: np.ndarray,
        sizes: np.ndarray,
        keyframe_count: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slots that share a word with a query, with their cosine and Euclidean distances.

        `frequencies` are n_iq / n_q of the query's distinct words, whose lists are given. A word
        that no keyframe holds weighs nothing.
        """
        lists, holders, counts = _occurrences(holders, lengths)
        spread = np.bincount(lists, minlength=len(frequencies))
        idf = np.log(keyframe_count / np.where(spread, spread, keyframe_count))
        query = frequencies * idf
        slots, which = np.unique(holders, return_inverse=True)
        dots = np.bincount(which, (query * idf)[lists] * counts, len(slots)) / sizes[slots]
        log_n = np.log(keyframe_count)
        raw = self._sums[slots] @ (log_n**2, -2 * log_n, 1)
        norms, own = np.where(raw > _ROUNDING, raw, 0) / sizes[slots] ** 2.0, query @ query
        scale = np.sqrt(norms * own)
        cosine = 1 - np.divide(dots, scale, out=np.zeros(len(slots)), where=scale > 0)
        return slots, cosine.clip(0, 1), np.sqrt(np.maximum(norms + own - 2 * dots, 0))
