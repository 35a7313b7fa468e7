"""Poses over time, and how cameras are mounted."""

import bisect
from pathlib import Path
from typing import Any

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..geometry.pose import from_numbers, interpolated, inverse, to_numbers
from .images import stamp_ns
from .tables import read_table, split_fields

MAX_GAP_NS = 2 * 10**9  # between two poses that are interpolated
MAX_METRES = 1e9  # from the origin
NEAR_NS = 20_000_000  # a pose this close to a stamp serves where there is none on its other side


class Trajectory:
    """Poses by stamp, or one per frame when read from a KITTI file."""

    def __init__(self, by_position: bool = False) -> None:
        self.stamps: list[int] = []
        self.numbers: list[np.ndarray] = []  # x y z qx qy qz qw
        self.by_position = by_position
        self.body_frame = ""

    def add(self, stamp: int, numbers: np.ndarray) -> None:
        """Keeps the stamps in order. What is not a pose is left out."""
        if np.isfinite(numbers).all() and numbers[3:].any():
            at = bisect.bisect(self.stamps, stamp)
            self.stamps.insert(at, stamp)
            self.numbers.insert(at, numbers)

    def add_message(self, message: Any) -> None:
        """From an Odometry, PoseStamped or PoseWithCovarianceStamped."""
        pose = getattr(message.pose, "pose", message.pose)
        self.body_frame = getattr(message, "child_frame_id", "")
        self.add(stamp_ns(message.header.stamp), _numbers(pose.position, pose.orientation))

    def at(self, stamp: int, position: int = 0) -> np.ndarray | None:
        """The (4, 4) pose of the frame with this stamp and position, if it is known."""
        if self.by_position:
            return from_numbers(self.numbers[position]) if position < len(self.numbers) else None
        after = bisect.bisect(self.stamps, stamp)
        ends = [n for n in (after - 1, after) if 0 <= n < len(self.stamps)]
        if len(ends) == 2 and (gap := self.stamps[after] - self.stamps[after - 1]) <= MAX_GAP_NS:
            start, end = (from_numbers(self.numbers[n]) for n in ends)
            return interpolated(start, end, (stamp - self.stamps[after - 1]) / gap)
        near = [n for n in ends if abs(self.stamps[n] - stamp) <= NEAR_NS]
        return from_numbers(self.numbers[near[0]]) if near else None


def read_trajectory(path: Path) -> Trajectory:
    """A TUM file (stamp x y z qx qy qz qw) or a KITTI one (a 3x4 matrix per frame)."""
    table = read_table(path)
    width = len(table.rows[0]) if table.rows else 0
    if width not in (8, 12):
        raise BovwError(f"{path} has {width} values a row; TUM poses have 8 and KITTI poses 12")
    trajectory, values = Trajectory(by_position=width == 12), table.numbers(range(width))
    stamps = range(len(values)) if width == 12 else table.stamps_ns()
    for line, stamp, row in zip(table.lines, stamps, values, strict=True):
        turn = np.linalg.det(row.reshape(3, 4)[:, :3]) if width == 12 else np.linalg.norm(row[4:])
        if abs(turn - 1) > 0.1:
            raise table.fault(line, "this is not a rotation")
        if np.abs(row[1:]).max() > MAX_METRES:
            raise table.fault(line, f"this is further than the limit of {MAX_METRES:.0e} metres")
        trajectory.add(stamp, to_numbers(row.reshape(3, 4)) if width == 12 else row[1:])
    return trajectory


class Mountings:
    """Where cameras sit on the body: by parameter, or else by the static transforms."""

    def __init__(self, config: Config) -> None:
        self._body_frame = config.body_frame
        self._parents: dict[str, tuple[str, np.ndarray]] = {}
        self._given = _parse_mounting(config.camera_mounting) if config.camera_mounting else None

    def add_message(self, message: Any) -> None:
        """From a TFMessage."""
        for link in message.transforms:
            numbers = _numbers(link.transform.translation, link.transform.rotation)
            if np.isfinite(numbers).all() and numbers[3:].any():
                parent = link.header.frame_id.lstrip("/")
                self._parents[link.child_frame_id.lstrip("/")] = parent, from_numbers(numbers)

    def body_T_camera(self, camera_frame: str, body_frame: str = "") -> np.ndarray | None:
        if self._given is not None:
            return self._given
        (root, root_T_body), (other, root_T_camera) = map(
            self._to_root, (body_frame or self._body_frame, camera_frame)
        )
        return inverse(root_T_body) @ root_T_camera if root == other else None

    def _to_root(self, frame: str) -> tuple[str, np.ndarray]:
        frame, root_T_frame = frame.lstrip("/"), np.eye(4)
        for _ in range(len(self._parents)):  # bounded, in case the links form a ring
            if frame not in self._parents:
                break
            frame, parent_T_frame = self._parents[frame]
            root_T_frame = parent_T_frame @ root_T_frame
        return frame, root_T_frame


def _numbers(place: Any, turn: Any) -> np.ndarray:
    return np.array([place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w])


def _parse_mounting(text: str) -> np.ndarray:
    try:
        numbers = np.array(split_fields(text.strip("[] ")), float)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) != 7 or not np.isfinite(numbers).all() or not numbers[3:].any():
        raise BovwError(f"camera_mounting must be 'x y z qx qy qz qw', not {text!r}")
    return from_numbers(numbers)
