"""The keyframes in memory, within the memory limit."""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..features.features import Features
from ..retrieval.colour_index import ColourIndex
from ..retrieval.inverted_file import POSTINGS_PER_SPLIT, WORD_SIZE, InvertedFile
from ..retrieval.vocabulary import BRANCHES, Vocabulary
from .keyframe import IDS_PER_SESSION, Keyframe
from .redundancy import Redundancy

MAX_NEIGHBOURS = 8
MIN_KEYFRAMES = 8
VISIT_KEYFRAMES = 12
# From benchmarks/scale.py; a posting includes its share of lists and tree, a corner its range.
_BYTES_PER_BINARY, _BYTES_PER_SIFT, _BYTES_PER_CORNER, _BYTES_PER_KEYFRAME = 44, 155, 14, 2500


@dataclass(frozen=True, slots=True)
class Change:
    """What storing a keyframe did to the map: all that a map file has to write down."""

    keyframe: Keyframe
    descriptors: np.ndarray
    words: np.ndarray
    forgotten: int | None
    links: dict[int, dict[int, float]]  # the new neighbours of each keyframe that changed


def keyframe_bytes(config: Config, stride: int) -> int:
    """Memory for one keyframe of `stride` descriptors, everything counted."""
    posting = _BYTES_PER_SIFT if config.features == "sift" else _BYTES_PER_BINARY
    return stride * posting + config.max_features * _BYTES_PER_CORNER + _BYTES_PER_KEYFRAME


class Map:
    """Keyframes, the links between them, and their inverted file."""

    def __init__(
        self, config: Config, stride: int, splits: tuple[np.ndarray, np.ndarray] | None = None
    ) -> None:
        """`stride` is the most descriptors of a keyframe; `splits` start the vocabulary."""
        limit = config.memory_limit_megabytes
        self.capacity = max(int(limit * 1e6 / keyframe_bytes(config, stride)), MIN_KEYFRAMES)
        self.capacity = min(self.capacity, 2**30 // stride)  # postings are numbered in 32 bits
        self.keyframes: dict[int, Keyframe] = {}  # by id, oldest first
        self.forgotten_count = 0
        self.colours = ColourIndex()
        self._stride = stride
        self._order: list[int] = []  # their ids, ascending
        room = max(self.capacity * stride // POSTINGS_PER_SPLIT, len(splits[0]) if splits else 0)
        word_size = None if config.freeze_vocabulary else WORD_SIZE
        try:
            self.vocabulary = Vocabulary(
                room, config.features != "sift", config.sift_distance == "l1"
            )
            self.index = InvertedFile(
                self.vocabulary, self.capacity, stride, config.scoring, word_size
            )
        except MemoryError:
            raise BovwError(
                f"memory_limit_megabytes {limit} is more than this computer has"
            ) from None
        if splits:
            self.vocabulary.extend(*splits)
        self.ids = np.zeros(self.capacity, np.int64)  # by slot
        self._redundancy = Redundancy()

    def __len__(self) -> int:
        return len(self.keyframes)

    def features(self, keyframe: Keyframe) -> Features:
        """A keyframe's corners with their descriptors."""
        return keyframe.corners.described(self.index.descriptors(keyframe.slot))

    def store(self, keyframe: Keyframe, words: np.ndarray) -> Change:
        """Add a new keyframe, linked both ways to its `neighbours`, and grow the vocabulary."""
        descriptors, links = keyframe.corners.descriptors, keyframe.neighbours
        keyframe.neighbours = {}
        touched = {keyframe.id}
        # Linked before anything is forgotten, so that it inherits the links of a lost neighbour.
        self.keyframes[keyframe.id] = keyframe
        for other, overlap in links.items():
            if other in self.keyframes:
                touched |= self._link(keyframe, self.keyframes[other], overlap)
        lost = None
        if len(self) > self.capacity:
            self._rank(touched - {keyframe.id})
            lost = self.keyframes[self._redundancy.pop()]
            touched = (touched | self._forget(lost)) - {lost.id}
        self._index(keyframe, lost.slot if lost else len(self) - 1, words)
        self.index.split_full(words)
        self._rank(touched)
        changed = {n: dict(self.keyframes[n].neighbours) for n in touched}
        return Change(keyframe, descriptors, words, lost.id if lost else None, changed)

    def restore(self, stored: Iterable[tuple[Keyframe, np.ndarray]]) -> None:
        """Fill an empty map with keyframes and the words they once had, oldest first.

        Raises ValueError for what no map can have held, since kernels check no bounds.
        """
        nodes = 1 + self.vocabulary.split_count * BRANCHES
        for keyframe, words in stored:
            if words.max() >= nodes or len(words) > self._stride or len(self) == self.capacity:
                raise ValueError(f"keyframe {keyframe.id} does not fit the vocabulary")
            self.keyframes[keyframe.id] = keyframe
            words = self.vocabulary.words(keyframe.corners.descriptors, words)
            self._index(keyframe, len(self) - 1, words)
        for number, keyframe in self.keyframes.items():
            for other in keyframe.neighbours:
                if other == number or number not in self.keyframes.get(other, keyframe).neighbours:
                    raise ValueError(f"the links of keyframe {number} are unsound")
        self._rank(set(self.keyframes))

    def around(self, start: int, hops: int) -> list[tuple[int, int]]:
        """The ids within so many links of a keyframe, nearest first, each with its distance."""
        keyframes = self.keyframes
        found = [(start, 0)] if start in keyframes else []
        seen = {start}
        for number, hop in found:  # which grows meanwhile
            if hop < hops:
                for other in keyframes[number].neighbours:
                    if other not in seen:
                        seen.add(other)
                        found.append((other, hop + 1))
        return found

    def same_visit(self, a: int, b: int) -> bool:
        """Were these two keyframes stored within a few of each other?"""
        apart = bisect.bisect(self._order, a) - bisect.bisect(self._order, b)
        return abs(apart) <= VISIT_KEYFRAMES and a // IDS_PER_SESSION == b // IDS_PER_SESSION

    def since(self, keyframe: Keyframe) -> list[Keyframe]:
        """Up to three keyframes from the way between this one and now."""
        first = bisect.bisect(self._order, keyframe.id)
        between = len(self._order) - first
        picks = {first + between * quarter // 4 for quarter in (1, 2, 3) if between}
        return [self.keyframes[self._order[pick]] for pick in sorted(picks)]

    def _index(self, keyframe: Keyframe, slot: int, words: np.ndarray) -> None:
        descriptors = keyframe.corners.descriptors
        self.index.add(slot, descriptors, words)
        if keyframe.colour is not None:
            self.colours.add(keyframe.id, keyframe.colour)
        self._order.append(keyframe.id)
        self.ids[slot], keyframe.slot = keyframe.id, slot
        keyframe.corners = keyframe.corners.described(self.vocabulary.centres[:0])

    def _link(self, a: Keyframe, b: Keyframe, overlap: float) -> set[int]:
        """Returns the ids whose links changed. A keyframe with too many drops its weakest."""
        a.neighbours[b.id] = b.neighbours[a.id] = max(overlap, a.neighbours.get(b.id, 0))
        touched = {a.id, b.id}
        for end in (a, b):
            if len(end.neighbours) > MAX_NEIGHBOURS:
                _, weakest = min((shared, number) for number, shared in end.neighbours.items())
                del end.neighbours[weakest], self.keyframes[weakest].neighbours[end.id]
                touched.add(weakest)
        return touched

    def _forget(self, lost: Keyframe) -> set[int]:
        """Its nearest neighbour takes over its links, weakened, so gaps do not keep widening."""
        self.index.remove(lost.slot)
        if lost.colour is not None:
            self.colours.remove(lost.id, lost.colour)
        del self.keyframes[lost.id], self._order[bisect.bisect_left(self._order, lost.id)]
        self.forgotten_count += 1
        links = sorted(((shared, n) for n, shared in lost.neighbours.items()), reverse=True)
        touched = set(lost.neighbours)
        for number in touched:
            del self.keyframes[number].neighbours[lost.id]
        for shared, number in links[1:]:
            heir = self.keyframes[links[0][1]]
            touched |= self._link(heir, self.keyframes[number], shared * links[0][0])
        return touched

    def _rank(self, numbers: set[int]) -> None:
        for number in numbers:
            self._redundancy.rank(self.keyframes[number])
