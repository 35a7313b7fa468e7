"""A subscription that adapts to its publisher."""

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks  # its own module has moved since Humble

from ..config.node import BURST


class Subscription:
    """Takes topic, type and QoS from whoever publishes, whenever `refresh` is called.

    No fixed choice works: a reliable subscriber hears nothing from a best-effort camera, and a
    best-effort one loses most large images.
    """

    def __init__(
        self,
        node: Node,
        topics: Sequence[str],
        types: Sequence[type],
        callback: Callable[[Any], None],
        reliability: str = "auto",
        latched: bool = False,
        depth: int = BURST,
    ) -> None:
        """The first of the resolved `topics` with a publisher is used. No `types` takes any."""
        self.topic = topics[0]
        self.received = 0
        self.on_lost: Callable[[Any], None] | None = None  # for the event of messages lost
        self.publishers: list[Any] = []  # on the topic in use, of a type that we take
        self._node, self._callback = node, callback
        self._topics = list(dict.fromkeys(topics))
        self._types = {
            f"{kind.__module__.split('.')[0]}/msg/{kind.__name__}": kind for kind in types
        }
        self._reliability, self.latched, self._depth = reliability, latched, depth
        self._subscription: Any = None
        self._choice: tuple[str, str, bool, bool] | None = None

    def refresh(self) -> None:
        was_published = bool(self.publishers)
        for topic in self._topics:
            found = self._node.get_publishers_info_by_topic(topic)
            self.publishers = [p for p in found if not self._types or p.topic_type in self._types]
            if self.publishers:
                offers = [p.qos_profile for p in self.publishers]
                reliable = all(q.reliability != ReliabilityPolicy.BEST_EFFORT for q in offers)
                durable = all(q.durability == DurabilityPolicy.TRANSIENT_LOCAL for q in offers)
                before = self._choice
                self._subscribe(topic, self.publishers[0].topic_type, reliable, durable)
                if not was_published or self._choice != before:
                    self._announce()
                return
        if self._choice is None and self._types:
            self._subscribe(self.topic, next(iter(self._types)), True, False)

    def wrong_type(self) -> str | None:
        """The complaint, if the topic has only publishers of a type that is not taken."""
        for other in [] if self.publishers else self._node.get_publishers_info_by_topic(self.topic):
            return f"{self.topic} carries {other.topic_type}, not {' or '.join(self._types)}."
        return None

    def obstacle(self) -> str:
        """Why nothing may be arriving."""
        if complaint := self.wrong_type():
            return complaint
        if not self.publishers:
            images = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
            topics = [
                n for n, kinds in self._node.get_topic_names_and_types() if set(kinds) & set(images)
            ]
            live = ", ".join(name for name in topics if self._node.count_publishers(name))
            return f"No publisher on {self.topic}. Image topics that do exist: {live or 'none'}."
        lossy = any(
            p.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for p in self.publishers
        )
        if lossy and self._reliability == "reliable":
            clash = "the publisher is best effort, but reliability is set to reliable"
            return f"QoS clash on {self.topic}: {clash}."
        hint = " If its images are large, see Large images in docs/node.md."
        return f"{self.topic} has a publisher, but nothing arrives." + hint * (
            lossy or self._reliability == "best_effort"
        )

    def _subscribe(self, topic: str, kind: str, reliable: bool, durable: bool) -> None:
        reliable = reliable if self._reliability == "auto" else self._reliability == "reliable"
        choice = topic, kind, reliable, durable and self.latched
        if choice == self._choice:
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._choice, self._subscription = choice, None
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if choice[3] else DurabilityPolicy.VOLATILE,
        )
        package, _, name = kind.split("/")
        try:
            message_type = getattr(importlib.import_module(f"{package}.msg"), name)
        except (ImportError, AttributeError):
            self._node.get_logger().error(f"{topic} carries {kind}, which is not installed here.")
            return
        # Each handler slows every message down, and `obstacle` says what the default ones would.
        events = SubscriptionEventCallbacks(message_lost=self.on_lost, use_default_callbacks=False)
        self._subscription = self._open(message_type, topic, qos, events)

    def _announce(self) -> None:
        if self._choice and self._subscription:
            topic, kind, reliable, _ = self._choice
            name, delivery = kind.rpartition("/")[2], "reliable" if reliable else "best effort"
            self._node.get_logger().info(f"Listening to {topic} ({name}, {delivery})")

    def _open(self, kind: type, topic: str, qos: QoSProfile, events: Any) -> Any:
        return self._node.create_subscription(
            kind, topic, self._receive, qos, event_callbacks=events
        )

    def _receive(self, message: Any) -> None:
        self.received += 1
        self._callback(message)


class FilteredSubscription(Subscription):
    """An image topic as the source of a message_filters chain, which ends in our own pairing.

    Its synchronisers cannot do that part: they take the first partner within the slop and not the
    nearest, and they drop an image that has none. PyPI's builds of ROS 2 lack the package.
    """

    def _open(self, kind: type, topic: str, qos: QoSProfile, events: Any) -> Any:
        if importlib.util.find_spec("message_filters") is None:
            return super()._open(kind, topic, qos, events)
        import message_filters

        source = message_filters.Subscriber(
            self._node, kind, topic, qos_profile=qos, event_callbacks=events
        )
        source.registerCallback(self._receive)
        return source.sub
