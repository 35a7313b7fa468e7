"""Map files on the disk: who may write one, and how a new one appears whole or not at all."""

import fcntl
import os
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ..errors import BovwError
from .format import APPLICATION_ID

COMPANIONS = ("-wal", "-shm", "-journal")  # endings of the files that SQLite keeps beside a map
PARTIAL = ".partial"
_SHARED_BYTES = 0x40000002, 510  # the range that SQLite locks while it has a file open


def beside(path: Path, ending: str) -> Path:
    """SQLite puts its files beside the target of a link."""
    return Path(f"{path.resolve()}{ending}")


def connect(path: Path, options: str, wait_seconds: float = 60.0) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?{options}"
    return sqlite3.connect(
        uri, wait_seconds, uri=True, isolation_level=None, check_same_thread=False
    )


def claim(path: Path, mode: str = "r+b") -> IO[Any] | None:
    """The open file, until whose closing nobody else can claim it. None if somebody has."""
    file = path.open(mode)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if is_at(file, path):  # or the last holder has replaced it meanwhile
            return file
    except BlockingIOError:
        pass
    file.close()
    return None


def is_at(file: IO[Any], path: Path) -> bool:
    """Is this open file still the one at the path?"""
    return path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat())


def mark_in_use(file: IO[Any], in_use: bool) -> None:
    """Hold SQLite's shared lock a second time, in a way that only this file's closing ends.

    A process loses SQLite's own lock when any of its code closes the file, as copying it does. The
    next reader would then take itself for the last user, and delete the log under the writer.
    """
    if command := getattr(fcntl, "F_OFD_SETLKW", None):
        kind = fcntl.F_RDLCK if in_use else fcntl.F_UNLCK
        fcntl.fcntl(file, command, struct.pack("hhqqi4x", kind, os.SEEK_SET, *_SHARED_BYTES, 0))


def check_new(path: Path) -> None:
    """Refuse a path at which no new file can be made, before any work is spent on it."""
    if os.path.lexists(path):
        raise BovwError(f"{path} exists already, and is never overwritten")
    if path.name.endswith(COMPANIONS):
        raise BovwError(f"cannot write {path}: SQLite keeps files with that ending beside a map")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise BovwError(f"cannot write {path}: {folder} is not a folder with write access")


@contextmanager
def new_file(path: Path, replacing: bool = False) -> Iterator[Path]:
    """An empty file that becomes `path` once the block has succeeded.

    It lies in plain sight, so a killed process hides nothing, and the next attempt takes it over.
    """
    try:
        if not replacing:
            check_new(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        target, partial = path.resolve(), beside(path, PARTIAL)
        if (file := claim(partial, "a+b")) is None:
            raise BovwError(f"{path} is being written by another process")
        with file:
            start = os.pread(file.fileno(), 72, 0)
            if start and start[68:] != APPLICATION_ID.to_bytes(4, "big"):
                raise BovwError(f"cannot write {path} while {partial} is there; move or delete it")
            try:
                file.truncate(0)
                _remove_companions(partial)
                yield partial
                os.fsync(file.fileno())
                if replacing:
                    _inherit_access(partial, target.stat())
                else:
                    check_new(path)
                _remove_companions(target)  # which SQLite would apply to the new file
                partial.rename(target)
            except BaseException:
                _remove_companions(partial)
                partial.unlink(missing_ok=True)
                raise
        folder = os.open(target.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
    except (OSError, sqlite3.Error) as error:
        raise BovwError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None


def _remove_companions(path: Path) -> None:
    for ending in COMPANIONS:
        beside(path, ending).unlink(missing_ok=True)


def _inherit_access(path: Path, old: os.stat_result) -> None:
    with suppress(PermissionError):  # only root can give a file away
        os.chown(path, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
    with suppress(PermissionError):  # FAT has no modes
        path.chmod(old.st_mode)
