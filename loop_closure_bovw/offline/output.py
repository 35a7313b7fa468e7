"""Output folders, and the table of loops."""

import csv
import fcntl
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from ..errors import BovwError
from ..geometry.pose import to_numbers
from ..outcome import Loop

MARKER = ".bovw"  # holds the name of the command that made the folder
LOOP_COLUMNS = (
    *("query_frame", "match_frame", "query_stamp", "match_stamp", "query_session", "match_session"),
    *("confidence", "inliers", "published", "pose_kind", "tx", "ty", "tz", "qx", "qy", "qz", "qw"),
    *("pose_frame", "query_index", "match_index", "pose_reason", "recogniser", "followed"),
)


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Keep other commands out of a folder of results. One that was made for nothing goes again."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    if not made and not folder.is_dir():
        raise BovwError(f"{folder} is a file, not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        raise BovwError(f"another bovw command is writing to {folder}; wait for it") from None
    try:
        yield
    finally:
        with suppress(OSError):
            for path in made:
                path.rmdir()
        os.close(handle)


def check_folder(
    folder: Path, command: str, names: Collection[str], keep: Collection[Path] = ()
) -> list[Path]:
    """Refuse a folder that holds anything but this command's earlier results; returns those.

    `names` are glob patterns of what it writes. Files in `keep` may lie there and stay.
    """
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise BovwError(f"--out {folder} is a file, not a folder")
    marker, kept = folder / MARKER, {path.resolve() for path in keep}
    ours = marker.is_file() and marker.read_text() == command
    held = [p for p in sorted(folder.iterdir()) if p != marker and p.resolve() not in kept]
    for path in held:
        if not (ours and path.is_file() and any(map(path.match, names))):
            raise BovwError(
                f"{folder} holds other files, such as {path.name}; choose another --out"
            )
    return held


def claim_folder(
    folder: Path, command: str, names: Collection[str], keep: Collection[Path] = ()
) -> None:
    """Make the folder, or clear it of this command's earlier results."""
    for path in check_folder(folder, command, names, keep):
        path.unlink()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_text(command)


def stamp_text(stamp_ns: int) -> str:
    """Seconds with nine decimals, exactly."""
    seconds, rest = divmod(abs(stamp_ns), 10**9)
    return f"{'-' * (stamp_ns < 0)}{seconds}.{rest:09d}"


class LoopTable:
    """loops.csv, a row at a time."""

    def __init__(self, file: TextIO) -> None:
        self._rows = csv.writer(file, lineterminator="\n")
        self._rows.writerow(LOOP_COLUMNS)

    def add(
        self, loop: Loop, query_index: int | None = None, match_index: int | None = None
    ) -> None:
        query, match, pose = loop.query, loop.match, loop.pose
        numbers = (
            [""] * 7
            if pose.kind == "none"
            else [f"{n:.9f}" for n in to_numbers(pose.match_T_query)]
        )
        self._rows.writerow(
            (
                *(
                    query.position,
                    match.position,
                    stamp_text(query.stamp_ns),
                    stamp_text(match.stamp_ns),
                ),
                *(query.session, match.session, f"{loop.confidence:.6f}", loop.inliers),
                *(str(loop.published).lower(), pose.kind, *numbers),
                *("body" if pose.in_body_frame else "camera", query_index, match_index),
                *(pose.reason, loop.recogniser, str(loop.followed).lower()),
            )
        )
