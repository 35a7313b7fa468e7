"""Single keyframes, read back from the file of a map that is open."""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from ..features.features import Features
from . import format as fmt
from . import tables
from .files import connect
from .keyframe import Keyframe
from .reader import DAMAGE, begin
from .shelf import UnreadableError

Found = TypeVar("Found")


class Fetcher:
    """It keeps the file open, so the map outlives a move or a deletion. Any thread may call it.

    Unless the map is `growing`, that is as a plain file, which locks nothing and leaves nothing
    beside it. What another writer hides or disturbs there is read in a transaction instead.
    """

    def __init__(self, path: Path, binary: bool, by_age: bool, growing: bool) -> None:
        self._path, self._binary, self._by_age = path.resolve(), binary, by_age
        self._lock, self._last_age = threading.Lock(), 0
        self._connection = connect(path, "mode=ro" if growing else "immutable=1")
        with suppress(sqlite3.Error):
            self._connection.execute("PRAGMA user_version")  # which opens the log too

    def features(self, keyframe_id: int, age: int) -> Features:
        where = ("age = ?", age) if self._by_age else ("1",)

        def read(connection: sqlite3.Connection) -> Features:
            if row := tables.find(connection, "keyframes", keyframe_id, *where):
                return fmt.read_features(row, self._binary)
            raise ValueError("it is not there")

        return self._fetch(keyframe_id, read)

    def keyframe(self, keyframe_id: int) -> Keyframe | None:
        """Forgotten or not. The search starts at the last one found."""

        def read(connection: sqlite3.Connection) -> Keyframe | None:
            for where in ("age >= ?", "age < ?"):
                if row := tables.find(connection, "keyframes", keyframe_id, where, self._last_age):
                    self._last_age = row["age"]
                    ranges = tables.find(connection, "ranges", keyframe_id) or {}
                    return fmt.read_keyframe(row, ranges, self._binary)
            return None

        return self._fetch(keyframe_id, read, standing=False)  # which may take long

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _fetch(
        self, keyframe_id: int, read: Callable[[sqlite3.Connection], Found], standing: bool = True
    ) -> Found:
        if standing:
            with self._lock, suppress(*DAMAGE):
                return read(self._connection)
        try:
            with closing(begin(self._path)[0]) as connection:
                return read(connection)
        except DAMAGE as error:
            what = f"Keyframe {keyframe_id} cannot be read from {self._path}: {error}."
            raise UnreadableError(what) from None
