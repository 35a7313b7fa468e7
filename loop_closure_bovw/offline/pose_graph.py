"""A run's odometry and published metric loops, as a g2o graph between body poses."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..config.text import read_text
from ..errors import BovwError
from ..geometry.pose import from_numbers, inverse, step_between, to_numbers
from ..geometry.sensors import Sensors
from ..outcome import Outcome
from .output import stamp_text

# Odometry's own covariance is seldom filled in, so a step is trusted by its size: standard
# deviations at rest, per metre and per radian.
STEP_METRES = (0.001, 0.02, 0.0)
STEP_RADIANS = (0.0003, 0.004, 0.02)
_QUATERNION = np.outer(*[np.repeat((1, 2), 3)] * 2)  # g2o's error is half the angle
_UPPER = np.triu_indices(6)


@dataclass(frozen=True, slots=True)
class Vertex:
    number: int  # consecutive within a session, with a gap between sessions
    index: int  # of the frame in the run
    stamp_ns: int
    odom_T_body: np.ndarray
    body_T_camera: np.ndarray


@dataclass(frozen=True, slots=True)
class Edge:
    start: int
    end: int
    start_T_end: np.ndarray
    covariance: np.ndarray

    def line(self) -> str:
        information = (np.linalg.inv(self.covariance) * _QUATERNION)[_UPPER]
        numbers = np.append(to_numbers(self.start_T_end), information)
        return f"EDGE_SE3:QUAT {self.start} {self.end} {_text(numbers)}\n"


class PoseGraph:
    def __init__(self) -> None:
        self.vertices: dict[int, Vertex] = {}  # by frame id
        self._loops: list[Edge] = []
        self._session, self._number, self._identity = -1, -2, np.eye(4)

    def add(self, index: int, outcome: Outcome, sensors: Sensors) -> None:
        frame, loop = outcome.frame, outcome.loop
        if sensors.odom_T_body is None or (outcome.refusal and outcome.refusal.stage == "stamp"):
            return
        self._number += 1 if frame.session == self._session else 2
        self._session = frame.session
        mounting = self._identity if sensors.body_T_camera is None else sensors.body_T_camera
        query = self.vertices[frame.id] = Vertex(
            self._number, index, frame.stamp_ns, sensors.odom_T_body, mounting
        )
        if (
            loop
            and loop.published
            and loop.pose.kind == "metric"
            and loop.match.id in self.vertices
        ):
            match, pose = self.vertices[loop.match.id], loop.pose
            pose = pose if pose.in_body_frame else pose.between(match.body_T_camera, mounting)
            self._loops.append(
                Edge(match.number, query.number, pose.match_T_query, pose.covariance)
            )

    def positions(self) -> dict[int, np.ndarray]:
        """Where odometry puts each frame, by index."""
        return {vertex.index: vertex.odom_T_body[:3, 3] for vertex in self.vertices.values()}

    def write(self, folder: Path) -> None:
        """graph.g2o, and its vertices in the same order as the TUM trajectory odometry.txt."""
        vertices = list(self.vertices.values())
        write_trajectory(
            folder / "odometry.txt",
            [v.stamp_ns for v in vertices],
            [v.odom_T_body for v in vertices],
        )
        with (folder / "graph.g2o").open("w") as file:
            for vertex in vertices:
                file.write(
                    f"VERTEX_SE3:QUAT {vertex.number} {_text(to_numbers(vertex.odom_T_body))}\n"
                )
            for a, b in pairwise(vertices):
                if b.number == a.number + 1:
                    file.write(_odometry_edge(a, b).line())
            file.writelines(edge.line() for edge in self._loops)


def read_graph(path: Path) -> tuple[dict[int, np.ndarray], list[Edge]]:
    """The poses by vertex number, and the edges, of a g2o file."""
    poses, edges = {}, []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        kind, *fields = line.split() or [""]
        try:
            values = np.array(fields, float) if kind.endswith("SE3:QUAT") else np.empty(0)
            if kind == "VERTEX_SE3:QUAT":
                poses[int(fields[0])] = from_numbers(values[1:].reshape(7))
            elif kind == "EDGE_SE3:QUAT":
                information = np.zeros((6, 6))
                information[_UPPER] = information.T[_UPPER] = values[9:].reshape(21)
                start, end = (int(field) for field in fields[:2])
                if not {start, end} <= poses.keys():
                    raise ValueError("an end is not among the vertices above")
                edges.append(
                    Edge(
                        start,
                        end,
                        from_numbers(values[2:9]),
                        np.linalg.inv(information / _QUATERNION),
                    )
                )
        except (ValueError, IndexError) as error:
            raise BovwError(f"{path}, line {number}: not a whole {kind}: {error}") from None
    return poses, edges


def write_trajectory(path: Path, stamps_ns: list[int], poses: list[np.ndarray]) -> None:
    """In the TUM format."""
    rows = (
        f"{stamp_text(t)} {_text(to_numbers(pose))}\n"
        for t, pose in zip(stamps_ns, poses, strict=True)
    )
    path.write_text("".join(rows))


def _text(numbers: np.ndarray) -> str:
    return " ".join(f"{number:.12g}" for number in numbers.tolist())


def _odometry_edge(a: Vertex, b: Vertex) -> Edge:
    sizes = 1, *np.linalg.norm(step_between(a.odom_T_body, b.odom_T_body).reshape(2, 3), axis=1)
    deviations = np.repeat(np.dot((STEP_METRES, STEP_RADIANS), sizes), 3)
    return Edge(a.number, b.number, inverse(a.odom_T_body) @ b.odom_T_body, np.diag(deviations**2))
