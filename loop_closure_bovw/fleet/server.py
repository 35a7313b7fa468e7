"""The server's side of the exchange."""

import json
import logging
import math
from dataclasses import replace
from typing import NamedTuple

from ..detector import LoopDetector
from ..errors import BovwError
from ..maps.keyframe import IDS_PER_SESSION
from ..network.patches import Identity
from . import notices
from .entries import check_text, running
from .messages import MAX_NAME, MAX_SESSIONS, PROTOCOL, Reply, Report, check_name, outline
from .packing import checking
from .roster import MAX_ROBOTS, Peer, Roster
from .shared_graph import Place
from .shared_map import SharedMap

LOOPS_AT_ONCE = 32
REPEAT_SECONDS = 2.0  # after which loops are sent again

log = logging.getLogger(__name__)


class RobotStatus(NamedTuple):
    name: str
    connected: bool
    silent_seconds: float
    unsent: int  # keyframes, as it last said
    refused: int  # frames
    met: list[str]
    joined: list[str]


class Server:
    """One thread at a time may call it. `now` is in seconds, by any steady clock."""

    def __init__(self, detector: LoopDetector) -> None:
        if not detector.config.map_file:
            log.warning(
                "Without a map_file, the shared map is lost when the server stops. Robots then "
                "send again what their own maps hold."
            )
        self._detector, self.map, self._roster = detector, SharedMap(detector), Roster()
        self._settings = outline(detector.store.settings)
        self._said: set[str] = set()
        self.frames = 0  # that were taken

    def answer(self, report: Report, now: float) -> Reply | None:
        reply = Reply(run=report.run, serial=report.serial)
        try:
            self._check(report)
            if (peer := self._roster.admit(replace(report, frame=b""), now)) is None:
                return None
        except BovwError as error:
            self._warn(f"The robot {report.robot!r:.80} is refused: {error}")
            return replace(reply, refusal=str(error))
        asked, linked = list(report.sessions), report.link == peer.link
        if linked:  # or what it says rests on what another server has told it
            peer.tokens.update(asked)
            asked += [report.session] * bool(report.session)
            for notice_id in report.heard:
                self.map.delivered(report.robot, notice_id)
                peer.offered = -math.inf
            if report.frame and report.after <= self._taken(peer, report.session) < report.number:
                self._take(report, peer)
            reply = replace(reply, sessions=asked, taken=[self._taken(peer, t) for t in asked])
            reply = self._with_loops(reply, peer, now)
        return self._with_company(replace(reply, link=peer.link), peer)

    def robots(self, now: float) -> list[RobotStatus]:
        """Those that have reported since the server started."""
        return [
            RobotStatus(
                *(name, peer.connected(now), now - peer.heard, peer.report.unsent),
                *(peer.refused_count, self.map.met(name), self._joined(name, self._place(peer))),
            )
            for name, peer in sorted(self._roster.items())
        ]

    def _check(self, report: Report) -> None:
        if report.protocol != PROTOCOL:
            raise BovwError(
                f"It speaks protocol {report.protocol}, and the server {PROTOCOL}. Install the "
                "same release on both."
            )
        check_name(report.robot)
        tokens = report.run, report.session, report.reference_session, *report.sessions
        sound = len(report.sessions) <= MAX_SESSIONS and max(map(len, tokens)) <= MAX_NAME
        sound &= all(-1 <= n < IDS_PER_SESSION for n in (report.number, report.reference))
        if not (sound and (report.session or not report.frame)):
            raise BovwError("Its report is malformed.")
        with checking("Its list of settings"):
            check_text(report.settings)
            theirs = json.loads(report.settings)
            differing = [name for name, value in self._settings.items() if theirs[name] != value]
            network = theirs["network"] and Identity(*map(str, theirs["network"]))
        for name in differing:
            raise BovwError(
                f"It has {name} {theirs[name]}, and the server's map has {self._settings[name]}. "
                "Give both the same feature settings."
            )
        if network:
            self._detector.store.take_patches_of(network)

    def _taken(self, peer: Peer, token: str) -> int:
        origin = self.map.origin(token)
        return max(origin.taken if origin else -1, peer.refused.get(token, -1))

    def _take(self, report: Report, peer: Peer) -> None:
        """A frame that is refused counts as dealt with, or its robot would send it for ever."""
        try:
            self.map.take(report, peer.tokens)
            self.frames += 1
            return
        except BovwError as error:
            why = str(error).rstrip(".") + "."
        except Exception as error:  # a bug of ours, which one robot must not turn on all
            log.exception("A frame of %s has made the server fail", report.robot)
            why = f"The server has failed on it: {error!r:.200}."
        peer.refused[report.session] = report.number
        peer.refused_count += 1
        peer.warning = f"A frame is refused, and the next are taken. {why}"
        self._warn(f"{report.robot}: {peer.warning}")

    def _with_loops(self, reply: Reply, peer: Peer, now: float) -> Reply:
        """Always the oldest, so that the robot gets them in order."""
        waiting = self.map.notices_for(peer.report.robot, LOOPS_AT_ONCE)
        if not waiting or now - peer.offered < REPEAT_SECONDS:
            return reply
        peer.offered = now
        return replace(reply, loop_ids=list(waiting), loops=notices.bundle(waiting.values()))

    def _with_company(self, reply: Reply, peer: Peer) -> Reply:
        """Whom the robot has met, and where it is in their frame."""
        name, motion, place = peer.report.robot, peer.report.motion, self._place(peer)
        warnings, ours = [peer.warning, self.map.graph.fault * bool(motion)], self._detector.config
        if motion not in ("", ours.motion):
            warnings.append(f"It solves with motion {ours.motion}, not {motion:.20}. Set it there.")
        joined = self._joined(name, place)
        reply = replace(reply, warnings=[*filter(None, warnings)], met=self.map.met(name))
        origins = self._detector.store.records.origins
        if place and (joined or any(origins[n].token not in peer.tokens for n in place.sessions)):
            return replace(
                reply,
                joined=joined,
                anchor_session=peer.report.reference_session,
                anchor=running(place.keyframe),
                anchor_pose=place.map_T_body.ravel().tolist(),
            )
        return reply

    def _place(self, peer: Peer) -> Place | None:
        origin = self.map.origin(peer.report.reference_session)
        reference = max(peer.report.reference, 0)
        return self.map.graph.place(origin.id * IDS_PER_SESSION + reference) if origin else None

    def _joined(self, name: str, place: Place | None) -> list[str]:
        origins = self._detector.store.records.origins
        return sorted({origins[n].robot for n in place.sessions} - {name, ""}) if place else []

    def _warn(self, message: str) -> None:
        if message not in self._said and len(self._said) < MAX_ROBOTS:
            self._said.add(message)
            log.warning("%s", message)
