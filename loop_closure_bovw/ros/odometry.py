"""The topics that say where the robot is and where its cameras sit: odometry and transforms."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node

from ..config import Config
from ..inputs.body import Body
from ..inputs.topics import transform_topics
from .subscription import Subscription

DEPTH = 200  # messages; these are small, and come fast or from many publishers


class OdometryInput:
    def __init__(self, node: Node, config: Config, on_message: Callable[[], None]) -> None:
        """`on_message` is called after each message has been taken in."""
        self.body = Body(config)
        self._node, self._config, self._on_message = node, config, on_message
        topic, types = node.resolve_topic_name("odom"), (Odometry, PoseStamped)
        self._poses = Subscription(
            node, [topic], (*types, PoseWithCovarianceStamped), self._on_pose, depth=DEPTH
        )
        self._transforms: dict[str, Subscription] = {}
        self.on_transforms: list[Callable[[Any], None]] = []  # each is given every TFMessage

    @property
    def odom_frame(self) -> str:
        """The frame that odometry is given in; empty until that is known."""
        return self.body.odom_frame

    @property
    def is_published(self) -> bool:
        return bool(self._config.odom_frame or self._poses.publishers)

    @property
    def has_transforms(self) -> bool:
        """Does another node publish any?"""
        own = self._node.get_name(), self._node.get_namespace()
        found = (p for subscription in self._transforms.values() for p in subscription.publishers)
        return any((p.node_name, p.node_namespace) != own for p in found)

    def on_pose(self, listener: Callable[[int, np.ndarray], None]) -> None:
        """Call this, on the executor's thread, with the stamp and odom_T_body of each new pose."""
        self.body.on_pose.append(listener)

    def follow_camera(self, image_topic: str) -> None:
        """Also take the transforms in this camera's namespaces, and in the node's."""
        for name in ("tf", "tf_static"):
            static = name == "tf_static"
            for topic in (name, *transform_topics(image_topic, name)):
                topic, take = self._node.resolve_topic_name(topic), partial(self._on_tf, static)
                self._transforms.setdefault(
                    topic, Subscription(self._node, [topic], [], take, latched=static, depth=DEPTH)
                )

    def refresh(self) -> None:
        config = self._config
        if not config.odom_frame:
            self._poses.refresh()
        # The moving transforms are many, so they are taken only where they can be of use.
        needs_mounting = self.is_published or config.pose_frame == "body"
        needs_moving = bool(config.odom_frame) or (needs_mounting and not config.camera_mounting)
        for subscription in self._transforms.values():
            if needs_moving or self.on_transforms or subscription.latched:
                subscription.refresh()

    def trouble(self) -> str | None:
        """What is wrong with an odometry topic that has a publisher, if anything."""
        return None if self._config.odom_frame else self._poses.wrong_type()

    def _on_pose(self, message: Any) -> None:
        self.body.add_pose(message)
        self._on_message()

    def _on_tf(self, static: bool, message: Any) -> None:
        if hasattr(message, "transforms"):
            self.body.add_transforms(message, static)
            for listener in self.on_transforms:
                listener(message)
            self._on_message()
