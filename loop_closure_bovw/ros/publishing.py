"""Publishers that cost the executor nothing."""

from typing import Any

from rclpy.node import Node
from rclpy.publisher import PublisherEventCallbacks  # its own module has moved since Humble


def publisher(node: Node, kind: type, topic: str, qos: Any) -> Any:
    """Without rclpy's two handlers of events, which it would wait on anew for every message.

    They only repeat the warning that a subscriber with another QoS or type gives itself.
    """
    events = PublisherEventCallbacks(use_default_callbacks=False)
    return node.create_publisher(kind, topic, qos, event_callbacks=events)
