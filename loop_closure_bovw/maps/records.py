"""What a map holds beside keyframes: its pose graph, notes, and its dealings with a fleet."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..config.graph import MOTIONS
from ..geometry.pose import KINDS

MAX_VALUE = 1e15


class Vertex(NamedTuple):
    """A frame with odometry: a keyframe, the query of a loop, or the first of a stretch."""

    id: int  # of the frame
    stretch: int  # of its session's odometry
    position: int  # in its recording
    stamp_ns: int
    odom_T_body: np.ndarray
    travelled: float  # metres of odometry in its session
    turned: float  # radians


class LoopEdge(NamedTuple):
    """A loop between two vertices, as it was measured."""

    id: int  # counts the loops of a map
    match: int
    query: int
    kind: int  # an index into geometry.pose.KINDS
    match_T_query: np.ndarray  # between the cameras
    covariance: np.ndarray
    match_mounting: np.ndarray  # body_T_camera
    query_mounting: np.ndarray
    confidence: float
    inliers: int


class Solution(NamedTuple):
    """The graph as it was last solved. It may lack the latest vertices and loops."""

    id: int  # always 0
    motion: str
    vertices: np.ndarray  # (V, 2) int64: the id, and 1 if the user has given its pose
    poses: np.ndarray  # (V, 3, 4) map_T_body
    loops: np.ndarray  # (L, 3) int64: the id, its run, and its state as in graph.graph
    cuts: (
        np.ndarray
    )  # (C, 2) int64: a vertex to which the robot was carried, and the run that tells


class Origin(NamedTuple):
    """Where a session of a fleet comes from. Frames are given by their running numbers."""

    id: int  # the session's number in this map
    token: str  # the same in every map that has the session, and in no other
    robot: str
    session: int  # its number in that robot's own map
    # On the server: the last frame that it has dealt with, and the robots met, one a line.
    taken: int = -1
    met: str = ""
    # On the robot: the last frame whose loop it has had from the server, and a keyframe whose
    # pose in the fleet's frame it knows.
    heard: int = -1
    anchor: int = -1
    map_T_anchor: np.ndarray | None = None


class Notice(NamedTuple):
    """A loop that the server has found, until its robot has it."""

    id: int  # of the query
    robot: str
    content: bytes  # see fleet.notices


@dataclass
class Records:
    """Each attribute is a table of the file, by key. Change them through `MapStore.record`."""

    notes: dict[str, str] = field(default_factory=dict)  # such as the network's model
    vertices: dict[int, Vertex] = field(default_factory=dict)
    loops: dict[int, LoopEdge] = field(default_factory=dict)
    solutions: dict[int, Solution] = field(default_factory=dict)
    origins: dict[int, Origin] = field(default_factory=dict)
    notices: dict[int, Notice] = field(default_factory=dict)

    def table(self, name: str) -> dict[Any, Any]:
        return vars(self)[name]

    def check(self) -> None:
        """Raises ValueError for a graph that no solver could take."""
        vertices, loops = self.vertices.values(), self.loops.values()
        poses = [vertex.odom_T_body[:3] for vertex in vertices]
        poses += [o.map_T_anchor[:3] for o in self.origins.values() if o.map_T_anchor is not None]
        for loop in loops:
            poses += [loop.match_T_query[:3], loop.match_mounting[:3], loop.query_mounting[:3]]
        sound = all(0 < loop.kind < len(KINDS) for loop in loops)
        sound &= all(v.id >= 0 and abs(v.travelled) + abs(v.turned) < MAX_VALUE for v in vertices)
        for solution in self.solutions.values():
            poses += list(solution.poses)
            sound &= len(solution.poses) == len(solution.vertices) and solution.motion in MOTIONS
            sound &= {*solution.loops[:, 2].tolist()} <= {0, 1, 2}
            sound &= {*solution.vertices[:, 1].tolist()} <= {0, 1}
        matrices = np.reshape(poses, (-1, 3, 4))
        spreads = np.reshape([loop.covariance for loop in loops], (-1, 6, 6))
        if sound and all((np.abs(values) < MAX_VALUE).all() for values in (matrices, spreads)):
            turns, mirrored = matrices[:, :, :3], spreads.swapaxes(1, 2)
            errors = turns @ turns.swapaxes(1, 2) - np.eye(3)
            rigid = (np.abs(errors) < 1e-6).all() and (np.linalg.det(turns) > 0).all()
            if rigid and np.allclose(spreads, mirrored) and (np.linalg.eigvalsh(spreads) > 0).all():
                return
        raise ValueError("its pose graph is unsound")
