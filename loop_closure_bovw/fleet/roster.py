"""Which run of which robot holds each name."""

import math
from dataclasses import dataclass, field

from ..errors import BovwError
from .messages import SILENT_SECONDS, Report
from .origins import new_token

MAX_ROBOTS = 1000
LATE_SECONDS = 2.0  # for which the last reports of a robot that was killed may still arrive


@dataclass
class Peer:
    """What the server knows of one run of a robot. None of it needs to outlive the server."""

    report: Report  # the latest, without its frame
    heard: float
    link: str = field(default_factory=new_token)
    tokens: set[str] = field(default_factory=set)  # of the sessions in its map
    refused: dict[str, int] = field(default_factory=dict)  # by token: the last such frame
    refused_count: int = 0
    warning: str = ""  # about the last of them
    offered: float = -math.inf  # when it was sent loops for which it has not thanked yet
    claims: dict[str, float] = field(default_factory=dict)  # other runs, and when they first asked

    def connected(self, now: float) -> bool:
        return now - self.heard <= SILENT_SECONDS


class Roster(dict[str, Peer]):
    """By name. A name is free once its holder is silent, so a restarted robot gets it back."""

    def admit(self, report: Report, now: float) -> Peer | None:
        """None while it cannot be told whether the holder still runs. BovwError if it does."""
        peer = self.get(report.robot)
        if peer and peer.report.run != report.run and peer.connected(now):
            if len(peer.claims) >= MAX_ROBOTS:
                peer.claims.clear()
            if peer.heard > peer.claims.setdefault(report.run, now) + LATE_SECONDS:
                raise BovwError(f"The name {report.robot} is in use. Choose another robot_name.")
            return None
        if peer is None and len(self) >= MAX_ROBOTS:
            longest_silent = min(self, key=lambda name: self[name].heard)
            if self[longest_silent].connected(now):
                raise BovwError(f"The server has {MAX_ROBOTS} robots, which is its limit.")
            del self[longest_silent]
        if peer is None or peer.report.run != report.run:
            peer = self[report.robot] = Peer(report, now)
        peer.report, peer.heard = report, now
        return peer
