"""Which keyframes show the same surroundings, and so which one a full map can best do without."""

import heapq
from collections.abc import Iterable

MAX_LINKS = 8  # of a keyframe
SWEPT = 4  # old entries of the ranking looked at for each new one

Links = dict[int, float]  # keyframe id to the part of the features that are shared
Entry = tuple[float, int, int]  # minus the redundancy, the keyframe's age and its id


class Covisibility(dict[int, Links]):
    """The links of each keyframe. Every link goes both ways."""

    def around(self, start: int | None, hops: int) -> list[tuple[int, int]]:
        """The ids within so many links of a keyframe, nearest first, each with its distance."""
        found = [(start, 0)] if start is not None and start in self else []
        seen = {start}
        for number, hop in found:  # which grows meanwhile
            for other in self[number] if hop < hops else ():
                if other not in seen:
                    seen.add(other)
                    found.append((other, hop + 1))
        return found

    def link(self, a: int, links: Iterable[tuple[int, float]]) -> set[int]:
        """Returns the ids whose links changed. A keyframe with too many drops its weakest."""
        touched = {a}
        for b, overlap in links:
            self[a][b] = self[b][a] = max(overlap, self[a].get(b, 0))
            touched.add(b)
            for end in (a, b):
                if len(self[end]) > MAX_LINKS:
                    _, weakest = min((shared, number) for number, shared in self[end].items())
                    del self[end][weakest], self[weakest][end]
                    touched.add(weakest)
        return touched

    def remove(self, lost: int) -> set[int]:
        """Its closest keyframe takes over its links, weakened, so gaps do not keep widening."""
        links = sorted(((shared, n) for n, shared in self.pop(lost).items()), reverse=True)
        for _, number in links:
            del self[number][lost]
        inherited = ((number, shared * links[0][0]) for shared, number in links[1:])
        return self.link(links[0][1], inherited) if links else set()


class Redundancy:
    """Keyframes in heaps, where an entry may be out of date.

    Such entries are swept out a few at a time, as one heap is emptied into the other. Doing it all
    at once would stall a frame.
    """

    def __init__(self) -> None:
        self._current: dict[int, Entry] = {}
        self._old: list[Entry] = []
        self._new: list[Entry] = []

    def rank(self, number: int, age: int, links: Links) -> None:
        """By how well its two closest keyframes would still overlap without it."""
        *_, second, first = 0.0, 0.0, *sorted(links.values())
        entry = self._current[number] = -(first + 0.01) * (second + 0.01), age, number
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
                return self._current.pop(entry[2])[2]

    def _is_current(self, entry: Entry) -> bool:
        return self._current.get(entry[2]) is entry
