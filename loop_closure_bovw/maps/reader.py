"""Reading a map file, without changing the map."""

import os
import sqlite3
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import BovwError
from . import format as fmt
from . import tables
from .covisibility import Links
from .files import beside, connect
from .keyframe import IDS_PER_SESSION, Keyframe
from .records import Records
from .tables import Row

DAMAGE = sqlite3.Error, ValueError, TypeError, KeyError, AttributeError, OverflowError


class MapReader:
    """One consistent state of a map file, even while another process writes to it."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._connection = path, connection
        if self._one("PRAGMA application_id") != fmt.APPLICATION_ID:
            raise BovwError(f"{path} is not a loop_closure_bovw map")
        self.version: int = self._one("PRAGMA user_version")
        if self.version == 0:
            raise BovwError(f"{path} is a map that was never finished; delete it")
        if not 1 <= self.version <= fmt.VERSION:
            known = f"this release reads up to {fmt.VERSION}"
            raise BovwError(f"{path} has map format {self.version}; {known}")
        size = self._one("PRAGMA page_count") * self._one("PRAGMA page_size")
        if path.stat().st_size < size and not _has_log(path):
            raise ValueError("it is cut short")
        self._seals: dict[str, int | None] = dict.fromkeys(fmt.FORMAT_1_TABLES)
        if self.version > 1:
            totals = connection.execute("SELECT name, total FROM seals")
            self._seals = {table: int(total) for table, total in totals}
            if self._seals.keys() != self._sealed_tables():
                raise ValueError("its tables are not those that were written")
        self._unchecked = self._seals.keys() & fmt.SCHEMA.keys()
        rows = {row["name"]: row["value"] for row in self.rows("settings")}
        self.settings = fmt.Settings.from_rows(rows, path)
        self.sessions: list[int] = [int(row["number"]) for row in self.rows("sessions")]
        self._states = {row["id"]: row for row in self.rows("states")}
        self.keyframe_ids = {n for n, state in self._states.items() if not state["forgotten"]}
        self.keyframe_count = len(self.keyframe_ids)
        self.forgotten_ids = self._states.keys() - self.keyframe_ids
        self._binary = self.settings.values["features"] != "sift"

    @property
    def outdated(self) -> bool:
        """Does it lack a table or a column that this release writes?"""
        listed = "SELECT name FROM pragma_table_info(?)"
        return self.version < fmt.VERSION or any(
            set(columns) - {name for (name,) in self._connection.execute(listed, (table,))}
            for table, columns in fmt.SCHEMA.items()
        )

    def rows(self, table: str) -> Iterator[Row]:
        """As the current format has them, by ascending key."""
        if table in self._seals:
            for number, row in enumerate(tables.read(self._connection, table, self._seals[table])):
                yield row if self.version > 1 else fmt.from_format_1(table, number, row)
        self._unchecked.discard(table)

    def splits(self) -> fmt.Splits:
        return fmt.read_splits(list(self.rows("splits")), self._binary)

    def keyframes(self) -> Iterator[tuple[Keyframe, Links, int]]:
        """Those not forgotten, in the order in which they were stored, each with links and age."""
        ranges, missing = {row["id"]: row for row in self.rows("ranges")}, set(self.keyframe_ids)
        for row in self.rows("keyframes"):
            if not (state := self._states[row["id"]])["forgotten"]:
                missing.remove(row["id"])
                keyframe = fmt.read_keyframe(row, ranges.pop(row["id"], {}), self._binary)
                yield keyframe, fmt.read_links(state), row["age"]
        if missing:
            raise ValueError(f"keyframe {min(missing)} is missing")

    @cached_property
    def records(self) -> Records:
        records = Records()
        for table, held in vars(records).items():
            held.update(fmt.read_record(table, row) for row in self.rows(table))
        records.check()
        return records

    def info(self) -> dict[str, Any]:
        counts = Counter(number // IDS_PER_SESSION for number in self.keyframe_ids)
        return {
            "format": self.version,
            "bytes": self._one("PRAGMA page_count") * self._one("PRAGMA page_size"),
            "keyframes": self.keyframe_count,
            "forgotten_keyframes": len(self._states) - self.keyframe_count,
            "words": 1 + len(self.splits()[0]) * (fmt.BRANCHES - 1),
            "sessions": [{"session": n, "keyframes": counts[n]} for n in self.sessions],
            "settings": self.settings.values,
        }

    def check(self) -> None:
        """Read whatever has not been read yet. Raises ValueError if any of it is damaged."""
        if self.version == 1 and "keyframes" in self._unchecked:  # which has no checksums
            deque(self.keyframes(), 0)
        for table in sorted(self._unchecked):
            deque(self.rows(table), 0)
        if (verdict := self._one("PRAGMA quick_check(1)")) != "ok":
            raise ValueError(verdict.splitlines()[-1])

    def _sealed_tables(self) -> set[str]:
        listed = "SELECT name FROM sqlite_master WHERE sql LIKE '%checksum%' AND type = 'table'"
        return {name for (name,) in self._connection.execute(listed)}

    def _one(self, query: str) -> Any:
        return self._connection.execute(query).fetchone()[0]


@contextmanager
def read_map(path: Path, whole: bool = True) -> Iterator[MapReader]:
    """Open a map. The block ends without an error only if the `whole` file is sound.

    Any sign of damage becomes one line that names the file.
    """
    if not path.is_file():
        raise BovwError(f"the map {path} does not exist or is not a file")
    before, locked = path.stat().st_mtime_ns, True
    try:
        connection, locked = begin(path)
        with closing(connection):
            yield (reader := MapReader(path, connection))
            if whole:
                reader.check()
    except DAMAGE as error:
        if not locked and path.stat().st_mtime_ns != before:
            raise BovwError(f"a writer opened {path} while it was read; try again") from None
        if isinstance(error, sqlite3.OperationalError) and "no such" not in str(error):
            crashed = _has_log(path) and not _writable(path)
            hint = "; after a crash it must be opened once with write access" if crashed else ""
            raise BovwError(f"cannot read the map {path}: {error}{hint}") from None
        hint = "If it is a copy of a map in use, copy that with save_map or `bovw map edit`."
        raise BovwError(f"{path} is damaged or is not a map: {error}. {hint}") from None


def begin(path: Path) -> tuple[sqlite3.Connection, bool]:
    """A read transaction, and whether a writer that comes later will know of it.

    SQLite needs two files beside the map for that. The last user removes them and folds in the
    log of a crash, if it may write. Where they cannot be made, the map is read as a plain file.
    """
    if (writable := _writable(path)) or _has_log(path) or beside(path, "-shm").exists():
        try:
            return _reading(path, "mode=rw" if writable else "mode=ro"), True
        except sqlite3.OperationalError as error:  # such as on a full disk
            if _has_log(path) or "locked" in str(error):
                raise
    return _reading(path, "immutable=1"), False


def _reading(path: Path, options: str) -> sqlite3.Connection:
    connection = connect(path, options)
    try:
        connection.execute("PRAGMA query_only = 1")
        connection.execute("BEGIN")
        connection.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def _has_log(path: Path) -> bool:
    """Is part of the map in a file beside it?"""
    for ending in ("-wal", "-journal"):
        with suppress(FileNotFoundError):
            if beside(path, ending).stat().st_size:
                return True
    return False
