"""The pose graph of all robots, solved beside the server's other work."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..detector import LoopDetector
from ..errors import BovwError
from ..graph.graph import NEW, SET_ASIDE, Graph
from ..graph.recorder import GraphRecorder, Way
from ..maps.keyframe import IDS_PER_SESSION
from ..maps.records import LoopEdge, Vertex

REST = 7.0  # after a solve, so many times as long as it took: keyframes keep most of one core
STORE_SECONDS_PER_VERTEX = 0.002  # between two solutions that are written, since each is large

log = logging.getLogger(__name__)


class Place(NamedTuple):
    keyframe: int
    map_T_body: np.ndarray  # in the frame of its part
    sessions: frozenset[int]  # in that part


class SharedGraph(GraphRecorder):
    """Unlike a robot's corrector it has no frame rate to go by, so it never waits for a solve."""

    def __init__(self, detector: LoopDetector) -> None:
        super().__init__(detector)
        self.fault = ""  # why nothing is solved
        self._solve: Callable[..., Graph] | None = None
        try:
            from ..graph.consensus import solve

            self._solve = solve
        except BovwError as error:
            self.fault = f"Robots share no map frame, because on the server {error}"
            log.warning("%s", self.fault)
        records = self._store.records
        self._hold(replace(Graph.of(records), motion=self._config.motion))
        self._vertices: list[Vertex] = []  # that the graph lacks
        self._loops: list[LoopEdge] = []
        self._gone: list[int] = []
        self._pool = ThreadPoolExecutor(1, "pose graph")
        self._job: Future[Graph] | None = None
        self._began = self._rested = self._stored = -np.inf
        self._unstored = False
        for number in sorted(records.vertices):  # a robot's way goes on where the last run left it
            if origin := records.origins.get(number // IDS_PER_SESSION):
                self._ways.setdefault(origin.robot, Way()).last = records.vertices[number]

    @property
    def settled(self) -> bool:
        """Has every loop been solved for?"""
        return not self._solve or (not (self._job or self._loops) and self._graph.solved)

    def tick(self, now: float) -> None:
        """Collect a solve that has ended, and start one that is due."""
        if self._job and self._job.done():
            self._collect()
            self._rested = now + REST * (now - self._began)
        pause = STORE_SECONDS_PER_VERTEX * len(self._graph.vertices)
        if self._unstored and now >= self._stored + pause:
            self._store.record(solutions={0: self._graph.solution()})
            self._stored, self._unstored = now, False
        if not (self._job or now < self._rested or self.settled):
            self._job, self._began = self._pool.submit(self._solved, self._flushed()), now

    def place(self, frame_id: int) -> Place | None:
        """The last solved keyframe of a session, up to this frame."""
        graph, known = self._graph, self._store.map.keyframes
        ids = graph.vertices["id"]
        for row in range(int(np.searchsorted(ids, frame_id, "right")) - 1, -1, -1):
            if graph.sessions[row] != frame_id // IDS_PER_SESSION:
                break
            if (number := int(ids[row])) in known:
                return Place(number, graph.poses[row], self._parts[int(graph.parts[row])])
        return None

    def close(self) -> None:
        with self._pool:
            self._collect()
        if self._solve and (self._vertices or self._unstored or self._stored > -np.inf):
            self._hold(self._solved(self._flushed(), final=True))
            self._store.record(solutions={0: self._graph.solution()})

    def _recorded(self, vertex: Vertex, loop: LoopEdge | None, gone: list[int]) -> None:
        if self._solve:
            self._vertices.append(vertex)
            self._loops += [loop] if loop else []
            self._gone += gone

    def _solved(self, graph: Graph, final: bool = False) -> Graph:
        """One robot's wild poses must not stop the others, so loops that fail are set aside."""
        assert self._solve
        try:
            return self._solve(graph, final)
        except (np.linalg.LinAlgError, RuntimeError) as error:  # the second is GTSAM's
            loops = graph.loops.copy()
            new = loops["state"] == NEW
            loops["state"][new] = SET_ASIDE
            log.error("The pose graph cannot take %d new loops: %.200s", new.sum(), error)
            return replace(graph, loops=loops)

    def _flushed(self) -> Graph:
        graph = self._graph.extended(self._vertices, self._loops, self._gone)
        self._vertices, self._loops, self._gone = [], [], []
        return graph

    def _collect(self) -> None:
        if self._job:
            job, self._job, self._unstored = self._job, None, True
            self._hold(job.result())

    def _hold(self, graph: Graph) -> None:
        parts: dict[int, set[int]] = {}
        if len(graph.vertices):
            firsts = graph.begins
            for part, session in zip(graph.parts[firsts], graph.sessions[firsts], strict=True):
                parts.setdefault(int(part), set()).add(int(session))
        self._graph = graph
        self._parts = {part: frozenset(sessions) for part, sessions in parts.items()}
