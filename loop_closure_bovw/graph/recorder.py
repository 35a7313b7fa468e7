"""Vertices and loops from the detector's outcomes, kept in the map. This needs no GTSAM."""

import logging
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..detector import LoopDetector
from ..geometry.pose import KINDS
from ..geometry.sensors import Sensors, usable
from ..maps.keyframe import IDS_PER_SESSION, Keyframe
from ..maps.odometer import Odometer
from ..maps.records import LoopEdge, Records, Vertex
from ..outcome import Loop, Outcome
from . import lie
from .graph import Graph

# Loops in quick succession share their errors, so the graph takes one in this time, or in so many
# frames where stamps stand still.
LOOP_NS, LOOP_FRAMES = 240_000_000, 15
PARKED_NS, PARKED_METRES, PARKED_RADIANS = 5 * 10**9, 0.02, 0.02  # once it has had PARKED_LOOPS
PARKED_LOOPS = 8
# A robot that passes a place again and again must not fill the map. Further loops to one keyframe
# are kept only while they are among the latest, or if the session stores a keyframe close by.
LOOPS_PER_KEYFRAME, PASSING_LOOPS, NEAR_KEYFRAME = 3, 100, 3
# Not every loop can show that a mounting is wrong, so a share of the latest speaks for all.
MOUNTING_LOOPS, DOUBTFUL_SHARE, LEAST_DOUBTS = 30, 1 / 3, 2
SWEEP_KEYFRAMES = 256  # forgotten ones, after which their vertices are removed

DOUBTFUL_MOUNTING = (
    "The pose graph leaves out loops, because the images and the odometry move differently. Check "
    "the camera's mounting."
)
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, eq=False)
class Fix:
    """Where the robot was at a frame."""

    stamp_ns: int
    map_T_odom: np.ndarray
    map_T_body: np.ndarray
    # (6, 6) as in geometry.pose. It is relative to the map around the robot, not to its origin.
    covariance: np.ndarray


def rigid_or_none(pose: np.ndarray | None, mounting: np.ndarray | None = None) -> np.ndarray | None:
    """A pose, if the detector takes it beside this mounting."""
    checked = usable(Sensors(odom_T_body=pose, body_T_camera=mounting), (0, 0)).odom_T_body
    return None if checked is None else lie.rigid(checked)


def stored_graph(records: Records, keyframes: Iterable[Keyframe]) -> Graph:
    """A map's graph, with all keyframes that have odometry."""
    return Graph.of(records).extended(missing_vertices(records, keyframes), [])


def missing_vertices(records: Records, keyframes: Iterable[Keyframe]) -> Iterator[Vertex]:
    """For keyframes that were stored without a graph. Format 1 does not mark odometry's jumps."""
    odometers: dict[int, Odometer] = {}
    for keyframe in (k for k in keyframes if k.id not in records.vertices):
        if (pose := rigid_or_none(keyframe.odom_T_body)) is not None:
            frame, odometer = keyframe.frame, odometers.get(keyframe.frame.session, Odometer())
            odometers[frame.session] = odometer = odometer.moved_to(pose, keyframe.time_ns)
            which = frame.id, keyframe.stretch + odometer.stretch, frame.position, frame.stamp_ns
            way = keyframe.travelled, keyframe.turned
            yield Vertex(*which, pose, *(n if 0 <= n < 1e12 else 0.0 for n in way))


def loop_edge(number: int, loop: Loop, *mountings: np.ndarray | None) -> LoopEdge | None:
    """With the match's and the query's `body_T_camera`. None if it is of no use."""
    pose = loop.pose
    covariance = (pose.covariance + pose.covariance.T) / 2
    if pose.kind == "none" or pose.mounting_is_doubtful:
        return None
    if not (np.abs(covariance).max() < 1e12 and np.linalg.eigvalsh(covariance)[0] > 1e-12):
        return None
    known = (None if pose.in_body_frame else rigid_or_none(mounting) for mounting in mountings)
    match, query = (np.eye(4) if mounting is None else mounting for mounting in known)
    which = number, loop.match.id, loop.query.id, KINDS.index(pose.kind)
    measured = lie.rigid(pose.match_T_query), covariance
    return LoopEdge(*which, *measured, match, query, loop.confidence, loop.inliers)


class Way:
    """One robot's frames as vertices."""

    def __init__(self) -> None:
        self.last: Vertex | None = None
        self.began = False  # is the last vertex the first of a stretch?
        self.doubts_mounting = False  # of the last frame's camera
        self._doubts: dict[str, deque[bool]] = {}  # by camera, of its latest metric loops

    def advance(self, outcome: Outcome, sensors: Sensors) -> Vertex | None:
        """The next frame's vertex, unless it has no odometry or the detector has skipped it."""
        skipped = outcome.refusal is not None and outcome.refusal.stage in ("image", "stamp")
        if skipped or (pose := rigid_or_none(sensors.odom_T_body, sensors.body_T_camera)) is None:
            return None
        frame, last, way = outcome.frame, self.last, (0.0, 0.0)
        stretch = frame.session, outcome.stretch
        self.began = last is None or (last.id // IDS_PER_SESSION, last.stretch) != stretch
        if last and not self.began:
            metres, radians = separation(last, pose)
            way = last.travelled + metres, last.turned + radians
        doubts = self._doubts.setdefault(frame.camera, deque(maxlen=MOUNTING_LOOPS))
        if outcome.loop and outcome.loop.pose.kind == "metric":
            doubts.append(outcome.loop.pose.mounting_is_doubtful)
        self.doubts_mounting = sum(doubts) >= max(len(doubts) * DOUBTFUL_SHARE, LEAST_DOUBTS)
        self.last = Vertex(frame.id, outcome.stretch, frame.position, frame.stamp_ns, pose, *way)
        return self.last


def separation(vertex: Vertex, odom_T_body: np.ndarray) -> tuple[float, float]:
    """Metres and radians."""
    cosine = (float(np.vdot(vertex.odom_T_body[:3, :3], odom_T_body[:3, :3])) - 1) / 2
    metres = math.dist(vertex.odom_T_body[:3, 3], odom_T_body[:3, 3])
    return metres, math.acos(min(max(cosine, -1), 1))


class GraphRecorder:
    """Keeps a detector's pose graph in its map, unsolved. Give it every outcome, in order."""

    def __init__(self, detector: LoopDetector) -> None:
        self.lost = "correct_drift is off."  # why the last frame with odometry had no fix, or empty
        self._store, self._config = detector.store, detector.config
        records, keyframes = self._store.records, self._store.map.keyframes.values()
        missing = missing_vertices(records, keyframes)
        self._store.record(vertices={vertex.id: vertex for vertex in missing})
        self._next_loop = max(records.loops, default=-1) + 1
        self._ways: dict[str, Way] = {}  # by robot
        self._taken: dict[tuple[str, bool], deque[Vertex]] = {}  # by robot, and whether metric
        self._loops_to: Counter[tuple[int, int]] = Counter()  # by the query's session and the match
        self._passing: deque[LoopEdge] = deque()
        self._since_keyframe, self._swept, self._warned = 0, 0, False

    def add(self, outcome: Outcome, sensors: Sensors) -> Fix | None:
        """Take a frame's outcome, with the sensors that the detector was given."""
        self._record(outcome, sensors)
        return None

    def path(self, session: int) -> np.ndarray:
        """The vertices of a session that are known in the map's frame; see graph.graph.VERTEX."""
        return Graph().vertices

    def close(self) -> None:
        """Call it before the detector is closed."""

    def _record(self, outcome: Outcome, sensors: Sensors) -> Vertex | None:
        way = self._ways.setdefault(outcome.frame.robot, Way())
        if (vertex := way.advance(outcome, sensors)) is None:
            return None
        found = None if way.doubts_mounting else outcome.loop or outcome.link
        loop = self._edge(found, vertex, sensors) if found else None
        if outcome.stored:
            for _ in range(min(len(self._passing), NEAR_KEYFRAME - self._since_keyframe)):
                self._passing.pop()
            self._since_keyframe = 0
        if loop or outcome.stored or way.began:
            old = self._outdated(loop, vertex, outcome.stored or way.began) if loop else []
            gone = [loop.query for loop in old] + self._forgotten()
            loops = {loop.id: None for loop in old} | ({loop.id: loop} if loop else {})
            self._store.record(vertices=dict.fromkeys(gone) | {vertex.id: vertex}, loops=loops)
            self._recorded(vertex, loop, gone)
        return vertex

    def _recorded(self, vertex: Vertex, loop: LoopEdge | None, gone: list[int]) -> None:
        """Told of each change to the graph."""

    def _edge(self, loop: Loop, query: Vertex, sensors: Sensors) -> LoopEdge | None:
        if loop.pose.mounting_is_doubtful and not self._warned:
            self._warned = True
            log.warning(DOUBTFUL_MOUNTING)
        match = self._store.map.keyframes.get(loop.match.id)
        key = loop.query.robot, loop.pose.kind == "metric"
        taken = self._taken.setdefault(key, deque(maxlen=PARKED_LOOPS))
        if match is None or match.id not in self._store.records.vertices or not _due(taken, query):
            return None
        if edge := loop_edge(self._next_loop, loop, match.body_T_camera, sensors.body_T_camera):
            self._next_loop += 1
            taken.append(query)
        return edge

    def _outdated(self, loop: LoopEdge, query: Vertex, needed: bool) -> list[LoopEdge]:
        """The earlier loops that go for this one."""
        self._since_keyframe += 1
        self._loops_to[key := (query.id // IDS_PER_SESSION, loop.match)] += 1
        repeats = self._loops_to[key] > LOOPS_PER_KEYFRAME and self._since_keyframe > NEAR_KEYFRAME
        if not needed and (repeats or self._config.localise_only):
            self._passing.append(loop)
        return [self._passing.popleft()] if len(self._passing) > PASSING_LOOPS else []

    def _forgotten(self) -> list[int]:
        """Now and then, the vertices that neither the map nor a loop needs any more."""
        known, records = self._store.map, self._store.records
        if known.forgotten_count < self._swept + SWEEP_KEYFRAMES:
            return []
        self._swept = known.forgotten_count
        ends = {end for loop in records.loops.values() for end in (loop.match, loop.query)}
        firsts = {
            (n // IDS_PER_SESSION, records.vertices[n].stretch): n
            for n in sorted(records.vertices, reverse=True)
        }
        return list(records.vertices.keys() - known.keyframes.keys() - ends - {*firsts.values()})


def _due(taken: deque[Vertex], query: Vertex) -> bool:
    if not taken:
        return True
    metres, radians = separation(taken[0], query.odom_T_body)
    parked = len(taken) == PARKED_LOOPS and metres < PARKED_METRES and radians < PARKED_RADIANS
    waited, frames = abs(query.stamp_ns - taken[-1].stamp_ns), query.id - taken[-1].id
    return waited >= (PARKED_NS if parked else LOOP_NS) or (frames >= LOOP_FRAMES and not waited)
