"""A run's odometry and published loops, as a pose graph with a vertex for every frame."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..geometry.sensors import Sensors
from ..graph.g2o import lines_of, numbers_of, write_g2o
from ..graph.graph import Graph
from ..graph.recorder import Fix, Way, loop_edge, stored_graph
from ..maps.records import Vertex
from ..maps.store import MapStore
from ..outcome import Loop, Outcome
from .output import stamp_text

MAX_LINKS = 8  # to one keyframe; a parked robot has one at every frame


class PoseGraph:
    def __init__(self, store: MapStore | None = None) -> None:
        """With the map as it is before the run, loops to its earlier sessions count too."""
        self.vertices: dict[int, Vertex] = {}  # by frame id
        self._indices: list[int] = []  # of those frames in the run
        self._loops: list[Loop] = []
        self._links: Counter[int] = Counter()  # by match
        self._way = Way()
        self._earlier = (
            stored_graph(store.records, store.map.keyframes.values()) if store else Graph()
        )
        keyframes = store.map.keyframes.items() if store else ()
        self._mountings = {number: keyframe.body_T_camera for number, keyframe in keyframes}

    def add(self, index: int, outcome: Outcome, sensors: Sensors) -> None:
        if (vertex := self._way.advance(outcome, sensors)) is None:
            return
        self.vertices[vertex.id] = vertex
        self._indices.append(index)
        if outcome.loop or outcome.link or outcome.stored:
            self._mountings[vertex.id] = sensors.body_T_camera
        if self._way.doubts_mounting:
            return
        if outcome.loop and outcome.loop.published:
            self._loops.append(outcome.loop)
        elif (link := outcome.loop or outcome.link) and self._joins(link, vertex):
            self._links[link.match.id] += 1
            self._loops.append(link)

    def _joins(self, loop: Loop, query: Vertex) -> bool:
        """Is it worth keeping unpublished, since it reaches across a jump in this run?"""
        match = self.vertices.get(loop.match.id)
        if match is None or loop.pose.kind != "metric" or self._links[match.id] >= MAX_LINKS:
            return False
        return (loop.match.session, match.stretch) != (loop.query.session, query.stretch)

    def positions(self) -> dict[int, np.ndarray]:
        """Where odometry puts each frame, by index."""
        places = (vertex.odom_T_body[:3, 3] for vertex in self.vertices.values())
        return dict(zip(self._indices, places, strict=True))

    def graph(self) -> Graph:
        """The run comes last, after the map's graph if a loop reaches that."""
        reaches = np.isin([loop.match.id for loop in self._loops], self._earlier.vertices["id"])
        earlier, edges = self._earlier if reaches.any() else Graph(), []
        for number, loop in enumerate(self._loops, earlier.loops["id"].max(initial=-1) + 1):
            mountings = (self._mountings.get(end.id) for end in (loop.match, loop.query))
            edges.append(loop_edge(number, loop, *mountings))
        return earlier.extended(self.vertices.values(), filter(None, edges))

    def write(self, folder: Path) -> None:
        """graph.g2o, and the run's vertices, which lead there, as the trajectory odometry.txt."""
        vertices = self.vertices.values()
        stamps, poses = [v.stamp_ns for v in vertices], [v.odom_T_body for v in vertices]
        write_trajectory(folder / "odometry.txt", stamps, poses)
        write_g2o(folder / "graph.g2o", self.graph(), len(vertices))


class CorrectedTrajectory:
    """The poses that a node would have published."""

    def __init__(self) -> None:
        self._stamps_ns: list[int] = []
        self._poses: list[np.ndarray] = []

    def add(self, fix: Fix | None) -> None:
        if fix:
            self._stamps_ns.append(fix.stamp_ns)
            self._poses.append(fix.map_T_body)

    def write(self, path: Path) -> int:
        """Returns how many there are."""
        write_trajectory(path, self._stamps_ns, self._poses)
        return len(self._poses)


def write_trajectory(
    path: Path, stamps_ns: Sequence[int], poses: Sequence[np.ndarray] | np.ndarray
) -> None:
    """In the TUM format."""
    rows = zip(stamps_ns, lines_of(numbers_of(np.asarray(poses))), strict=True)
    path.write_text("".join(f"{stamp_text(stamp)} {line}\n" for stamp, line in rows))
