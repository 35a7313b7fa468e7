"""Poses over time, and the files that hold them."""

import bisect
import re
from pathlib import Path

import numpy as np

from ..errors import BovwError
from ..geometry.pose import from_numbers, interpolated, to_numbers
from .tables import Table, read_table, split_fields

MAX_GAP_NS = 2 * 10**9  # between two poses that are interpolated
MAX_METRES = 1e9  # from the origin
NEAR_NS = 20_000_000  # a pose this close to a stamp serves where there is none on its other side
MAX_SECONDS = 9e9  # a larger stamp is in nanoseconds
POSE_FORMATS = (
    "TUM (8 values a row), KITTI (12), TartanAir (7), EuRoC (17), TUM-VI (8), VINS (8 or 11), "
    "and any table whose heading names time, x, y, z and a quaternion"
)
# The names of a heading's columns, in the order of TUM's.
_COLUMNS = (
    r"%?(t|time|timestamp|stamp|field\.header\.stamp)",
    *(rf"(|t|p|p_|p_\w+_|pos_|.*position[._]){axis}" for axis in "xyz"),
    *(rf"(q|q_|q_\w+_|quat_|.*orientation[._]){axis}" for axis in "xyzw"),
)
# TartanAir's poses are of the camera with x ahead, y right and z down.
_NED_T_OPTICAL = from_numbers([0, 0, 0, 0.5, 0.5, 0.5, 0.5])

StampedPose = tuple[int, np.ndarray]  # nanoseconds and a (4, 4) pose


def pose_at(stamp: int, before: StampedPose | None, after: StampedPose | None) -> np.ndarray | None:
    """Between the poses on either side of a stamp, or else one that is very near to it."""
    if before and after and (gap := after[0] - before[0]) <= MAX_GAP_NS:
        return interpolated(before[1], after[1], (stamp - before[0]) / gap)
    return next((end[1] for end in (before, after) if end and abs(end[0] - stamp) <= NEAR_NS), None)


class Trajectory:
    """Poses by stamp, or one per frame when the file has no stamps."""

    def __init__(self, by_position: bool = False) -> None:
        self.stamps: list[int] = []
        self.numbers: list[np.ndarray] = []  # x y z qx qy qz qw
        self.by_position = by_position
        self.body_T_camera: np.ndarray | None = None  # where the file's format fixes it

    def add(self, stamp: int, numbers: np.ndarray) -> None:
        """Keeps the stamps in order."""
        at = bisect.bisect(self.stamps, stamp)
        self.stamps.insert(at, stamp)
        self.numbers.insert(at, numbers)

    def at(self, stamp: int, position: int = 0) -> np.ndarray | None:
        """The (4, 4) pose of the frame with this stamp and position, if it is known."""
        if self.by_position:
            return from_numbers(self.numbers[position]) if position < len(self.numbers) else None
        n = bisect.bisect(self.stamps, stamp)
        before, after = (
            (self.stamps[end], from_numbers(self.numbers[end]))
            if 0 <= end < len(self.stamps)
            else None
            for end in (n - 1, n)
        )
        return pose_at(stamp, before, after)


def read_trajectory(path: Path) -> Trajectory:
    """A file in one of POSE_FORMATS."""
    table = read_table(path)
    width, named_w_first = table.width(), _named_w_first(table)
    if not table.rows:
        raise BovwError(f"{path} holds no poses. Taken are those of {POSE_FORMATS}.")
    is_named = named_w_first is not None and width >= 8
    if width not in (7, 8, 11, 12, 17) and not is_named:
        raise BovwError(f"{path} has {width} values a row. Taken are the poses of {POSE_FORMATS}.")
    trajectory = Trajectory(by_position=width in (7, 12) and not is_named)
    stamps: range | list[int] = range(len(table.rows))
    if trajectory.by_position:
        values, w_first = table.numbers(range(width)), named_w_first
        trajectory.body_T_camera = _NED_T_OPTICAL if width == 7 else None
    else:
        named = _named_columns(table, width)
        time, *others = named or range(8)
        values = table.numbers(others)
        in_ns = "[ns]" in "".join(table.heading[-1:]) or table.numbers([time]).max() > MAX_SECONDS
        stamps = table.stamps_ns(1 if in_ns else 10**9, time)
        # ORB-SLAM also writes nanoseconds, but with spaces and with w last.
        w_first = named_w_first if is_named else width > 8 or (in_ns and table.has_commas)
        w_first = w_first and not named
    for line, stamp, row in zip(table.lines, stamps, values, strict=True):
        is_matrix = len(row) == 12
        turn = np.linalg.det(row.reshape(3, 4)[:, :3]) if is_matrix else np.linalg.norm(row[3:])
        if abs(turn - 1) > 0.1:
            raise table.fault(line, "this is not a rotation")
        if np.abs(row).max() > MAX_METRES:
            raise table.fault(line, f"this is further than the limit of {MAX_METRES:.0e} metres")
        if is_matrix:
            row = to_numbers(np.vstack([row.reshape(3, 4), (0, 0, 0, 1)]))
        trajectory.add(stamp, row[[0, 1, 2, 4, 5, 6, 3]] if w_first and not is_matrix else row)
    return trajectory


def _named_columns(table: Table, width: int) -> list[int] | None:
    """Where a heading that names every column has those of a TUM file.

    Of several stamps the last counts: `rostopic echo -p` gives the time of arrival first.
    """
    for line in reversed(table.heading):
        names = split_fields(re.sub(r"\[.*?\]|\(.*?\)", "", line.lstrip("# ")))
        times, *others = (
            [n for n, name in enumerate(names) if re.fullmatch(pattern, name)]
            for pattern in _COLUMNS
        )
        if len(names) == width and times and all(len(found) == 1 for found in others):
            return [times[-1], *(found[0] for found in others)]
    return None


def _named_w_first(table: Table) -> bool | None:
    """Whether the heading names a quaternion's w before its x; None if it names no quaternion."""
    for line in reversed(table.heading):
        parts = re.findall(r"\b(?:q|q_|q_\w+_|quat_|orientation[._])([wx])\b", line)
        if {*parts} == {"w", "x"}:
            return bool(parts[0] == "w")
    return None
