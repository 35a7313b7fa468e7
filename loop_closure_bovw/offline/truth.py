"""Ground truth, from a file of any kind that the field uses."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import BovwError
from ..inputs.images import read_image
from ..inputs.odometry import Trajectory, read_trajectory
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


@dataclass(frozen=True)
class Truth:
    min_gap: int  # a loop between frames nearer than this is left out of the score
    required: frozenset[int]  # queries that count for recall
    is_correct: Callable[[int, int], bool | None]  # for a query and a match; None if unknown
    positions: dict[int, np.ndarray] | None = None  # of frames, where the truth is poses

    def judge(self, query: int, match: int) -> bool | None:
        """None for a loop that is left out."""
        return None if query - match < self.min_gap else self.is_correct(query, match)


def read_truth(path: Path, limits: Limits, stamps_ns: Callable[[], Sequence[int]]) -> Truth:
    """`stamps_ns` gives the run's frames, which only poses need."""
    if path.suffix.lower() == ".mat":
        return _from_matrix(_read_mat(path), path, limits)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        image = read_image(path)
        image = image.max(axis=2) if image.ndim == 3 else image
        bright = image > image.max() / 2
        return _from_matrix(~bright if bright.mean() > 0.5 else bright, path, limits)
    table = read_table(path)
    if columns := table.columns("query", "first", "last", "required"):
        return _from_ranges(table, table.numbers(columns, whole=True), limits)
    if not table.rows:
        raise BovwError(f"{path} has no rows of numbers")
    width = len(table.rows[0])
    if (
        width == len(table.rows) > 4
        and np.isin(matrix := table.numbers(range(width)), (0, 1)).all()
    ):
        return _from_matrix(matrix, path, limits)
    if width == 4:
        return _from_ranges(table, table.numbers(range(4), whole=True), limits)
    if width == 2:
        pairs = np.sort(table.numbers(range(2), whole=True), axis=1)
        return _from_pairs(pairs[:, 1], pairs[:, 0], _gap(table, limits, 1))
    if width in (8, 12):
        return from_poses(read_trajectory(path), stamps_ns(), limits)
    raise BovwError(
        f"{path} has {len(table.rows)} rows of {width} values; expected pairs (2), revisits (4), "
        "TUM poses (8), KITTI poses (12) or a square matrix of 0 and 1"
    )


def from_poses(
    trajectory: Trajectory,
    stamps_ns: Sequence[int],
    limits: Limits,
    ahead: np.ndarray | None = None,
) -> Truth:
    """A loop is correct within the limits, and required where an old frame lies within half.

    `ahead` is the viewing direction in the poses' own frame; by default their z axis.
    """
    from scipy.spatial import cKDTree

    known = {n: pose for n, t in enumerate(stamps_ns) if (pose := trajectory.at(t, n)) is not None}
    if not known:
        raise BovwError("the poses and the frames have no stamps in common")
    frames, poses = np.array(list(known)), np.array(list(known.values()))
    places, views = poses[:, :3, 3], poses[:, :3, :3] @ ((0, 0, 1) if ahead is None else ahead)
    way = np.append(0, np.linalg.norm(np.diff(places, axis=0), axis=1).cumsum())
    rows = {frame: row for row, frame in enumerate(known)}
    gap = DEFAULT_GAP if limits.min_gap is None else limits.min_gap
    tree, required = cKDTree(places), set()
    for row, frame in enumerate(known):
        near = np.array(tree.query_ball_point(places[row], limits.max_distance / 2))
        facing = views[near] @ views[row] >= np.cos(np.radians(limits.max_angle / 2))
        if (facing & (frames[near] <= frame - gap)).any():
            required.add(frame)

    def is_correct(query: int, match: int) -> bool | None:
        if query not in rows or match not in rows:
            return None
        a, b = rows[query], rows[match]
        reach = limits.max_distance + limits.drift * abs(way[a] - way[b])
        facing = views[a] @ views[b] >= np.cos(np.radians(limits.max_angle))
        return bool(facing and np.linalg.norm(places[a] - places[b]) <= reach)

    return Truth(gap, frozenset(required), is_correct, dict(zip(known, places, strict=True)))


def from_odometry(recording: Recording, stamps_ns: Sequence[int], limits: Limits) -> Truth:
    """A recording's odometry, standing in for true poses."""
    assert recording.odometry is not None
    mounting = next(recording.encoded_frames()).sensors.body_T_camera
    # Odometry that names a body frame follows ROS, where x is ahead.
    forward = np.eye(3)[0 if recording.odometry.body_frame else 2]
    return from_poses(
        recording.odometry, stamps_ns, limits, forward if mounting is None else mounting[:3, 2]
    )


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


def _from_matrix(matrix: np.ndarray, path: Path, limits: Limits) -> Truth:
    if matrix.shape[0] != matrix.shape[1]:
        raise BovwError(f"{path} is {matrix.shape[1]}x{matrix.shape[0]}; a loop matrix is square")
    rows, columns = matrix.nonzero()
    gap = DEFAULT_GAP if limits.min_gap is None else limits.min_gap
    return _from_pairs(np.maximum(rows, columns), np.minimum(rows, columns), gap)


def _read_mat(path: Path) -> np.ndarray:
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
