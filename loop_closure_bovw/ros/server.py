"""The fleet's server as a node. All its work is done on the executor's thread."""

import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from loop_closure_bovw_msgs.msg import FleetReply, FleetReport
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from ..detector import LoopDetector
from ..fleet import REPORTS_TOPIC
from ..fleet.messages import Report
from ..fleet.roster import MAX_ROBOTS
from ..fleet.server import RobotStatus, Server
from . import parameters
from .diagnostics import map_values, publish_statuses, status_message
from .fleet import QUEUE, from_message, replies_topic, to_message
from .saving import MapSaver

REPORT_QUEUE = 2000  # for all robots together; what overflows is sent again
SOLVE_SECONDS = 0.05  # between looks at the solver


class ServerNode:
    failure: str | None = None  # it has no thread that could die

    def __init__(self, node: Node, detector: LoopDetector) -> None:
        self._node, self._detector, self._log = node, detector, node.get_logger()
        self._server, self._saver = Server(detector), MapSaver(node, detector)
        self._replies: dict[str, Any] = {}  # publishers by topic, the least recently used first
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._shown: dict[str, str] = {}  # by robot
        self._frames, self._time = 0, time.monotonic()
        parameters.follow_changes(node, detector.retune)
        node.create_subscription(FleetReport, REPORTS_TOPIC, self._on_report, REPORT_QUEUE)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        graph = self._server.map.graph
        node.create_timer(SOLVE_SECONDS, lambda: graph.tick(time.monotonic()), clock=steady)
        node.create_timer(1.0, self.report, clock=steady)
        self._log.info(f"Ready, with {detector.keyframe_count} keyframes.")

    def report(self) -> None:
        """Publish diagnostics, and log what has changed."""
        now, frames, known = time.monotonic(), self._server.frames, self._detector.map_status
        robots = self._server.robots(now)
        values = {
            "robots": ", ".join(robot.name for robot in robots if robot.connected),
            "frames": frames,
            "frame rate (Hz)": f"{(frames - self._frames) / (now - self._time):.1f}",
            **map_values(known),
        }
        self._frames, self._time = frames, now
        trouble = known.write_error, self._server.map.graph.fault
        statuses = [status_message(self._node, "map", *trouble, values), *map(self._show, robots)]
        publish_statuses(self._node, self._diagnostics, statuses)

    def stop(self, _spin: Callable[[], None]) -> None:
        self._saver.stop()
        self._server.map.graph.close()

    def _show(self, robot: RobotStatus) -> Any:
        met, joined = ", ".join(robot.met), ", ".join(robot.joined)
        summary = f"{robot.name} is {'connected' if robot.connected else 'silent'}."
        summary += f" It has met {met}." * bool(met)
        summary += f" It shares a frame with {joined}." * bool(joined)
        if self._shown.get(robot.name) != summary:
            self._shown[robot.name] = summary
            self._log.info(summary)
        values = {
            "connected": robot.connected,
            "last heard (s ago)": f"{robot.silent_seconds:.1f}",
            "keyframes behind": robot.unsent,
            "refused frames": robot.refused,
            "has met": met,
            "shares a frame with": joined,
        }
        warning = None if robot.connected else "silent"
        return status_message(self._node, f"robot {robot.name}", None, warning, values)

    def _on_report(self, message: Any) -> None:
        report = from_message(Report, message)
        if reply := self._server.answer(report, time.monotonic()):
            topic, replies = replies_topic(report.robot), self._replies
            known = replies.pop(topic, None)
            replies[topic] = known or self._node.create_publisher(FleetReply, topic, QUEUE)
            replies[topic].publish(to_message(FleetReply, reply))
            if len(replies) > MAX_ROBOTS:
                self._node.destroy_publisher(replies.pop(next(iter(replies))))
