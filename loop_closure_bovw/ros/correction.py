"""The corrected pose as messages: the transform of REP 105, the pose and the path."""

from collections import deque
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import (
    Point,
    Pose,
    PoseStamped,
    PoseWithCovarianceStamped,
    Quaternion,
    Transform,
    TransformStamped,
    Vector3,
)
from nav_msgs.msg import Path
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool, Header
from tf2_msgs.msg import TFMessage

from ..config import Config
from ..geometry.pose import inverse, to_numbers
from ..graph.corrector import NO_ODOMETRY
from ..graph.g2o import numbers_of
from ..graph.recorder import Fix, GraphRecorder
from ..maps.keyframe import Frame
from ..maps.odometer import Odometer
from .counters import Counters
from .odometry import OdometryInput
from .publishing import publisher

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Each pose of a path costs Python time. So a long one is thinned, and while nobody listens it is
# renewed only after so long for each pose, or if a correction has moved the robot this far.
PATH_POSES, PATH_NS, UNHEARD_NS_PER_POSE, PATH_METRES = 1000, 10**9, 20_000_000, 0.2
FRAMES_WITHOUT_ODOMETRY = 10  # after which the log says so
REMEMBERED_TRANSFORMS = 1000  # of ours, to tell them from another node's when they come back


class Correction:
    """`frame` runs on the worker's thread, and all else on the executor's."""

    def __init__(
        self,
        node: Node,
        config: Config,
        corrector: GraphRecorder,
        odometry: OdometryInput,
        counters: Counters,
    ) -> None:
        self._log, self._map_frame = node.get_logger(), config.map_frame.lstrip("/")
        self._corrector, self._odometry, self._counters = corrector, odometry, counters
        self._poses = publisher(node, PoseWithCovarianceStamped, "~/pose", LATCHED)
        self._paths = publisher(node, Path, "~/path", LATCHED)
        self._states = publisher(node, Bool, "~/localised", LATCHED)
        self._seeds = None
        if config.seed_initial_pose:
            self._seeds = publisher(node, PoseWithCovarianceStamped, "initialpose", 1)
        if config.publish_transform:
            self._transforms = publisher(node, TFMessage, "/tf", 100)
            odometry.on_pose(self._on_odometry)
            odometry.on_transforms.append(self._on_transforms)
        self._map_T_odom: np.ndarray | None = None
        self._odometer = Odometer()
        self._jump_ns: int | None = None  # the stamp of a jump that no frame has followed yet
        self._sent: deque[tuple[int, int, float]] = deque(maxlen=REMEMBERED_TRANSFORMS)
        self._parents: dict[str, str] = {}  # by child, in the transforms of other nodes
        self._lost, self._seed_due = corrector.lost, True
        self._path: tuple[Fix, int] | None = None  # at which the last path was made, and its length
        self._frames = 0
        self._states.publish(Bool(data=False))

    @property
    def state(self) -> str:
        """For diagnostics."""
        return f"Lost. {self._lost}" if self._lost else "localised"

    def frame(self, frame: Frame, fix: Fix | None) -> None:
        """Publish what follows from a frame."""
        if (lost := self._corrector.lost) != self._lost:
            self._changed(lost, fix)
        self._frames += 1
        if lost == NO_ODOMETRY and self._frames == FRAMES_WITHOUT_ODOMETRY:
            self._log.warning(f"{lost} correct_drift needs the topic odom, or odom_frame.")
        if fix is None:
            return
        self._map_T_odom = fix.map_T_odom
        if self._jump_ns is not None and fix.stamp_ns >= self._jump_ns:
            self._jump_ns = None
        message = PoseWithCovarianceStamped(header=self._header(fix.stamp_ns))
        axes = np.kron(np.eye(2), fix.map_T_body[:3, :3])  # the message wants the map's axes
        message.pose.pose = _pose(to_numbers(fix.map_T_body).tolist())
        message.pose.covariance = (axes @ fix.covariance @ axes.T).ravel()
        self._poses.publish(message)
        # AMCL's subscription is not latched, so the seed waits for it.
        if self._seed_due and self._seeds and self._seeds.get_subscription_count():
            self._seeds.publish(message)
            self._seed_due = False
        if self._path_due(fix):
            self._path = fix, self._publish_path(self._corrector.path(frame.session), message)

    def _path_due(self, fix: Fix) -> bool:
        if self._path is None:
            return True
        then, poses = self._path
        uncorrected = then.map_T_odom @ inverse(fix.map_T_odom) @ fix.map_T_body
        moved = np.linalg.norm((uncorrected - fix.map_T_body)[:3, 3])
        wait = 0 if self._paths.get_subscription_count() else poses * UNHEARD_NS_PER_POSE
        return bool(moved > PATH_METRES or abs(fix.stamp_ns - then.stamp_ns) >= max(wait, PATH_NS))

    def _publish_path(self, vertices: np.ndarray, latest: Any) -> int:
        vertices = vertices[:: len(vertices) // PATH_POSES + 1]
        numbers = numbers_of(vertices["map_T_body"]).tolist()
        poses = [
            PoseStamped(header=self._header(stamp), pose=_pose(row))
            for stamp, row in zip(vertices["stamp_ns"].tolist(), numbers, strict=True)
        ]
        if not poses or poses[-1].header != latest.header:
            poses.append(PoseStamped(header=latest.header, pose=latest.pose.pose))
        self._paths.publish(Path(header=latest.header, poses=poses))
        return len(poses)

    def _changed(self, lost: str, fix: Fix | None) -> None:
        if bool(lost) != bool(self._lost):
            self._states.publish(Bool(data=not lost))
        self._lost = lost
        if fix is None:
            self._map_T_odom, self._seed_due = None, True
            self._log.warning(self.state)
        else:
            x, y, z = fix.map_T_body[:3, 3]
            self._log.info(f"Localised at {x:.2f}, {y:.2f}, {z:.2f} in {self._map_frame}.")

    def _on_odometry(self, stamp_ns: int, odom_T_body: np.ndarray) -> None:
        before, self._odometer = self._odometer, self._odometer.moved_to(odom_T_body, stamp_ns)
        if before.stretch != self._odometer.stretch:  # the graph learns of it only with a frame
            self._jump_ns = stamp_ns
        self._warn_of_rival()
        child, map_T_odom = self._odometry.odom_frame, self._map_T_odom
        if child in ("", self._map_frame):
            self._counters.say_once(
                f"No transform is published, because the odometry's frame is {child!r}. It needs "
                "a name, and another one than map_frame."
            )
        elif map_T_odom is not None and self._jump_ns is None and stamp_ns != before.time_ns:
            x, y, z, *turn = to_numbers(map_T_odom).tolist()
            moved = Transform(translation=Vector3(x=x, y=y, z=z), rotation=_quaternion(turn))
            entry = TransformStamped(
                header=self._header(stamp_ns), child_frame_id=child, transform=moved
            )
            self._sent.append(_mark(entry))
            self._transforms.publish(TFMessage(transforms=[entry]))

    def _on_transforms(self, message: Any) -> None:
        for entry in message.transforms:
            parent, child = entry.header.frame_id.lstrip("/"), entry.child_frame_id.lstrip("/")
            if parent != self._map_frame or _mark(entry) not in reversed(self._sent):
                self._parents[child] = parent
        self._warn_of_rival()

    def _warn_of_rival(self) -> None:
        """A static transform comes only once, maybe before odometry has named its frame."""
        if parent := self._parents.get(child := self._odometry.odom_frame):
            self._counters.say_once(
                f"Another node publishes the transform from {parent} to {child}, and a frame can "
                "have only one. Stop that node, or set publish_transform to false."
            )

    def _header(self, stamp_ns: int) -> Header:
        seconds, rest = divmod(stamp_ns, 10**9)
        return Header(stamp=Time(sec=seconds, nanosec=rest), frame_id=self._map_frame)


def _mark(entry: Any) -> tuple[int, int, float]:
    return entry.header.stamp.sec, entry.header.stamp.nanosec, entry.transform.translation.x


def _quaternion(numbers: list[float]) -> Quaternion:
    x, y, z, w = numbers
    return Quaternion(x=x, y=y, z=z, w=w)


def _pose(numbers: list[float]) -> Pose:
    x, y, z, *turn = numbers
    return Pose(position=Point(x=x, y=y, z=z), orientation=_quaternion(turn))
