"""A robot's side of the exchange."""

import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..detector import LoopDetector
from ..errors import BovwError
from ..graph.recorder import GraphRecorder, rigid_or_none
from ..maps.keyframe import IDS_PER_SESSION
from ..maps.records import Origin
from ..outcome import Loop, Outcome
from . import entries, notices, origins
from .messages import MAX_SESSIONS, SILENT_SECONDS, Reply, Report, check_name, settings_text
from .outbox import Outbox

WINDOW = 16  # frames on their way
REPORT_SECONDS = 0.5  # at the latest
RIVAL_SECONDS = 2.0  # for which a server that answers is preferred to a new one
NO_SERVER = "loop_closure_server does not answer. The robot works alone, and will catch up."

log = logging.getLogger(__name__)


def join(detector: LoopDetector) -> tuple[GraphRecorder, "Member"]:
    """What `open_graph` gives a robot alone, and its member. Give each outcome to both, in turn."""
    if not detector.config.correct_drift:
        return GraphRecorder(detector), Member(detector)
    from .corrector import FleetCorrector

    corrector, member = FleetCorrector(detector), Member(detector)
    member.on_anchor = corrector.anchor
    return corrector, member


class Member:
    """Make it before the detector's first frame. `add` may be called on another thread.

    It keeps no record of what was sent: the server says how far it has come with each session.
    """

    def __init__(self, detector: LoopDetector) -> None:
        config, self._store = detector.config, detector.store
        self.name, self._detector = config.robot_name, detector
        check_name(self.name)
        if config.localise_only:
            raise BovwError("robot_name cannot go with localise_only, which stores no keyframes")
        if not config.map_file:
            log.warning(
                "Without a map_file, keyframes that the server has not got yet are lost when this "
                "robot stops or reaches memory_limit_megabytes."
            )
        origins.trace_old_sessions(self._store)
        origins.begin_own_sessions(self._store, self.name)
        notes = self._store.records.notes
        network = [notes[n] for n in ("deep_model", "deep_fingerprint") if n in notes] or None
        self._report = Report(
            robot=self.name,
            run=origins.new_token(),
            settings=settings_text(self._store.settings, network),
            pose_frame=config.pose_frame,
            motion=config.motion * config.correct_drift,
        )
        self.outbox = Outbox(detector)
        self.on_anchor: Callable[[Origin], None] = lambda _: None
        self.reply: Reply | None = None  # the latest
        self._link, self._rival, self._serial = "", "", 0
        self._replied, self._reported = -math.inf, -math.inf
        self._taken: dict[str, int] = {}  # by token, as the server has said on this link
        self._last_known: dict[str, int] = {}  # the same, on any link
        self._sending: Origin | None = None
        self._sent: dict[int, int] = {}  # by session: the last number that was sent or passed over
        self._flying: deque[tuple[int, int]] = deque()  # the serial and the number of each frame
        self._heard: list[int] = []
        self._strangers: dict[int, int] = {}  # as Origin.heard, for runs that had no map file
        self._reference: int | None = None
        self._said: set[str] = set()

    def add(self, outcome: Outcome) -> None:
        """After the detector and the pose graph have had a frame, and before they get the next."""
        self.outbox.add(outcome)
        if outcome.stored:
            self._reference = outcome.frame.id
        elif outcome.loop:
            self._reference = outcome.loop.match.id

    @property
    def unsent(self) -> int:
        """Keyframes that the server is not known to have."""
        known, count = self._last_known, self.outbox.keyframes_after
        return sum(count(origin.id, known.get(origin.token, -1)) for origin in self._origins())

    @property
    def caught_up(self) -> bool:
        return bool(self._link) and not (self._flying or self._unasked() or self._next_session())

    def trouble(self, now: float) -> str:
        """Why nothing is being sent, if so."""
        if self.reply is None or now - self._replied > SILENT_SECONDS:
            return NO_SERVER
        return self.reply.refusal and f"The server refuses this robot: {self.reply.refusal}"

    def reports(self, now: float) -> list[Report]:
        """What is due. Call it after each frame and each reply, and a few times a second."""
        due = []
        while len(self._flying) < WINDOW and (frame := self._next_frame()):
            number, after, data = frame
            due.append(replace(self._status(now), number=number, after=after, frame=data))
            self._flying.append((self._serial, number))
        if not due and (self._heard or now - self._reported >= REPORT_SECONDS):
            due.append(self._status(now))
        return due

    def take(self, reply: Reply, now: float) -> list[Loop]:
        """Returns the loops to publish."""
        if reply.run != self._report.run or not self._is_ours(reply, now):
            return []
        if reply.link != self._link:
            self._link, self._taken, self._sent, self._sending = reply.link, {}, {}, None
            self._flying.clear()
            self._reported = -math.inf
        self.reply, self._replied = reply, now
        for warning in reply.warnings:
            self._warn(f"The server says: {warning}")
        self._advance(reply)
        self._take_anchor(reply)
        self._heard += reply.loop_ids
        try:
            loops = notices.decode(reply.loops) if reply.loops else []
        except BovwError as error:
            self._warn(str(error))
            return []
        least = self._detector.config.min_confidence
        return [loop for loop in loops if self._is_new(loop) and loop.confidence >= least]

    def _is_ours(self, reply: Reply, now: float) -> bool:
        if self._link not in ("", reply.link) and now - self._replied < RIVAL_SECONDS:
            self._rival = reply.link
            return False
        if self._rival and reply.link == self._link:
            self._warn("Two servers answer. This robot stays with the first; stop the other.")
        self._rival = ""
        return True

    def _advance(self, reply: Reply) -> None:
        told = dict(zip(reply.sessions, reply.taken, strict=False))
        if told.keys() - self._taken.keys():
            self._reported = -math.inf  # there may be more to ask
        self._taken |= told
        self._last_known |= told
        if self._sending and self._sending.token in told:
            taken = told[self._sending.token]
            while self._flying and self._flying[0][1] <= taken:
                self._flying.popleft()
            # Reports keep their order, so a frame before the answered one is not coming.
            if self._flying and self._flying[0][0] <= reply.serial:
                self._flying.clear()
                self._sent[self._sending.id] = taken

    def _origins(self) -> list[Origin]:
        return sorted(self._store.records.origins.copy().values(), key=lambda origin: origin.id)

    def _unasked(self) -> list[str]:
        return [origin.token for origin in self._origins() if origin.token not in self._taken]

    def _done(self, origin: Origin) -> int:
        """The running number up to which a session needs no sending."""
        return max(self._taken[origin.token], self._sent.get(origin.id, -1))

    def _next_session(self) -> Origin | None:
        waiting = (
            origin
            for origin in self._origins()
            if origin.token in self._taken
            and self.outbox.next_after(origin.id, self._done(origin)) is not None
        )
        return next(waiting, None)

    def _next_frame(self) -> tuple[int, int, bytes] | None:
        """Its number, the one before, and its bytes. A session waits for those before it."""
        if not self._link or self._unasked():
            return None
        while origin := self._sending if self._flying else self._next_session():
            frame_id = self.outbox.next_after(origin.id, self._done(origin))
            if frame_id is None:
                return None
            self._sending = origin
            number = self._sent[origin.id] = entries.running(frame_id)
            if entry := self.outbox.entry(frame_id, self.name):
                after = self._flying[-1][1] if self._flying else self._taken[origin.token]
                return number, after, entries.encode(entry)
        return None

    def _status(self, now: float) -> Report:
        self._serial, self._reported, heard, self._heard = self._serial + 1, now, self._heard, []
        session, reference = divmod(
            -1 if self._reference is None else self._reference, IDS_PER_SESSION
        )
        there = self._store.records.origins.get(session)
        return replace(
            self._report,
            link=self._link,
            serial=self._serial,
            sessions=self._unasked()[:MAX_SESSIONS],
            heard=heard,
            unsent=self.unsent,
            reference_session=there.token if there else "",
            reference=reference,
            session=self._sending.token if self._sending else "",
        )

    def _is_new(self, loop: Loop) -> bool:
        """A server that was killed finds its last loops again."""
        session, number = divmod(loop.query.id, IDS_PER_SESSION)
        own = (o for o in self._origins() if o.session == session and o.robot in ("", self.name))
        origin = next(own, None)
        if number <= (origin.heard if origin else self._strangers.get(session, -1)):
            return False
        if origin:
            self._store.record(origins={origin.id: origin._replace(heard=number)})
        else:
            self._strangers[session] = number
        return True

    def _take_anchor(self, reply: Reply) -> None:
        origin = next((o for o in self._origins() if o.token == reply.anchor_session), None)
        if origin is None or len(reply.anchor_pose) != 16:
            return
        pose = rigid_or_none(np.reshape(reply.anchor_pose, (4, 4)))
        same = origin.anchor == reply.anchor and np.array_equal(pose, origin.map_T_anchor)  # type: ignore[arg-type]
        if pose is not None and not same:
            origin = origin._replace(anchor=reply.anchor, map_T_anchor=pose)
            self._store.record(origins={origin.id: origin})
            self.on_anchor(origin)

    def _warn(self, message: str) -> None:
        if message not in self._said and len(self._said) < 100:
            self._said.add(message)
            log.warning("%s", message)
