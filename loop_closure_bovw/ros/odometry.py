"""Where the robot is, and where its cameras sit: odometry and the static transforms."""

import threading
from dataclasses import replace
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node

from ..config import Config
from ..geometry.sensors import Sensors
from ..inputs.images import stamp_ns
from ..inputs.odometry import MAX_GAP_NS, Mountings, Trajectory
from ..recordings.recording import EncodedFrame
from .cameras import REWIND_NS
from .subscription import Subscription

KEPT_POSES = 4000
WAIT_SECONDS = 0.05  # for the odometry that follows an image


class OdometryInput:
    def __init__(self, node: Node, config: Config) -> None:
        self.odom_frame = ""
        self._mountings, self._trajectory = Mountings(config), Trajectory()
        self._changed = threading.Condition()
        self._odometry = Subscription(node, "odom", [Odometry], self._on_odometry)
        self._transforms = Subscription(node, "/tf_static", [], self._on_transforms, latched=True)
        self._always = config.pose_frame == "body"

    def refresh(self) -> None:
        self._odometry.refresh()
        if self._always or self._odometry.publishers:
            self._transforms.refresh()

    def completed(self, sensors: Sensors, encoded: EncodedFrame) -> Sensors:
        """With the odometry at the frame's stamp and its camera's mounting, where known."""

        def ready() -> bool:
            stamps = self._trajectory.stamps
            return not stamps or not 0 < encoded.stamp_ns - stamps[-1] <= MAX_GAP_NS

        with self._changed:
            self._changed.wait_for(ready, WAIT_SECONDS)
            mounting = self._mountings.body_T_camera(encoded.frame_id, self._trajectory.body_frame)
            return replace(
                sensors, odom_T_body=self._trajectory.at(encoded.stamp_ns), body_T_camera=mounting
            )

    def _on_odometry(self, message: Odometry) -> None:
        with self._changed:
            way = self._trajectory
            if way.stamps and way.stamps[-1] - stamp_ns(message.header.stamp) > REWIND_NS:
                way = self._trajectory = Trajectory()
            way.add_message(message)
            del way.stamps[:-KEPT_POSES], way.numbers[:-KEPT_POSES]
            self.odom_frame = message.header.frame_id
            self._changed.notify()

    def _on_transforms(self, message: Any) -> None:
        with self._changed:
            self._mountings.add_message(message)
