"""Reading a map file, without changing it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ..errors import BovwError
from . import format as fmt
from .covisibility import Links
from .keyframe import IDS_PER_SESSION, Keyframe

LOCK_WAIT_SECONDS = 60.0


class MapReader:
    """One consistent state of a map file, even while another process writes to it."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._connection = path, connection
        connection.execute("BEGIN")
        if self._one("PRAGMA application_id") != fmt.APPLICATION_ID:
            raise BovwError(f"{path} is not a loop_closure_bovw map")
        if (version := self._one("PRAGMA user_version")) != fmt.VERSION:
            raise BovwError(f"{path} has map format {version}; this release reads {fmt.VERSION}")
        if path.stat().st_size < self._one("PRAGMA page_count") * self._one("PRAGMA page_size"):
            raise ValueError("it is cut short")
        rows = dict(connection.execute("SELECT name, value FROM settings"))
        self.settings = fmt.Settings.from_rows(rows, path)
        self.sessions: list[int] = [n for (n,) in connection.execute("SELECT * FROM sessions")]
        self.keyframe_count: int = self._one("SELECT count(*) FROM states WHERE NOT forgotten")
        self._binary = self.settings.values["features"] != "sift"

    def splits(self) -> fmt.Splits:
        rows = self._connection.execute("SELECT words, centres FROM splits ORDER BY first")
        return fmt.read_splits(rows.fetchall(), self._binary)

    def keyframes(self) -> Iterator[tuple[Keyframe, Links]]:
        """Those not forgotten, oldest first, each with its links."""
        for row in self._connection.execute(fmt.SELECT_KEYFRAMES):
            yield fmt.read_keyframe(row, self._binary)

    def info(self) -> dict[str, Any]:
        by_session = (
            f"SELECT id / {IDS_PER_SESSION}, count(*) FROM states WHERE NOT forgotten GROUP BY 1"
        )
        counts = dict(self._connection.execute(by_session))
        splits = self._one("SELECT total(length(words)) FROM splits") // 4
        return {
            "format": fmt.VERSION,
            "bytes": self.path.stat().st_size,
            "keyframes": self.keyframe_count,
            "forgotten_keyframes": self._one("SELECT count(*) FROM states WHERE forgotten"),
            "words": 1 + int(splits) * (fmt.BRANCHES - 1),
            "sessions": [{"session": n, "keyframes": counts.get(n, 0)} for n in self.sessions],
            "settings": self.settings.values,
        }

    def _one(self, query: str) -> Any:
        return self._connection.execute(query).fetchone()[0]


def connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(
        uri, LOCK_WAIT_SECONDS, uri=True, isolation_level=None, check_same_thread=False
    )


@contextmanager
def read_map(path: Path) -> Iterator[MapReader]:
    """Open a map. Any sign of damage while it is read becomes one line that names the file."""
    if not path.is_file():
        raise BovwError(f"the map {path} does not exist or is not a file")
    # Only a connection that may write can roll back the half-written step of a crash.
    crashed = path.with_name(path.name + "-journal").exists()
    try:
        with closing(connect(path, "rw" if crashed else "ro")) as connection:
            yield MapReader(path, connection)
    except sqlite3.OperationalError as error:
        hint = "; after a crash it must be opened once with write access" if crashed else ""
        raise BovwError(f"cannot read the map {path}: {error}{hint}") from None
    except (sqlite3.Error, ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise BovwError(f"{path} is damaged or is not a map: {error}") from None
