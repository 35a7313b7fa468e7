"""Writing map files: a new one whole, and a growing one off the frame path."""

import logging
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from ..errors import BovwError
from . import files, tables
from . import format as fmt
from .content import KEYFRAMES_AT_ONCE, Backlog, Content
from .reader import read_map
from .tables import Changes, Row

COMMIT_SECONDS = 0.5  # leaves a slow disk most of the promised two seconds
MAX_WAITING = 100  # keyframes; past it the detector waits for a disk that is slow but works
LOG_BYTES = 2**24  # to which the write-ahead log shrinks after a reader has made it grow

log = logging.getLogger(__name__)


def batches(table: str, rows: Iterable[Row]) -> Iterator[Changes]:
    rows, key = iter(rows), fmt.SCHEMA[table][0]
    while some := list(islice(rows, KEYFRAMES_AT_ONCE)):
        yield {table: {row[key]: row for row in some}}


def create_map(
    path: Path, settings: fmt.Settings, content: Iterable[Changes], replacing: bool = False
) -> None:
    """Write a new map file, whole or not at all."""
    named = ({"name": name, "value": value} for name, value in settings.rows().items())
    with (
        files.new_file(path, replacing) as partial,
        closing(files.connect(partial, "mode=rw")) as connection,
    ):
        for pragma in ("page_size = 4096", "journal_mode = OFF", "synchronous = OFF"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute(f"PRAGMA application_id = {fmt.APPLICATION_ID}")
        connection.execute("BEGIN")
        tables.create(connection, fmt.SCHEMA)
        for changes in chain(batches("settings", named), content):
            tables.write(connection, fmt.SCHEMA, changes)
        connection.execute("COMMIT")
        # The file keeps this mode for good, since changing it would have to wait for every reader.
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA user_version = {fmt.VERSION}")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def save(path: Path, settings: fmt.Settings, content: Content) -> None:
    """Write a map from memory to a new file. Another thread may go on changing it."""
    with closing(Backlog(content)) as backlog:
        create_map(path, settings, _drained(backlog))


def _drained(backlog: Backlog) -> Iterator[Changes]:
    last = False
    while not last:
        changes, last = backlog.take()
        yield changes


def _all_rows(path: Path) -> Iterator[Changes]:
    with read_map(path) as file:
        for table in fmt.SCHEMA:
            yield from batches(table, file.rows(table))


class MapWriter:
    """The one writer of an existing map file, which always holds the map as it was at some moment.

    Making it only claims the file. Nothing is written before `start`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.error: str | None = None  # why the last attempt to write has failed
        self._target = path.resolve()
        self._claim = self._claimed()
        self._connection: sqlite3.Connection | None = None
        self._busy, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="map writer", daemon=True)

    def upgrade(self, settings: fmt.Settings) -> None:
        """Put a file of the current format in the place of the old one, in one step."""
        create_map(self._target, settings, _all_rows(self._target), replacing=True)
        with self._claim:
            self._claim = self._claimed()
        log.warning("%s now has map format %d, for this release on.", self.path, fmt.VERSION)

    def start(self, content: Content) -> None:
        """Keep the file in step with this content, which it holds so far."""
        try:
            self._connection = connection = files.connect(self._target, "mode=rw", COMMIT_SECONDS)
            for pragma in (
                "busy_timeout = 60000",  # a reader that leaves may be folding in a crash's log
                "journal_mode = WAL",
                "synchronous = FULL",
                "wal_autocheckpoint = 0",
                f"journal_size_limit = {LOG_BYTES}",
            ):
                connection.execute(f"PRAGMA {pragma}")
            (age,) = connection.execute("SELECT coalesce(max(age), -1) FROM keyframes").fetchone()
            connection.execute(f"PRAGMA busy_timeout = {COMMIT_SECONDS * 1000:.0f}")
        except sqlite3.Error as error:
            hint = "set localise_only to use it unchanged"
            raise BovwError(f"cannot write to the map {self.path}: {error}; {hint}") from None
        files.mark_in_use(self._claim, True)
        self._backlog = Backlog(content, age + 1)
        self._thread.start()

    def keep_up(self, at_once: bool = False) -> None:
        """Wait for the disk if it is far behind, or `at_once`. Nobody waits for a failing disk."""
        behind = at_once or len(self._backlog.waiting["keyframes"]) > MAX_WAITING
        if behind and self.error is None and not self._closing.is_set():
            self._commit()

    def close(self) -> None:
        self._closing.set()
        if started := self._thread.ident is not None:
            self._thread.join()
            self._commit()
            self._checkpoint()
            self._backlog.close()
            files.mark_in_use(self._claim, False)
        if self._connection:
            self._connection.close()
        self._claim.close()
        if started and not self.error and (rest := files.beside(self._target, "-wal")).exists():
            why = "The map is still open elsewhere, or its disk is full"
            log.warning("%s. Keep %s with it for as long as that file exists.", why, rest)

    def _claimed(self) -> IO[Any]:
        try:
            file = files.claim(self._target)
        except OSError as error:
            hint = "; set localise_only to use it unchanged" if self.path.is_file() else ""
            message = f"cannot write to the map {self.path}: {error.strerror}{hint}"
            raise BovwError(message) from None
        if file is None:
            raise BovwError(f"the map {self.path} has a writer already; set localise_only")
        return file

    def _commit(self) -> None:
        assert self._connection
        with self._busy:
            try:
                if not files.is_at(self._claim, self._target):
                    raise OSError("it has been moved, replaced or deleted")
                if self._backlog:
                    with self._connection as connection:
                        connection.execute("BEGIN IMMEDIATE")
                        for changes in _drained(self._backlog):
                            tables.write(connection, fmt.SCHEMA, changes)
            except BaseException as error:  # whatever it is, the rows must be due again
                self._backlog.failed()
                if not isinstance(error, Exception):
                    raise
                first, self.error = not self.error, f"cannot write to the map {self.path}: {error}"
                if first:
                    log.error("%s. Detection goes on, and writing is tried again.", self.error)
            else:
                self._backlog.committed()
                if self.error:
                    log.warning("The map %s is written again, and has caught up.", self.path)
                self.error = None

    def _checkpoint(self) -> None:
        """Move the log into the map itself, as far as readers allow. It is safe in either."""
        assert self._connection
        with self._busy, suppress(sqlite3.Error):
            self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()

    def _run(self) -> None:
        while not self._closing.wait(COMMIT_SECONDS):
            self._commit()
            self._checkpoint()
