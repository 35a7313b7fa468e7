"""The keyframes in memory, within the memory limit."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..features.features import Features
from ..features.front_end import max_descriptors
from ..retrieval.colour_index import ColourIndex
from ..retrieval.inverted_file import POSTINGS_PER_SPLIT, WORD_SIZE, InvertedFile
from ..retrieval.patch_index import PatchIndex
from ..retrieval.retriever import INDEXED, Retriever, WordIndex
from ..retrieval.vocabulary import Vocabulary
from .covisibility import Covisibility, Links, Redundancy
from .keyframe import IDS_PER_SESSION, Frame, Keyframe
from .shelf import Shelf

MIN_KEYFRAMES = 8
VISIT_KEYFRAMES = 12
# From benchmarks/scale.py; a posting has a share of the lists and the tree, beside its descriptor.
_BYTES_PER_POSTING, _BYTES_PER_RANGE, _BYTES_PER_CORNER, _BYTES_PER_KEYFRAME = 14, 4, 10, 2500
_BYTES_OF_PATCHES, _BYTES_OF_PICTURE = 11_500, 5000


@dataclass(frozen=True, slots=True)
class Change:
    """What storing a keyframe did to the map: all that a map file has to write down."""

    forgotten: int | None
    relinked: set[int]


class Visit(NamedTuple):
    """When a keyframe was stored."""

    age: int  # counts all keyframes in the order in which the map got them
    session: int
    rank: int  # among those that the session still has

    def near(self, other: "Visit") -> bool:
        """Were the two stored on one pass, within a few keyframes of each other?"""
        return self.session == other.session and abs(self.rank - other.rank) <= VISIT_KEYFRAMES


def keyframe_bytes(config: Config) -> int:
    """Memory for one keyframe, everything counted."""
    indexed, descriptor = _indexed(config), 128 if config.features == "sift" else 32
    held = indexed * (descriptor + _BYTES_PER_POSTING) + config.max_features * _BYTES_PER_RANGE
    if not config.map_file:
        held += (max_descriptors(config) - indexed) * descriptor
        held += config.max_features * _BYTES_PER_CORNER
    extras = _BYTES_OF_PATCHES * bool(config.deep_model) + _BYTES_OF_PICTURE * config.store_pictures
    return held + _BYTES_PER_KEYFRAME + extras


def capacity(config: Config) -> int:
    """The keyframes that fit the memory limit."""
    fitting = max(int(config.memory_limit_megabytes * 1e6 / keyframe_bytes(config)), MIN_KEYFRAMES)
    return min(fitting, 2**30 // _indexed(config))  # postings are numbered in 32 bits


def _indexed(config: Config) -> int:
    return min(max_descriptors(config), INDEXED)


class Map:
    """Keyframes, the links between them, and the retrievers that find them."""

    def __init__(self, config: Config, splits: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        """`splits` start the vocabulary."""
        limit, stride = config.memory_limit_megabytes, _indexed(config)
        self.capacity = capacity(config)
        room = max(self.capacity * stride // POSTINGS_PER_SPLIT, len(splits[0]) if splits else 0)
        word_size = None if config.freeze_vocabulary else WORD_SIZE
        binary = config.features != "sift"
        try:
            self.vocabulary = Vocabulary(room, binary, config.sift_distance == "l1")
            index = InvertedFile(self.vocabulary, self.capacity, stride, config.scoring, word_size)
        except MemoryError:
            raise BovwError(f"memory_limit_megabytes {limit} exceeds the memory here") from None
        if splits:
            self.vocabulary.extend(*splits)
        self.keyframes: dict[int, Keyframe] = {}  # by id, oldest first
        self.links = Covisibility()
        self.words, self.colours = WordIndex(index, self.capacity), ColourIndex()
        self.patches, self.shelf = PatchIndex(self.capacity), Shelf(self.words)
        self.forgotten_count = self.next_age = 0
        self._retrievers: list[Retriever] = [self.words, self.colours, self.patches]
        self._most, self._redundancy = max_descriptors(config), Redundancy()
        self._ages: dict[int, int] = {}  # by id
        self._by_age: list[int] = []
        self._by_session: defaultdict[int, list[int]] = defaultdict(list)  # ascending ids

    def __len__(self) -> int:
        return len(self.keyframes)

    def features(self, keyframe_id: int) -> Features:
        """A keyframe's corners with their descriptors."""
        return self.shelf.features(keyframe_id)

    def described(self, number: int | None) -> Keyframe | None:
        """A keyframe with its descriptors, if the map has it."""
        if number is None or number not in self.keyframes:
            return None
        keyframe = self.keyframes[number]
        patches = self.patches.of(keyframe)
        return replace(keyframe, features=self.features(number), patches=patches)

    def age(self, keyframe_id: int) -> int:
        """Lower for a keyframe that the map got earlier."""
        return self._ages[keyframe_id]

    def visit(self, keyframe_id: int) -> Visit:
        """A forgotten keyframe has the rank of the one before it."""
        session = keyframe_id // IDS_PER_SESSION
        rank = bisect.bisect(self._by_session.get(session, ()), keyframe_id)
        return Visit(self._ages.get(keyframe_id, -1), session, rank)

    def along(self, keyframe_id: int, back: int, forth: int) -> list[int]:
        """A keyframe, and so many that its session stored before and after it."""
        _, session, rank = self.visit(keyframe_id)
        stored = self._by_session.get(session, [])
        return stored[max(rank - 1 - back, 0) : rank + forth]

    def since(self, keyframe_id: int, now: Frame) -> list[int]:
        """Up to three keyframes from the way between this one and now.

        Where one robot follows another closely, that way is this very place. Keyframes from
        before it then stand in.
        """
        first = bisect.bisect(self._by_age, self.age(keyframe_id), key=self.age)
        between = len(self) - first
        picks = {first + between * quarter // 4 for quarter in (1, 2, 3) if between}
        found = [self._by_age[pick] for pick in sorted(picks)]
        if self.keyframes[keyframe_id].frame.robot == now.robot:
            return found
        ends = self.visit(keyframe_id), self.visit(now.id)
        found = [n for n in found if not any(self.visit(n).near(end) for end in ends)]
        step = VISIT_KEYFRAMES + 1
        return (found + self.along(keyframe_id, 3 * step, 0)[::-1][step::step])[:3]

    def add(
        self, keyframe: Keyframe, links: Links, on_forget: Callable[[int], None] = lambda _: None
    ) -> Change:
        """Store a keyframe, link it to others, and grow the vocabulary.

        `on_forget` is told the id of a keyframe that has to make room, while it is still there.
        """
        # Linked before anything is forgotten, so that it inherits the links of a lost neighbour.
        self.links[keyframe.id], lost = {}, None
        touched = self.links.link(keyframe.id, links.items())
        if len(self) == self.capacity:
            self._rank(touched - {keyframe.id})
            on_forget(lost := self._redundancy.pop())
            touched = (touched | self._forget(lost)) - {lost}
        self._enter(keyframe, keyframe.features)
        self.words.grow()
        self._rank(touched)
        return Change(lost, touched)

    def update(self, keyframe: Keyframe) -> None:
        """Put a record in the place of the one with its id. Features and patches stay."""
        old = self.keyframes[keyframe.id]
        self.keyframes[keyframe.id] = replace(keyframe, features=old.features, patches=old.patches)

    def restore(self, stored: Iterable[tuple[Keyframe, Links, int]]) -> None:
        """Fill an empty map with a file's keyframes, each with its age there, oldest first.

        Raises ValueError for what no map can have held, since kernels check no bounds.
        """
        with self.words.in_bulk():
            for keyframe, self.links[keyframe.id], age in stored:
                if len(keyframe.features.descriptors) > self._most or len(self) == self.capacity:
                    raise ValueError(f"keyframe {keyframe.id} does not fit the settings")
                self._enter(keyframe, age)
        for number, links in self.links.items():
            if number in links or any(number not in self.links.get(other, ()) for other in links):
                raise ValueError(f"the links of keyframe {number} are unsound")
        self._rank(self.keyframes)

    def _enter(self, keyframe: Keyframe, place: Features | int) -> None:
        for retriever in self._retrievers:
            retriever.add(keyframe)
        self.shelf.add(keyframe.id, place)
        bare, patches = keyframe.features.bare(), keyframe.patches
        patches = patches.described(bare.descriptors) if patches else None
        self.keyframes[keyframe.id] = replace(keyframe, features=bare, patches=patches)
        self._ages[keyframe.id], self.next_age = self.next_age, self.next_age + 1
        self._by_age.append(keyframe.id)
        bisect.insort(self._by_session[keyframe.frame.session], keyframe.id)

    def _forget(self, number: int) -> set[int]:
        lost, (age, session, rank) = self.keyframes.pop(number), self.visit(number)
        for retriever in self._retrievers:
            retriever.remove(lost)
        self.shelf.remove(number)
        del self._by_age[bisect.bisect_left(self._by_age, age, key=self.age)]
        del self._by_session[session][rank - 1], self._ages[number]
        self.forgotten_count += 1
        return self.links.remove(number)

    def _rank(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._redundancy.rank(number, self.age(number), self.links[number])
