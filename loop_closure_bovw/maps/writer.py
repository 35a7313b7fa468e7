"""Writing a map file as the map grows, off the frame path."""

import fcntl
import json
import logging
import os
import sqlite3
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ..errors import BovwError
from . import format as fmt
from .keyframe import Keyframe
from .map import Change
from .reader import connect

COMMIT_SECONDS = 0.5  # leaves a slow disk most of the promised two seconds
MAX_WAITING = 2000  # changes; past it the detector waits for the disk instead of filling memory

Statement = tuple[str, tuple[Any, ...]]
log = logging.getLogger(__name__)


def session_statements(number: int) -> list[Statement]:
    return [("INSERT OR IGNORE INTO sessions VALUES (?)", (number,))]


def split_statements(first: int, splits: fmt.Splits) -> list[Statement]:
    row = first, splits[0].tobytes(), splits[1].tobytes()
    return [("INSERT INTO splits VALUES (?, ?, ?)", row)] if len(splits[0]) else []


def change_statements(change: Change) -> list[Statement]:
    row = fmt.keyframe_row(change.keyframe)
    states = [(number, 0, json.dumps(links)) for number, links in change.links.items()]
    states += [] if change.forgotten is None else [(change.forgotten, 1, "{}")]
    return [
        (fmt.INSERT_KEYFRAME, row),
        *(("REPLACE INTO states VALUES (?, ?, ?)", state) for state in states),
        *range_statements(change.keyframe),
    ]


def range_statements(keyframe: Keyframe | None) -> list[Statement]:
    if keyframe is None or keyframe.ranges is None:
        return []
    row = keyframe.id, keyframe.ranged_by_odometry, keyframe.ranges.tobytes()
    return [("REPLACE INTO ranges VALUES (?, ?, ?)", row)]


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` once the block has succeeded. Overwrites nothing."""
    try:
        if path.exists():
            raise FileExistsError
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
            yield Path(folder, "map")
            if path.exists():
                raise FileExistsError
            # A journal without its map would be rolled back into this one.
            path.with_name(path.name + "-journal").unlink(missing_ok=True)
            Path(folder, "map").rename(path)
        folder_handle = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder_handle)
        os.close(folder_handle)
    except FileExistsError:
        raise BovwError(f"{path} exists already, and is never overwritten") from None
    except (OSError, sqlite3.Error) as error:
        raise BovwError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None


def create_map(path: Path, settings: fmt.Settings, content: Iterable[list[Statement]]) -> None:
    """Write a new map file, whole or not at all."""
    with new_file(path) as scratch, closing(connect(scratch, "rwc")) as connection:
        connection.executescript(fmt.SCHEMA)
        connection.executemany("INSERT INTO settings VALUES (?, ?)", settings.rows().items())
        _commit(connection, content)


def _commit(connection: sqlite3.Connection, batches: Iterable[list[Statement]]) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for batch in batches:
            for statement in batch:
                connection.execute(*statement)


class MapWriter:
    """The one writer of an existing map file. After a failure it writes nothing more.

    So the file always holds the map as it was at some moment.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.error: str | None = None
        try:
            self._claim = path.open("r+b")
        except OSError as error:
            hint = "; set localise_only to use it unchanged" if path.is_file() else ""
            raise BovwError(f"cannot write to the map {path}: {error.strerror}{hint}") from None
        try:
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._claim.close()
            raise BovwError(f"the map {path} has a writer already; set localise_only") from None
        self._connection = connect(path, "rw")
        self._waiting: deque[list[Statement]] = deque()
        self._busy, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="map writer", daemon=True)
        self._thread.start()

    def write(self, statements: list[Statement]) -> None:
        """These reach the disk together, within COMMIT_SECONDS and the time it takes."""
        if self.error is None:
            self._waiting.append(statements)
        if len(self._waiting) > MAX_WAITING:
            self.flush()

    def flush(self) -> None:
        with self._busy:
            batches = [self._waiting.popleft() for _ in range(len(self._waiting))]
            if batches and self.error is None:
                try:
                    self._connection.execute("PRAGMA synchronous = EXTRA")
                    _commit(self._connection, batches)
                except (sqlite3.Error, OverflowError) as error:
                    self.error = f"the map {self.path} is good but no longer grows: {error}"
                    log.error("%s. Detection goes on in memory.", self.error)

    def copy_to(self, path: Path) -> None:
        with self._busy, new_file(path) as scratch, closing(connect(scratch, "rwc")) as copy:
            self._connection.backup(copy)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.flush()
        self._connection.close()
        self._claim.close()

    def _run(self) -> None:
        while not self._closing.wait(COMMIT_SECONDS):
            self.flush()
