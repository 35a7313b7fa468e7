"""Ground truth, from a file of any kind that the field uses."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import BovwError
from ..inputs.images import read_image
from ..inputs.odometry import read_trajectory
from ..inputs.tables import Table, read_table
from ..recordings.folders import IMAGE_SUFFIXES
from ..recordings.recording import Recording


@dataclass(frozen=True)
class Limits:
    min_gap: int | None = None  # frames; None takes the file's own, or DEFAULT_GAP
    max_distance: float = 10.0  # metres
    max_angle: float = 60.0  # degrees between viewing directions
    drift: float = 0.0  # of the way between two poses, which is added to max_distance


DEFAULT_GAP = 20
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Truth:
    min_gap: int  # a loop between frames nearer than this is left out of the score
    required: frozenset[int]  # queries that count for recall
    is_correct: Callable[[int, int], bool | None]  # for a query and a match; None if unknown
    positions: dict[int, np.ndarray] | None = None  # of frames, where the truth is poses

    def judge(self, query: int, match: int) -> bool | None:
        """None for a loop that is left out."""
        return None if query - match < self.min_gap else self.is_correct(query, match)

    def of_frames(self, kept: Sequence[int]) -> "Truth":
        """For a run that took only the frames with these numbers, and counts them from 0."""
        places = self.positions or {}

        def is_correct(query: int, match: int) -> bool | None:
            return self.judge(kept[query], kept[match]) if query < len(kept) else None

        return Truth(
            min(self.min_gap, 1),
            frozenset(index for index, frame in enumerate(kept) if frame in self.required),
            is_correct,
            {index: places[frame] for index, frame in enumerate(kept) if frame in places} or None,
        )


def read_truth(path: Path, limits: Limits, stamps_ns: Callable[[], Sequence[int]]) -> Truth:
    """`stamps_ns` gives the run's frames. Only poses need them; others are checked against them."""
    stamps = stamps_ns()
    table = None if path.suffix.lower() in (".mat", *IMAGE_SUFFIXES) else read_table(path)
    if table is None or _is_matrix(table):
        matrix = _read_matrix(path) if table is None else table.numbers(range(table.width())) > 0
        if matrix.shape[0] != matrix.shape[1]:
            raise BovwError(
                f"{path} is {matrix.shape[1]}x{matrix.shape[0]}; a loop matrix is square"
            )
        _check_length(path, len(matrix), stamps)
        truth = _from_matrix(matrix, limits)
    elif (columns := table.columns("query", "first", "last", "required")) or table.width() == 4:
        rows = table.numbers(columns or range(4), whole=True)
        _check_numbers(table, rows[:, :1], stamps)
        truth = _from_ranges(table, rows, limits)
    elif table.width() == 2:
        rows = table.numbers(range(2), whole=True)
        _check_numbers(table, rows, stamps)
        truth = _from_pairs(rows.max(axis=1), rows.min(axis=1), _gap(table, limits, 1))
    elif table.width() >= 7:
        trajectory = read_trajectory(path)
        if trajectory.by_position:
            _check_length(path, len(trajectory.numbers), stamps)
        poses = [trajectory.at(stamp, n) for n, stamp in enumerate(stamps)]
        mounting = np.eye(4) if trajectory.body_T_camera is None else trajectory.body_T_camera
        return from_poses(poses, limits, mounting[:3, 2])
    else:
        raise BovwError(
            f"{path} has {len(table.rows)} rows of {table.width()} values; expected pairs (2), "
            "revisits (4), poses (7 or more) or a square matrix of 0 and 1"
        )
    if (limits.max_distance, limits.max_angle) != (Limits.max_distance, Limits.max_angle):
        log.warning("--max-distance and --max-angle do not apply, because %s has no poses.", path)
    return truth


def from_poses(all_poses: Sequence[np.ndarray | None], limits: Limits, ahead: np.ndarray) -> Truth:
    """A loop is correct within the limits, and required where an old frame lies within half.

    Unless a gap is given, the camera must have left the limits since that frame.
    Each frame has a (4, 4) pose or None. `ahead` is the viewing direction in a pose's own frame.
    """
    from scipy.spatial import cKDTree

    known = {frame: pose for frame, pose in enumerate(all_poses) if pose is not None}
    if not known:
        raise BovwError("the poses and the frames have no stamps in common")
    if missing := len(all_poses) - len(known):
        log.warning("%d of %d frames have no pose, and are not scored.", missing, len(all_poses))
    frames, poses = np.array(list(known)), np.array(list(known.values()))
    places, views = poses[:, :3, 3], poses[:, :3, :3] @ ahead
    way = np.append(0, np.linalg.norm(np.diff(places, axis=0), axis=1).cumsum())
    rows = {frame: row for row, frame in enumerate(known)}
    gap = DEFAULT_GAP if limits.min_gap is None else limits.min_gap
    tree, required = cKDTree(places), set()

    def within(row: int, part: float) -> np.ndarray:
        """The rows inside this part of the limits."""
        near = np.array(tree.query_ball_point(places[row], part * limits.max_distance))
        return near[views[near] @ views[row] >= np.cos(np.radians(part * limits.max_angle))]

    def has_left(row: int, since: int) -> bool:
        inside = within(row, 1)
        return bool(np.count_nonzero((since <= inside) & (inside < row)) < row - since)

    for row, frame in enumerate(known):
        oldest = within(row, 0.5).min(initial=row)
        if frames[oldest] <= frame - gap and (limits.min_gap is not None or has_left(row, oldest)):
            required.add(frame)

    def is_correct(query: int, match: int) -> bool | None:
        if query not in rows or match not in rows:
            return None
        a, b = rows[query], rows[match]
        reach = limits.max_distance + limits.drift * abs(way[a] - way[b])
        facing = views[a] @ views[b] >= np.cos(np.radians(limits.max_angle))
        return bool(facing and np.linalg.norm(places[a] - places[b]) <= reach)

    return Truth(gap, frozenset(required), is_correct, dict(zip(known, places, strict=True)))


def from_odometry(recording: Recording, limits: Limits) -> Truth:
    """A recording's odometry, standing in for true poses."""
    sensors = [frame.sensors for frame in recording.encoded_frames()]
    mounting = next((s.body_T_camera for s in sensors if s.body_T_camera is not None), None)
    forward = np.eye(3)[0 if recording.odometry_is_ros else 2]
    ahead = forward if mounting is None else mounting[:3, 2]
    return from_poses([s.odom_T_body for s in sensors], limits, ahead)


def _is_matrix(table: Table) -> bool:
    size = len(table.rows)
    is_square = size > 4 and len(table.rows[0]) == size
    return is_square and bool(np.isin(table.numbers(range(table.width())), (0, 1)).all())


def _check_length(path: Path, frames: int, stamps: Sequence[int]) -> None:
    if stamps and frames != len(stamps):
        raise BovwError(f"the truth {path} has {frames} frames, and the run has {len(stamps)}")


def _check_numbers(table: Table, frames: np.ndarray, stamps: Sequence[int]) -> None:
    for line, low, high in zip(table.lines, frames.min(axis=1), frames.max(axis=1), strict=True):
        if low < 0:
            raise table.fault(line, f"frames are numbered from 0, so there is no frame {low}")
        if stamps and high >= len(stamps):
            problem = f"the truth names frame {high}, but the run has {len(stamps)} frames, from 0"
            raise table.fault(line, problem)


def _gap(table: Table, limits: Limits, default: int) -> int:
    stated = re.search(r"min_gap\W+(\d+)", " ".join(table.heading))
    return limits.min_gap if limits.min_gap is not None else int(stated[1]) if stated else default


def _from_ranges(table: Table, rows: np.ndarray, limits: Limits) -> Truth:
    ranges = defaultdict(list)
    for line, (query, first, last, required) in zip(table.lines, rows.tolist(), strict=True):
        if not (0 <= first <= last and query >= 0 and required in (0, 1)):
            raise table.fault(line, "expected query, first <= last, and required as 0 or 1")
        ranges[query].append(range(first, last + 1))
    needed = frozenset(rows[rows[:, 3] == 1, 0].tolist())
    return Truth(
        _gap(table, limits, 1), needed, lambda q, m: any(m in span for span in ranges.get(q, ()))
    )


def _from_pairs(queries: np.ndarray, matches: np.ndarray, gap: int) -> Truth:
    pairs = set(zip(queries.tolist(), matches.tolist(), strict=True))
    return Truth(
        gap, frozenset(queries[queries - matches >= gap].tolist()), lambda q, m: (q, m) in pairs
    )


def _from_matrix(matrix: np.ndarray, limits: Limits) -> Truth:
    """From booleans, which may fill either triangle or both."""
    gap = DEFAULT_GAP if limits.min_gap is None else limits.min_gap
    earlier = np.tril(matrix | matrix.T)
    required = np.flatnonzero(np.tril(earlier, -gap).any(axis=1)).tolist()
    return Truth(gap, frozenset(required), lambda q, m: q < len(earlier) and bool(earlier[q, m]))


def _read_matrix(path: Path) -> np.ndarray:
    """In an image, the rarer of dark and bright marks the loops."""
    if path.suffix.lower() == ".mat":
        matrix = _read_mat(path) != 0
        return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    image = read_image(path)
    image = image.max(axis=2) if image.ndim == 3 else image
    bright = image > image.max() / 2
    return ~bright if np.count_nonzero(bright) > bright.size / 2 else bright


def _read_mat(path: Path) -> Any:
    """A dense or a sparse matrix."""
    from scipy.io import loadmat

    try:
        content = loadmat(str(path), appendmat=False)
    except Exception as error:  # its errors have no common type
        raise BovwError(f"cannot read {path} as a MATLAB file: {error}") from None
    found = {
        name: v
        for name, v in content.items()
        if getattr(v, "ndim", 0) == 2 and v.shape[0] == v.shape[1] > 1
    }
    if len(found) != 1:
        raise BovwError(f"{path} must hold one square matrix; it has: {', '.join(found) or 'none'}")
    return next(iter(found.values()))
