"""Which keyframe a full map can best do without."""

import heapq

from .keyframe import Keyframe

SWEPT = 4  # old entries looked at for each new one

Entry = tuple[float, int]  # minus the redundancy, and the keyframe's id


class Redundancy:
    """Keyframes in heaps, where an entry may be out of date.

    Such entries are swept out a few at a time, as one heap is emptied into the other. Doing it all
    at once would stall a frame.
    """

    def __init__(self) -> None:
        self._current: dict[int, Entry] = {}
        self._old: list[Entry] = []
        self._new: list[Entry] = []

    def rank(self, keyframe: Keyframe) -> None:
        """By how well its two nearest neighbours would still overlap without it."""
        *_, second, first = 0.0, 0.0, *sorted(keyframe.neighbours.values())
        entry = self._current[keyframe.id] = -(first + 0.01) * (second + 0.01), keyframe.id
        heapq.heappush(self._new, entry)
        if not self._old and len(self._new) > 2 * len(self._current):
            self._old, self._new = self._new, []
        for _ in range(min(SWEPT, len(self._old))):
            if self._is_current(entry := self._old.pop()):  # a heap can spare its last entry
                heapq.heappush(self._new, entry)

    def pop(self) -> int:
        """The id of the most redundant keyframe, and of equals the oldest. It is unranked."""
        while True:
            entry = heapq.heappop(min(filter(None, (self._old, self._new)), key=lambda h: h[0]))
            if self._is_current(entry):
                return self._current.pop(entry[1])[1]

    def _is_current(self, entry: Entry) -> bool:
        return self._current.get(entry[1]) is entry
