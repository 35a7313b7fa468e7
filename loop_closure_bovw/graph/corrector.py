"""The robot's pose in the map, frame by frame."""

import logging
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from ..detector import LoopDetector
from ..errors import BovwError
from ..geometry.sensors import Sensors
from ..maps.keyframe import IDS_PER_SESSION
from ..maps.records import LoopEdge, Vertex
from ..outcome import Outcome
from . import lie
from .consensus import solve
from .graph import MAP_PART, METRIC, Graph, loop_array, vertex_array
from .loops import MISFIT, measurements
from .odometry import drift_between
from .recorder import DOUBTFUL_MOUNTING, Fix, GraphRecorder

# A solve takes effect after as many frames as the camera gives in this time. For a slow camera
# that is none, since the solve is over before its next frame.
DELAY_NS, MAX_DELAY_FRAMES = 150_000_000, 10
# Loops that only confirm the pose wait for the next solve, by this much for each vertex.
QUIET_NS_PER_VERTEX = 200_000
VERTICES_PER_WRITE = 500  # a solution is large: with so many times n vertices, every nth is stored
DOUBT_LOOPS, DOUBT_NS = 3, 3 * 10**9  # a run that contradicts the pose, and for how long it counts
REFUSED_LOOPS = 15  # in a row, after which the log says that something is wrong
LAST_LOOPS = 8  # from which a covariance is taken

NO_ODOMETRY = "No frame has come with odometry yet."
NOT_SEEN = "The robot has not recognised the map yet; that takes two metric loops that agree."
NOT_METRIC = "The robot recognises the map, but no loop is metric. See the loops' pose_reason."
NOT_JOINED = (
    "The robot recognises only session {}, which is not joined to the map's frame. Drive to a "
    "place that is, or join or remove sessions with `bovw map merge` or `bovw map edit`."
)
IN_DOUBT = "The latest loops contradict the robot's pose. Has it been carried?"


@dataclass(frozen=True, slots=True, eq=False)
class _Bearing:
    """What one state of the graph says about one stretch of odometry."""

    stretch: tuple[int, int]  # the session, and its stretch
    lost: str  # why, or empty
    map_T_odom: np.ndarray
    vertex: np.ndarray  # at which the pose is surest
    covariance: np.ndarray  # there
    doubted_ns: int | None = None  # the stamp of the last of several loops that contradict it


class DriftCorrector(GraphRecorder):
    """Solves a detector's pose graph beside detection. The same frames give the same poses.

    One thread at a time may call `add` and `close`.
    """

    def __init__(self, detector: LoopDetector) -> None:
        super().__init__(detector)
        self.lost = NO_ODOMETRY
        self.solves, self._refusing = 0, False
        self._graph = self._starting_graph()
        self._vertices: list[Vertex] = []  # that the graph lacks
        self._loops: list[LoopEdge] = []
        self._gone: list[int] = []
        self._bearings: dict[str, _Bearing] = {}  # by robot
        self._stamps: deque[int] = deque(maxlen=MAX_DELAY_FRAMES + 1)
        self._pool = ThreadPoolExecutor(1, "pose graph")
        self._job: Future[Graph] | None = None
        self._frames_left, self._solved_ns, self._urgent = 0, 0, False

    def add(self, outcome: Outcome, sensors: Sensors) -> Fix | None:
        """Take a frame's outcome and sensors. None if the robot is lost, or has no odometry.

        This waits for the solver only if a result is due at this frame and is not ready.
        """
        self._frames_left -= 1
        if self._frames_left <= 0:
            self._collect()
        if (vertex := self._record(outcome, sensors)) is None:
            return None
        self._stamps.append(vertex.stamp_ns)
        bearing = self._bearing(outcome.frame.robot, vertex)
        if self._loops and self._loops[-1].query == vertex.id:
            self._urgent = self._urgent or not self._expected(self._loops[-1], vertex, bearing)
        quiet = abs(vertex.stamp_ns - self._solved_ns) / QUIET_NS_PER_VERTEX
        due = self._urgent or quiet >= len(self._graph.vertices) or len(self._loops) >= LAST_LOOPS
        if self._loops and due and not self._job:
            self._submit(vertex.stamp_ns)
            if self._frames_left == 0:
                self._collect()
                bearing = self._bearing(outcome.frame.robot, vertex)
        if bearing.lost and self._ways[outcome.frame.robot].doubts_mounting:
            bearing = replace(bearing, lost=DOUBTFUL_MOUNTING)
        return self._fix(vertex, bearing)

    @property
    def graph(self) -> Graph:
        """As it is in effect, with the latest vertices placed by odometry."""
        return self._graph.extended(self._vertices, self._loops, self._gone)

    def path(self, session: int) -> np.ndarray:
        graph = self.graph
        return graph.vertices[(graph.sessions == session) & (graph.parts == MAP_PART)]

    def close(self) -> None:
        """Solve the whole graph once more, and store it. Call it before the detector is closed."""
        with self._pool:
            self._collect()
        if not self._config.localise_only and (self._vertices or self.solves):
            self._graph = solve(self._flushed(), final=True)
            self._store.record(solutions={0: self._graph.solution()})
            self.solves = 0

    def _recorded(self, vertex: Vertex, loop: LoopEdge | None, gone: list[int]) -> None:
        self._vertices.append(vertex)
        self._loops += [loop] if loop else []
        self._gone += gone

    def _starting_graph(self) -> Graph:
        config = self._config
        graph = replace(Graph.of(self._store.records), motion=config.motion)
        if len(graph.vertices) == 0 and config.localise_only:
            raise BovwError(
                f"no keyframe of {config.map_file} has a pose, so correct_drift cannot localise in "
                "it. Map with odometry, or give poses with `bovw map edit --poses`."
            )
        graph = graph if graph.solved else solve(graph, final=True)
        if not config.localise_only:
            return graph
        vertices = graph.vertices.copy()
        vertices["held"] = held = graph.parts == MAP_PART
        inner = held[graph.ends[0]] & held[graph.ends[1]]
        return replace(graph, vertices=vertices, loops=graph.loops[~inner])

    def _flushed(self) -> Graph:
        self._graph, self._vertices, self._loops, self._gone = self.graph, [], [], []
        return self._graph

    def _submit(self, stamp_ns: int) -> None:
        period = (stamp_ns - self._stamps[0]) // max(len(self._stamps) - 1, 1)
        self._frames_left = min(DELAY_NS // period, MAX_DELAY_FRAMES) if period > 0 else 1
        self._job = self._pool.submit(solve, self._flushed())
        self._solved_ns, self._urgent = stamp_ns, False

    def _collect(self) -> None:
        if self._job:
            job, self._job = self._job, None
            self._graph, self._bearings, self.solves = job.result(), {}, self.solves + 1
            self._warn_if_refusing()
            every = len(self._graph.vertices) // VERTICES_PER_WRITE + 1
            if self.solves % every == 0 and not self._config.localise_only:
                self._store.record(solutions={0: self._graph.solution()})

    def _warn_if_refusing(self) -> None:
        graph = self._graph
        match, query = (end[-REFUSED_LOOPS:] for end in graph.ends)
        refused = ~graph.used[-REFUSED_LOOPS:] & (graph.parts[match] == graph.parts[query])
        if refused.sum() == REFUSED_LOOPS and not self._refusing:
            logging.getLogger(__name__).warning(
                "The last %d loops contradict the odometry or the map, and correct nothing. Check "
                "the odometry, the camera's mounting, and that the motion is %s.",
                *(REFUSED_LOOPS, graph.motion),
            )
            self._refusing = True

    def _bearing(self, robot: str, vertex: Vertex) -> _Bearing:
        stretch, known = (vertex.id // IDS_PER_SESSION, vertex.stretch), self._bearings.get(robot)
        if known is None or known.stretch != stretch:
            rows = _rows_of(self._graph, stretch)
            if len(rows) == 0:
                self._collect()
                self._urgent |= bool(self._loops)
                waiting, self._loops = self._loops, []  # they still have to start a solve
                rows, self._loops = _rows_of(self._flushed(), stretch), waiting
            self._bearings[robot] = _bearing(self._graph, stretch, int(rows[-1]))
        return self._bearings[robot]

    def _expected(self, loop: LoopEdge, query: Vertex, bearing: _Bearing) -> bool:
        """Does a loop only confirm the robot's pose?"""
        vertices = self._graph.vertices
        match = vertices[np.searchsorted(vertices["id"], loop.match) :][:1]
        if bearing.lost or match["id"].tolist() != [loop.match]:
            return False
        poses = match["map_T_body"], (bearing.map_T_odom @ query.odom_T_body)[None]
        measured = measurements(loop_array([loop]), *poses)
        return bool(lie.mahalanobis(measured.errors(*poses), measured.covariances) < MISFIT / 3)

    def _fix(self, vertex: Vertex, bearing: _Bearing) -> Fix | None:
        doubted = bearing.doubted_ns
        in_doubt = doubted is not None and abs(vertex.stamp_ns - doubted) < DOUBT_NS
        self.lost = bearing.lost or IN_DOUBT * in_doubt
        if self.lost:
            return None
        covariance = _since(bearing.vertex, bearing.covariance, vertex_array([vertex]))[0]
        pose = bearing.map_T_odom @ vertex.odom_T_body
        return Fix(vertex.stamp_ns, bearing.map_T_odom, pose, covariance)


def _rows_of(graph: Graph, stretch: tuple[int, int]) -> np.ndarray:
    return np.flatnonzero(
        (graph.sessions == stretch[0]) & (graph.vertices["stretch"] == stretch[1])
    )


def _since(then: np.ndarray, covariance: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Covariances at some vertices, after the odometry from them to a later one."""
    back = lie.between(now["odom_T_body"], then["odom_T_body"])
    return lie.carried(covariance, back) + drift_between(then, now)


def _bearing(graph: Graph, stretch: tuple[int, int], last: int) -> _Bearing:
    """From the row of the stretch's last vertex."""
    vertices, loops, (match, query) = graph.vertices, graph.loops, graph.ends
    map_T_odom = graph.poses[last] @ lie.inverses(vertices["odom_T_body"][last])
    own = np.flatnonzero(graph.pieces[query] == graph.pieces[last])
    metric, lost = own[loops["kind"][own] == METRIC], ""
    if graph.parts[last] != MAP_PART:
        earlier = own[graph.pieces[match[own]] != graph.pieces[last]]
        lost = NOT_METRIC if len(earlier) > DOUBT_LOOPS and len(metric) == 0 else NOT_SEEN
        if (joined := earlier[graph.used[earlier]]).size:
            lost = NOT_JOINED.format(graph.sessions[match[joined[-1]]])
    latest = metric[-DOUBT_LOOPS:]
    against = ~graph.used[latest] & (graph.parts[match[latest]] == MAP_PART)
    against &= graph.pieces[match[latest]] != graph.pieces[last]  # or it may just be drift
    # Loops share their errors, so the best one counts alone. Its misfit counts as error too. If the
    # last one contradicts the pose, the robot may have been carried, and that one counts.
    first = np.searchsorted(graph.pieces, graph.pieces[last : last + 1])
    rows, spread = first, np.zeros((1, 6, 6))
    sure = latest[-1:] if against[-1:].any() else metric[graph.used[metric]][-LAST_LOOPS:]
    if sure.size:
        poses = graph.poses[match[sure]], graph.poses[query[sure]]
        measured = measurements(loops[sure], *poses)
        rows, spread = query[sure], measured.covariances + lie.outer(measured.errors(*poses))
    now = _since(vertices[rows], spread, vertices[last : last + 1])
    best = int(np.trace(now[:, :3, :3], axis1=1, axis2=2).argmin())
    doubted = against.sum() == DOUBT_LOOPS and len(set(loops["run"][latest])) == 1
    doubted_ns = int(vertices["stamp_ns"][query[latest[-1]]]) if doubted else None
    return _Bearing(stretch, lost, map_T_odom, vertices[rows[[best]]], spread[[best]], doubted_ns)
