"""What a retriever is, and the one that goes by words."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from ..kernels.compiling import kernel
from ..maps.keyframe import Keyframe
from .inverted_file import InvertedFile

SHORTLIST = 16
# Descriptors of a keyframe. All of a query's are looked up, since a corner that is among the best
# in one view is often a lesser one in the next.
INDEXED = 400
BATCH = 256  # keyframes; with few, two threads would mostly wait for the interpreter


class Scores:
    """The similarities of one frame to some keyframes; higher is nearer."""

    def __init__(self, ids: np.ndarray, values: np.ndarray) -> None:
        self.ids, self.values = ids, values

    def of(self, keyframe_id: int) -> float:
        return _value_of(self.ids, self.values, keyframe_id)

    def without(self, ids: Iterable[int]) -> "Scores":
        return Scores(*_others(self.ids, self.values, np.array(sorted(ids), np.int64)))

    def best(self, count: int = SHORTLIST) -> list[tuple[float, int]]:
        """The highest similarities with their ids, highest first."""
        rows = self.values.argpartition(-count)[-count:] if len(self.ids) > count else slice(None)
        return sorted(zip(self.values[rows].tolist(), self.ids[rows].tolist(), strict=True))[::-1]


class Retriever(Protocol):
    """An index of keyframes, whose cost for a search does not grow with their number."""

    def add(self, keyframe: Keyframe) -> None: ...

    def remove(self, keyframe: Keyframe) -> None: ...

    def search(self, query: Keyframe, barred: Collection[int] = ()) -> Scores: ...


class WordIndex:
    """Keyframes by the words of the best of their corners' descriptors."""

    def __init__(self, index: InvertedFile, slots: int) -> None:
        self._index, self._ids = index, np.zeros(slots, np.int64)  # by slot
        self._slots: dict[int, int] = {}
        self._free: list[int] = []
        self._added = np.empty(0, np.uint32)  # the words of the latest keyframe
        self._waiting: dict[int, np.ndarray] = {}  # descriptors by slot
        self._helper: Executor | None = None
        self._batch: Future[np.ndarray] | None = None

    def chosen(self, keyframe: Keyframe, to_store: bool) -> np.ndarray:
        """The descriptors that stand for a keyframe."""
        return keyframe.features.best(INDEXED) if to_store else keyframe.features.descriptors

    def add(self, keyframe: Keyframe) -> None:
        slot = self._free.pop() if self._free else len(self._slots)
        self._ids[slot], self._slots[keyframe.id] = keyframe.id, slot
        self._waiting[slot] = self.chosen(keyframe, to_store=True)
        if self._helper is None:
            self._added, self._waiting = self._index.add(self._waiting), {}
        elif len(self._waiting) == BATCH:
            self._hand_over(self._helper)

    @contextmanager
    def in_bulk(self) -> Iterator[None]:
        """For a file's keyframes: another thread indexes them in batches, and no word splits."""
        with ThreadPoolExecutor(1, "index") as self._helper:
            try:
                yield
                self._catch_up()
            finally:
                self._helper = None

    def _catch_up(self) -> None:
        while self._helper and (self._waiting or self._batch):
            self._hand_over(self._helper)

    def _hand_over(self, helper: Executor) -> None:
        """Wait for the last batch, and start on the next if there is one."""
        if self._batch:
            self._batch.result()
        self._batch = helper.submit(self._index.add, self._waiting) if self._waiting else None
        self._waiting = {}

    def grow(self) -> None:
        """Split the words that the latest keyframe has filled."""
        if self._helper is None:
            self._index.split_full(self._added)

    def remove(self, keyframe: Keyframe) -> None:
        self._catch_up()
        self._free.append(self._slots.pop(keyframe.id))
        self._index.remove(self._free[-1])

    def search(self, query: Keyframe, barred: Collection[int] = ()) -> Scores:
        self._catch_up()
        descriptors = self.chosen(query, to_store=False)
        slots, values = self._index.query(descriptors, self._index.vocabulary.words(descriptors))
        scores = Scores(self._ids[slots], values)
        return scores.without(barred) if barred else scores

    def descriptors(self, keyframe_id: int) -> np.ndarray:
        self._catch_up()
        return self._index.descriptors(self._slots[keyframe_id])


@kernel
def _value_of(ids: np.ndarray, values: np.ndarray, wanted: int) -> float:
    for row in range(len(ids)):
        if ids[row] == wanted:
            return values[row]
    return 0.0


@kernel
def _others(ids: np.ndarray, values: np.ndarray, barred: np.ndarray) -> tuple[np.ndarray, ...]:
    """`barred` is ascending and holds recent keyframes, so one comparison clears most ids."""
    kept_ids, kept_values, kept = np.empty_like(ids), np.empty_like(values), 0
    for row in range(len(ids)):
        kept_ids[kept], kept_values[kept] = ids[row], values[row]
        free = len(barred) == 0 or ids[row] < barred[0]
        free = free or barred[np.searchsorted(barred, ids[row], "right") - 1] != ids[row]
        kept += free and values[row] > 0
    return kept_ids[:kept], kept_values[:kept]
