"""Where the robot is and where its cameras sit, from odometry messages and transforms."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..geometry.pose import from_numbers, inverse
from .images import stamp_ns
from .odometry import pose_at
from .tables import split_fields

KEPT_TRANSFORMS = 500  # of each link


@dataclass(frozen=True, slots=True)
class _Link:
    parent: str
    static: bool
    history: deque[tuple[int, np.ndarray]]  # stamps and x y z qx qy qz qw, as they came

    def parent_T_child(self, stamp: int) -> np.ndarray:
        """At the stamp where the history covers it, and otherwise the latest."""
        after = None
        for before in () if self.static else reversed(self.history):
            if before[0] <= stamp:
                ends = (end and (end[0], from_numbers(end[1])) for end in (before, after))
                if (pose := pose_at(stamp, *ends)) is not None:
                    return pose
                break
            after = before
        return from_numbers(self.history[-1][1])


class Body:
    """Messages may be rclpy's or rosbags': only their fields are used."""

    def __init__(self, config: Config) -> None:
        self.odom_frame = config.odom_frame.lstrip("/")  # the frame that odometry is given in
        self.body_frame = config.body_frame.lstrip("/")
        # Each is called with the stamp in nanoseconds and odom_T_body of every new odometry pose.
        self.on_pose: list[Callable[[int, np.ndarray], None]] = []
        self.given_mounting = given_mounting(config)
        self._from_transforms = bool(config.odom_frame)
        self._links: dict[str, _Link] = {}  # by child frame

    @property
    def frames(self) -> list[str]:
        """All that the transforms have named."""
        return sorted({*self._links, *(link.parent for link in self._links.values())})

    def add_pose(self, message: Any) -> None:
        """From an Odometry, PoseStamped or PoseWithCovarianceStamped. A non-pose is left out."""
        pose = getattr(message.pose, "pose", message.pose)
        if (numbers := _numbers(pose.position, pose.orientation)) is not None:
            self.odom_frame = message.header.frame_id.lstrip("/")
            self.body_frame = getattr(message, "child_frame_id", "").lstrip("/") or self.body_frame
            self._announce(stamp_ns(message.header.stamp), from_numbers(numbers))

    def add_transforms(self, message: Any, static: bool) -> None:
        """From a TFMessage."""
        stamps = {}
        for entry in message.transforms:
            numbers = _numbers(entry.transform.translation, entry.transform.rotation)
            if numbers is None:
                continue
            parent, child = entry.header.frame_id.lstrip("/"), entry.child_frame_id.lstrip("/")
            link = self._links.get(child)
            if link is None or (link.parent, link.static) != (parent, static):
                link = self._links[child] = _Link(parent, static, deque(maxlen=KEPT_TRANSFORMS))
            stamps[child] = stamp_ns(entry.header.stamp)
            link.history.append((stamps[child], numbers))
        if self._from_transforms and not static:
            self._follow_odometry(stamps)

    def between(self, a: str, b: str, stamp: int) -> np.ndarray | None:
        """a_T_b, if the transforms connect the two frames."""
        paths = self._paths(a, b)
        if paths is None:
            return None
        top_T_ends = [np.eye(4), np.eye(4)]
        for end, path in enumerate(paths):
            for frame in path:
                top_T_ends[end] = self._links[frame].parent_T_child(stamp) @ top_T_ends[end]
        return inverse(top_T_ends[0]) @ top_T_ends[1]

    def body_T_camera(self, camera_frame: str, stamp: int) -> np.ndarray | None:
        """By the parameter `camera_mounting`, or else by the transforms."""
        if self.given_mounting is not None:
            return self.given_mounting
        return self.between(self.body_frame, camera_frame, stamp)

    def _follow_odometry(self, stamps: dict[str, int]) -> None:
        """The moving link nearest to the odometry's frame sets the pace."""
        up, down = self._paths(self.odom_frame, self.body_frame) or ([], [])
        moving = next((f for f in (*up, *reversed(down)) if not self._links[f].static), None)
        if moving in stamps:
            pose = self.between(self.odom_frame, self.body_frame, stamps[moving])
            assert pose is not None
            self._announce(stamps[moving], pose)

    def _announce(self, stamp: int, odom_T_body: np.ndarray) -> None:
        for listener in self.on_pose:
            listener(stamp, odom_T_body)

    def _paths(self, a: str, b: str) -> tuple[list[str], list[str]] | None:
        """The frames from each end up to, but without, their first common ancestor."""
        first, second = (self._ancestors(frame.lstrip("/")) for frame in (a, b))
        top = next((frame for frame in first if frame in second), None)
        return None if top is None else (first[: first.index(top)], second[: second.index(top)])

    def _ancestors(self, frame: str) -> list[str]:
        chain = [frame]
        while (link := self._links.get(chain[-1])) and link.parent not in chain:
            chain.append(link.parent)
        return chain


def given_mounting(config: Config) -> np.ndarray | None:
    """body_T_camera by the parameter `camera_mounting`, if that is set."""
    if not (text := config.camera_mounting):
        return None
    try:
        numbers = np.array(split_fields(text.strip("[] ")), float)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) != 7 or not _is_pose(numbers):
        raise BovwError(f"camera_mounting must be 'x y z qx qy qz qw', not {text!r}")
    return from_numbers(numbers)


def _numbers(place: Any, turn: Any) -> np.ndarray | None:
    numbers = np.array([place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w])
    return numbers if _is_pose(numbers) else None


def _is_pose(numbers: np.ndarray) -> bool:
    return bool(np.abs(numbers).max() < 1e30 and np.abs(numbers[3:]).max() > 1e-30)
