"""A map in memory, and what a file still lacks of it."""

import threading
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from . import format as fmt
from .map import Map
from .records import Records
from .tables import Changes, Row

# Rows taken at a time, during which the detector cannot store a keyframe.
KEYFRAMES_AT_ONCE, ROWS_AT_ONCE = 32, 500

Keys = dict[str, dict[Any, None]]  # by table, in the order in which they came


@dataclass(eq=False)
class Content:
    """All that a map file holds. Whoever changes it holds `lock`, and marks what has changed."""

    map: Map
    sessions: list[int] = field(default_factory=list)
    records: Records = field(default_factory=Records)
    lock: threading.RLock = field(default_factory=threading.RLock)
    backlogs: list["Backlog"] = field(default_factory=list)

    def mark(self, table: str, *keys: Any) -> None:
        for backlog in self.backlogs:
            backlog.waiting[table].update(dict.fromkeys(keys))

    def forgetting(self, number: int) -> None:
        for backlog in self.backlogs:
            backlog.forgetting(number)

    def keys(self) -> Keys:
        """Of every row but the splits."""
        held: dict[str, Any] = dict.fromkeys(("keyframes", "states", "ranges"), self.map.keyframes)
        held |= {"sessions": self.sessions, **vars(self.records)}
        return {table: dict.fromkeys(keys) for table, keys in held.items()}


class Backlog:
    """The keys of the rows that one file lacks. The rows are made from memory when they are due.

    So a disk that stays full needs no queue, and a copy no frozen map: once everything has been
    taken, the file has the map as it was at that moment.
    """

    def __init__(self, content: Content, next_age: int | None = None) -> None:
        """For an empty file, or for one that is up to date and gives a keyframe `next_age` next."""
        self._content, self._growing = content, next_age is not None
        self._forgotten: dict[int, tuple[Row, Row]] = {}  # keyframes and ranges that are still due
        with content.lock:
            self.waiting = content.keys()
            self._splits = self._age_offset = 0  # the first counts the splits that are taken
            if next_age is not None:
                self.waiting = {table: {} for table in self.waiting}
                self._splits = content.map.vocabulary.split_count
                self._age_offset = next_age - content.map.next_age
            self._start_afresh()
            content.backlogs.append(self)

    def __bool__(self) -> bool:
        return any(self.waiting.values())

    def forgetting(self, number: int) -> None:
        """A growing file gets even a keyframe that is forgotten before it was written."""
        if self._growing and number in self.waiting["keyframes"]:
            ranges = fmt.ranges_row(self._content.map.keyframes[number])
            self._forgotten[number] = self._keyframe_row(number), ranges

    def take(self) -> tuple[Changes, bool]:
        """Some rows, and whether they are the last."""
        changes: Changes = {}
        with self._content.lock:
            for table, waiting in self.waiting.items():
                most = KEYFRAMES_AT_ONCE if table == "keyframes" else ROWS_AT_ONCE
                keys = dict.fromkeys(islice(waiting, most))
                self._taken[table].update(keys)
                for key in keys:
                    del waiting[key]
                changes[table] = self._rows(table, keys)
            tree, first = self._content.map.vocabulary, self._splits
            if tree.split_count > first:
                changes["splits"] = {first: fmt.splits_row(first, tree.splits(first))}
                self._splits = tree.split_count
            if not self:
                self._forgotten = {}
            return changes, not self

    def committed(self) -> None:
        """What has been taken is in the file, so the map need no longer hold its features."""
        known = self._content.map
        with self._content.lock:
            for number in self._taken["keyframes"].keys() & known.keyframes.keys():
                known.shelf.release(number, self._age(number))
            self._start_afresh()

    def _start_afresh(self) -> None:
        self._taken: Keys = {table: {} for table in self.waiting}
        self._committed_splits = self._splits

    def failed(self) -> None:
        """What has been taken is due again, except for keyframes that were forgotten meanwhile."""
        with self._content.lock:
            self.waiting = {
                table: self._taken[table] | self.waiting[table] for table in self._taken
            }
            for number in self.waiting["keyframes"].keys() - self._content.map.keyframes.keys():
                for table in ("keyframes", "states", "ranges"):
                    self.waiting[table].pop(number, None)
            self._splits, self._forgotten = self._committed_splits, {}
            self._start_afresh()

    def close(self) -> None:
        with self._content.lock:
            self._content.backlogs.remove(self)

    def _rows(self, table: str, keys: dict[Any, None]) -> dict[Any, Row | None]:
        known = self._content.map
        if table == "sessions":
            return {number: {"number": number} for number in keys}
        if table == "states":
            return {number: fmt.state_row(number, known.links.get(number)) for number in keys}
        if table == "ranges":
            rows = [fmt.ranges_row(known.keyframes[n]) for n in keys if n in known.keyframes]
            rows += [self._forgotten[n][1] for n in keys if n in self._forgotten]
            return {row["id"]: row for row in rows}
        if table == "keyframes":
            rows = [self._keyframe_row(number) for number in keys if number in known.keyframes]
            rows += [self._forgotten[n][0] for n in keys if n in self._forgotten]
            return {row["age"]: row for row in rows}
        held = self._content.records.table(table)
        return {k: fmt.record_row(table, k, held[k]) if k in held else None for k in keys}

    def _keyframe_row(self, number: int) -> Row:
        keyframe = self._content.map.described(number)
        assert keyframe is not None
        return fmt.keyframe_row(keyframe, self._age(number))

    def _age(self, number: int) -> int:
        return self._content.map.age(number) + self._age_offset
