"""/diagnostics."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from ..maps.store import MapStatus
from .counters import Counters
from .publishing import publisher

LOST = (
    "Images are lost before they reach the node. If that goes on under Fast DDS, see Large images "
    "in docs/node.md."
)
_COUNTED = (
    "received",
    "lost",
    "processed",
    "dropped",
    "rate limited",
    "malformed",
    "late",
    "loops",
)


class Diagnostics:
    def __init__(self, node: Node, counters: Counters) -> None:
        self._node, self._counters = node, counters
        self._publisher = publisher(node, DiagnosticArray, "/diagnostics", 10)
        self._before: Counter[str] = Counter()
        self._time = time.monotonic()

    def publish(
        self, known: MapStatus, error: str | None, warning: str | None, more: dict[str, str]
    ) -> None:
        counts, refusals, latencies = self._counters.snapshot()
        fresh, seconds = counts - self._before, time.monotonic() - self._time
        self._before, self._time = counts, self._time + seconds
        if fresh["lost"]:
            warning = warning or LOST
        if fresh["dropped"]:
            warning = warning or "Frames are dropped: the detector cannot keep up. Set max_rate_hz."
        if fresh["malformed"]:
            warning = warning or "Frames are skipped as malformed; the log says why."
        middle, worst = 1000 * np.percentile(latencies or [0], (50, 99))
        values = {
            "input rate (Hz)": f"{fresh['received'] / seconds:.1f}",
            "processing rate (Hz)": f"{fresh['processed'] / seconds:.1f}",
            **{name: counts[name] for name in _COUNTED},
            "median latency (ms)": f"{middle:.1f}",
            "p99 latency (ms)": f"{worst:.1f}",
            **map_values(known),
            "commonest refusal": next((stage for stage, _ in refusals.most_common(1)), "none"),
            "commonest pose reason": self._counters.commonest_pose_reason,
            **more,
        }
        status = status_message(self._node, "detector", error, warning, values)
        publish_statuses(self._node, self._publisher, [status])


def map_values(known: MapStatus) -> dict[str, int]:
    return {
        "keyframes": known.keyframes,
        "keyframe limit": known.capacity,
        "forgotten keyframes": known.forgotten,
        "words": known.words,
    }


def status_message(
    node: Node, part: str, error: str | None, warning: str | None, values: Mapping[str, object]
) -> Any:
    level = DiagnosticStatus.WARN if warning else DiagnosticStatus.OK
    return DiagnosticStatus(
        level=DiagnosticStatus.ERROR if error else level,
        name=f"{node.get_name()}: {part}",
        hardware_id=node.get_fully_qualified_name(),
        message=error or warning or "running",
        values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
    )


def publish_statuses(node: Node, outlet: Any, statuses: list[Any]) -> None:
    message = DiagnosticArray(status=statuses)
    message.header.stamp = node.get_clock().now().to_msg()
    outlet.publish(message)
