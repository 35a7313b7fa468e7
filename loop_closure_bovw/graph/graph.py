"""A pose graph as two arrays. It is never changed, so any thread may hold one."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ..geometry.pose import KINDS
from ..maps.keyframe import IDS_PER_SESSION
from ..maps.records import LoopEdge, Records, Solution, Vertex
from . import lie
from .odometry import drift_between

ROTATION, DIRECTION, METRIC = map(KINDS.index, ("rotation", "direction", "metric"))
STATES = "new", "used", "set_aside"  # of a loop
NEW, USED, SET_ASIDE = range(3)
JOINING_LOOPS = 2  # metric ones; a single false loop would misplace a whole session
FALSE_START_METRES = 0.5  # a stretch this short does not give the map its frame
MAP_PART = 0

_POSE = float, (4, 4)
# The fields of Vertex and LoopEdge, and then what solving finds.
VERTEX = np.dtype(
    [
        *((name, np.int64) for name in ("id", "stretch", "position", "stamp_ns")),
        *(("odom_T_body", *_POSE), ("travelled", float), ("turned", float)),
        *(("map_T_body", *_POSE), ("held", np.int64)),  # 1 if its pose is given, not solved for
    ]
)
LOOP = np.dtype(
    [
        *((name, np.int64) for name in ("id", "match", "query", "kind")),
        *(("match_T_query", *_POSE), ("covariance", float, (6, 6))),
        *(("match_mounting", *_POSE), ("query_mounting", *_POSE)),
        *(("confidence", float), ("inliers", np.int64)),
        *(("run", np.int64), ("state", np.int64)),  # see graph.loops.runs
    ]
)


def vertex_array(vertices: Iterable[Vertex]) -> np.ndarray:
    return np.array([(*vertex, vertex.odom_T_body, 0) for vertex in vertices], VERTEX)


def loop_array(loops: Iterable[LoopEdge]) -> np.ndarray:
    return np.array([(*loop, loop.id, NEW) for loop in loops], LOOP)


@dataclass(frozen=True, eq=False)
class Graph:
    """Vertices in stretches of unbroken odometry, and loops between them. Both ascend by id."""

    vertices: np.ndarray = field(default_factory=lambda: vertex_array([]))
    loops: np.ndarray = field(default_factory=lambda: loop_array([]))
    # Where the robot was carried: the id of the first vertex after, and the run that shows it.
    cuts: Mapping[int, int] = field(default_factory=dict)
    motion: str = "free"  # see the parameter
    # A graph from a g2o file brings these. They do not survive `extended`.
    given_steps: np.ndarray | None = None
    given_origin: int | None = None

    @classmethod
    def of(cls, records: Records) -> "Graph":
        """As a map holds it."""
        graph = cls().extended(records.vertices.values(), records.loops.values())
        if (solution := records.solutions.get(0)) is None:
            return graph
        vertices, loops = graph.vertices.copy(), graph.loops.copy()
        _, known, rows = np.intersect1d(vertices["id"], solution.vertices[:, 0], False, True)
        vertices["held"][known] = solution.vertices[rows, 1]
        vertices["map_T_body"][known, :3] = solution.poses[rows]
        _, judged, rows = np.intersect1d(loops["id"], solution.loops[:, 0], False, True)
        loops["run"][judged], loops["state"][judged] = solution.loops[rows, 1:].T
        return cls(vertices, loops, dict(solution.cuts.tolist()), solution.motion).following(known)

    def solution(self) -> Solution:
        vertices, loops = self.vertices, self.loops
        return Solution(
            0,
            self.motion,
            np.column_stack([vertices["id"], vertices["held"]]),
            vertices["map_T_body"][:, :3],
            np.column_stack([loops["id"], loops["run"], loops["state"]]),
            np.array(list(self.cuts.items()), np.int64).reshape(-1, 2),
        )

    def records(self) -> dict[str, dict[int, Any]]:
        """As a map holds it, by table and key."""
        tables: dict[str, dict[int, Any]] = {"solutions": {0: self.solution()}}
        for table, kind in (("vertices", Vertex), ("loops", LoopEdge)):
            rows = getattr(self, table)[list(kind._fields)].tolist()
            tables[table] = {row[0]: kind(*row) for row in rows}
        return tables

    def unsolved(self) -> "Graph":
        """With all loops to be judged again, and each stretch as its odometry has it."""
        loops = self.loops.copy()
        loops["run"], loops["state"] = loops["id"], NEW
        known = np.flatnonzero(self.stretch_begins | (self.vertices["held"] > 0))
        return replace(self, loops=loops, cuts={}).following(known)

    def extended(
        self, vertices: Iterable[Vertex], loops: Iterable[LoopEdge], gone: Collection[int] = ()
    ) -> "Graph":
        """With more, and without the vertices that are gone. No loop keeps a missing end."""
        merged = np.concatenate([self.vertices, vertex_array(vertices)])
        order = np.argsort(merged["id"], kind="stable")
        order = order[~np.isin(merged["id"][order], list(gone))]
        merged, edges = merged[order], np.concatenate([self.loops, loop_array(loops)])
        whole = np.isin(edges["match"], merged["id"]) & np.isin(edges["query"], merged["id"])
        edges = edges[np.flatnonzero(whole)[np.argsort(edges["id"][whole])]]
        graph = Graph(merged, edges, self.cuts, self.motion)
        return graph.following(np.flatnonzero(order < len(self.vertices)))

    def following(self, known: np.ndarray) -> "Graph":
        """With the vertices that are not among these rows placed by odometry from one that is."""
        rows, vertices = np.arange(len(self.vertices)), self.vertices
        if len(known) in (0, len(rows)):
            return self
        rows = np.delete(rows, known)
        after = np.searchsorted(known, rows)
        before, after = known[(after - 1).clip(0)], known[after.clip(max=len(known) - 1)]
        source = np.where(self.pieces[before] == self.pieces[rows], before, after)
        linked = self.pieces[source] == self.pieces[rows]
        rows, source, vertices = rows[linked], source[linked], vertices.copy()
        steps = lie.between(vertices["odom_T_body"][source], vertices["odom_T_body"][rows])
        vertices["map_T_body"][rows] = vertices["map_T_body"][source] @ steps
        vertices["held"][rows] = vertices["held"][source]
        return replace(self, vertices=vertices)

    @property
    def poses(self) -> np.ndarray:
        """(V, 4, 4) map_T_body. A part that is not joined to the map has a frame of its own."""
        return self.vertices["map_T_body"]

    @property
    def used(self) -> np.ndarray:
        return np.asarray(self.loops["state"] == USED)

    @property
    def solved(self) -> bool:
        return not (self.loops["state"] == NEW).any()

    @cached_property
    def sessions(self) -> np.ndarray:
        return self.vertices["id"] // IDS_PER_SESSION

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The row of each loop's match, and of its query."""
        ids = self.vertices["id"]
        return np.searchsorted(ids, self.loops["match"]), np.searchsorted(ids, self.loops["query"])

    @cached_property
    def stretch_begins(self) -> np.ndarray:
        """(V,) bool: no odometry leads to this vertex."""
        keys = np.column_stack([self.sessions, self.vertices["stretch"]])
        return np.asarray(np.diff(keys, axis=0, prepend=[(-1, -1)]).any(axis=1))

    @cached_property
    def begins(self) -> np.ndarray:
        """(V,) bool: the same, or the robot was carried there."""
        begins = np.append(self.stretch_begins, True)
        begins[np.searchsorted(self.vertices["id"], list(self.cuts))] = True
        return begins[:-1]

    @cached_property
    def pieces(self) -> np.ndarray:
        """(V,): counts the pieces of odometry between such beginnings."""
        return np.cumsum(self.begins) - 1

    @cached_property
    def steps(self) -> np.ndarray:
        """(V, 6, 6): the covariance of the odometry from the vertex before, if there is any."""
        if self.given_steps is not None:
            return self.given_steps
        way = self.vertices[["odom_T_body", "travelled", "turned"]]
        steps = np.zeros((len(way), 6, 6))
        steps[1:] = drift_between(way[:-1], way[1:])
        return steps

    @cached_property
    def origin(self) -> int:
        """The row of the vertex that stays where it is, and so gives the map its frame."""
        if (held := np.flatnonzero(self.vertices["held"])).size:
            return int(held[0])
        if self.given_origin is not None:
            return self.given_origin
        count = int((self.sessions == self.sessions[0]).sum())
        firsts = np.flatnonzero(self.stretch_begins[:count])
        for first, after in zip(firsts, [*firsts[1:], count], strict=True):
            extent = np.ptp(self.vertices["odom_T_body"][first:after, :3, 3], axis=0).max()
            if extent >= FALSE_START_METRES:
                break
        return int(first)

    @cached_property
    def parts(self) -> np.ndarray:
        """(V,): the same number for vertices in one frame; MAP_PART for the map's, else by age."""
        if len(self.vertices) == 0:
            return np.empty(0, int)
        labels = np.arange(1, self.pieces[-1] + 2)
        labels[self.pieces[self.vertices["held"] > 0]] = labels[self.pieces[self.origin]] = MAP_PART
        joining = self.used & (self.loops["kind"] == METRIC)
        a, b = (self.pieces[end[joining]] for end in self.ends)
        while (labels[a] != labels[b]).any():
            pairs = np.minimum(labels[a], labels[b]), np.maximum(labels[a], labels[b])
            counts = coo_matrix((np.ones(len(a)), pairs), (len(labels) + 1,) * 2).tocsr()
            _, groups = connected_components(counts >= JOINING_LOOPS, directed=False)
            joined = np.unique(groups, return_index=True)[1][groups][labels]
            if (joined == labels).all():
                break
            labels = joined
        return labels[self.pieces]
