"""The fleet's messages on topics, and a robot's end of them."""

import array
import re
import time
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

from loop_closure_bovw_msgs.msg import FleetReply, FleetReport
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from ..fleet import REPLIES_TOPIC, REPORTS_TOPIC
from ..fleet.member import REPORT_SECONDS, Member
from ..fleet.messages import SILENT_SECONDS, Reply, Report
from ..outcome import Loop, Outcome
from .publishing import publisher

QUEUE = 64  # past it the oldest message gives way, so that publishing never waits

M = TypeVar("M", Report, Reply)


def replies_topic(robot: str) -> str:
    """Names that differ only in other characters share one, which does no harm."""
    return f"{REPLIES_TOPIC}/" + "_".join(["to", *re.findall("[A-Za-z0-9]+", robot[:64])])


def to_message(kind: Any, plain: Report | Reply) -> Any:
    values = vars(plain).items()
    return kind(**{n: array.array("B", v) if type(v) is bytes else v for n, v in values})


def from_message(kind: type[M], message: Any) -> M:
    values = {field.name: getattr(message, field.name) for field in fields(kind)}
    for name, value in values.items():
        if isinstance(value, array.array):
            values[name] = value.tobytes() if value.typecode == "B" else value.tolist()
    return kind(**values)


class FleetLink:
    """`frame` runs on the worker's thread, and all else on the executor's."""

    def __init__(self, node: Node, member: Member, publish: Callable[[Loop], None]) -> None:
        self._log, self._member, self._publish = node.get_logger(), member, publish
        self._reports = publisher(node, FleetReport, REPORTS_TOPIC, QUEUE)
        node.create_subscription(FleetReply, replies_topic(member.name), self._on_reply, QUEUE)
        self._wake = node.create_guard_condition(self._send)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        node.create_timer(REPORT_SECONDS / 4, self._send, clock=steady)
        self._started = time.monotonic()
        self._trouble: str | None = None  # as last logged
        self._joined: list[str] = []

    def frame(self, outcome: Outcome) -> None:
        self._member.add(outcome)
        self._wake.trigger()

    @property
    def trouble(self) -> str:
        return self._trouble or ""

    @property
    def status(self) -> dict[str, str]:
        """For diagnostics."""
        member, reply = self._member, self._member.reply
        sending = "caught up" if member.caught_up else "sending"
        return {
            "fleet": "connecting" if self._trouble is None else self._trouble or sending,
            "unsent keyframes": str(member.unsent),
            "keyframes forgotten unsent": str(member.outbox.lost),
            "has met": ", ".join(reply.met if reply else ()),
            "shares a frame with": ", ".join(self._joined),
        }

    def flush(self, spin: Callable[[], None], seconds: float = 3.0) -> None:
        """Before the node ends, give a server that answers a moment to take the rest."""
        member, end = self._member, time.monotonic() + seconds
        while not (member.caught_up or member.trouble(now := time.monotonic()) or now > end):
            spin()
        if member.unsent:
            self._log.warning(
                f"The server may lack {member.unsent} keyframes. With a map_file, they are sent "
                "after the next start."
            )

    def _send(self) -> None:
        member, now = self._member, time.monotonic()
        for report in member.reports(now):
            self._reports.publish(to_message(FleetReport, report))
        trouble = member.trouble(now)
        if trouble != self._trouble and (member.reply or now > self._started + 2 * SILENT_SECONDS):
            self._trouble = trouble
            if trouble:
                self._log.warning(trouble)
            else:
                self._log.info(f"In the fleet as {member.name}.")

    def _on_reply(self, message: Any) -> None:
        for loop in self._member.take(from_message(Reply, message), time.monotonic()):
            self._publish(loop)
        reply = self._member.reply
        if reply and list(reply.joined) != self._joined:
            self._joined = list(reply.joined)
            self._log.info(f"Shares a map frame with: {', '.join(self._joined) or 'nobody'}.")
        self._send()
