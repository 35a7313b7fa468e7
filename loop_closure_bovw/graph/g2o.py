"""A pose graph as a g2o file."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..config.text import read_text
from ..errors import BovwError
from . import lie
from .graph import DIRECTION, LOOP, METRIC, NEW, ROTATION, SET_ASIDE, VERTEX, Graph
from .loops import measurements

VERTEX_TAG, EDGE_TAG = "VERTEX_SE3:QUAT", "EDGE_SE3:QUAT"
# g2o has no edges for these, so they are comments: an edge's values, then the two mountings.
WEAK_TAGS = {DIRECTION: "#DIRECTION", ROTATION: "#ROTATION"}
_WIDTHS = {VERTEX_TAG: 8, EDGE_TAG: 30, **dict.fromkeys(WEAK_TAGS.values(), 44)}
_QUATERNION = np.outer(*[np.repeat((1, 2), 3)] * 2)  # g2o's error is half the angle
_UPPER = np.triu_indices(6)
MAX_VALUE, MAX_METRES = 1e18, 1e12


def numbers_of(poses: np.ndarray) -> np.ndarray:
    """(N, 7): x y z qx qy qz qw, with qw >= 0."""
    if len(poses) == 0:
        return np.empty((0, 7))
    quaternions = Rotation.from_matrix(poses[:, :3, :3].copy()).as_quat()
    return np.hstack([poses[:, :3, 3], quaternions * np.where(quaternions[:, 3:] < 0, -1, 1)])


def lines_of(numbers: np.ndarray) -> list[str]:
    pattern = " ".join(["%.12g"] * numbers.shape[1])
    return [pattern % tuple(row) for row in numbers.tolist()]


def vertex_numbers(graph: Graph, leading: int = 0) -> np.ndarray:
    """Consecutive along odometry, with a gap at each break. The last `leading` rows come first."""
    return np.roll(np.cumsum(1 + np.roll(graph.begins, leading)) - 2, -leading)


def write_g2o(path: Path, graph: Graph, leading: int = 0) -> None:
    """Without the loops that are set aside. FIX marks what gives the map its frame."""
    numbers, poses, (match, query) = vertex_numbers(graph, leading), graph.poses, graph.ends
    order, loops = np.argsort(numbers), graph.loops
    after, odometry = order[~graph.begins[order]], graph.vertices["odom_T_body"]
    steps = lie.between(odometry[after - 1], odometry[after])
    with path.open("w") as file:
        file.writelines(_lines(VERTEX_TAG, [numbers[order]], numbers_of(poses[order])))
        edges = _edge_values(steps, graph.steps[after])
        file.writelines(_lines(EDGE_TAG, [numbers[after - 1], numbers[after]], edges))
        for kind, tag in ({METRIC: EDGE_TAG} | WEAK_TAGS).items():
            rows = np.flatnonzero((loops["kind"] == kind) & (loops["state"] != SET_ASIDE))
            some, a, b = loops[rows], match[rows], query[rows]
            if kind == METRIC:
                values = [_edge_values(*measurements(some, poses[a], poses[b]))]
            else:
                values = [_edge_values(some["match_T_query"], some["covariance"])]
                values += [numbers_of(some[f"{end}_mounting"]) for end in ("match", "query")]
            file.writelines(_lines(tag, [numbers[a], numbers[b]], np.hstack(values)))
        held = numbers[graph.vertices["held"] > 0].tolist()
        if held or numbers[graph.origin]:
            file.writelines(f"FIX {number}\n" for number in held or [numbers[graph.origin]])


def read_g2o(path: Path) -> Graph:
    """An edge to the next number is odometry, and any other a loop. Ids count the vertices."""
    tables, lines, fixed = _parsed(path)

    def require(tag: str, good: Any, fault: str) -> None:
        if not good.all():
            raise BovwError(f"{path}, line {lines[tag][good.argmin()]}: this {tag} {fault}")

    def poses(tag: str, column: int) -> np.ndarray:
        values = tables[tag][:, column : column + 7]
        require(tag, np.linalg.norm(values[:, 3:], axis=1) > 1e-6, "has a quaternion of zero")
        require(tag, np.abs(values).max(axis=1) < MAX_METRES, f"is past {MAX_METRES:g} m")
        turns = Rotation.from_quat(values[:, 3:]).as_matrix() if len(values) else np.eye(3)
        return lie.poses_of(turns, values[:, :3])

    numbers, order = np.unique(tables[VERTEX_TAG][:, 0], return_index=True)
    if len(numbers) == 0:
        raise BovwError(f"{path} has no {VERTEX_TAG}")
    require(VERTEX_TAG, np.isin(np.arange(len(lines[VERTEX_TAG])), order), "repeats a number")
    vertices, found = np.zeros(len(numbers), VERTEX), []
    vertices["id"], vertices["map_T_body"] = np.arange(len(numbers)), poses(VERTEX_TAG, 1)[order]
    for kind, tag in ({METRIC: EDGE_TAG} | WEAK_TAGS).items():
        table = tables[tag]
        require(tag, np.isin(table[:, :2], numbers).all(axis=1), "has an end that is no vertex")
        edges, information = np.zeros(len(table), LOOP), np.zeros((len(table), 6, 6))
        information[:, _UPPER[0], _UPPER[1]] = information[:, _UPPER[1], _UPPER[0]] = table[:, 9:30]
        least, most = np.linalg.eigvalsh(information)[:, [0, -1]].T
        require(tag, least > 1e-15 * most + 1e-12, "has information that is not positive definite")
        edges["match"], edges["query"] = np.searchsorted(numbers, table[:, :2]).T
        edges["kind"], edges["match_T_query"] = kind, poses(tag, 2)
        edges["covariance"] = np.linalg.inv(information / _QUATERNION)
        for name, column in (("match_mounting", 30), ("query_mounting", 37)):
            edges[name] = np.eye(4) if kind == METRIC else poses(tag, column)
        found.append(edges)
    return _graph(vertices, np.concatenate(found), numbers, np.isin(numbers, fixed))


def _graph(
    vertices: np.ndarray, edges: np.ndarray, numbers: np.ndarray, fixed: np.ndarray
) -> Graph:
    onward = numbers[edges["query"]] == numbers[edges["match"]] + 1
    onward = np.flatnonzero(onward & (edges["kind"] == METRIC))
    rows, first = np.unique(edges["query"][onward], return_index=True)
    odometry, loops = edges[onward[first]], np.delete(edges, onward[first])
    loops = loops[np.argsort(loops["query"], kind="stable")]
    loops["id"] = loops["run"] = np.arange(len(loops))
    loops["state"] = NEW
    begins, steps = np.ones(len(vertices), bool), vertices["map_T_body"].copy()
    covariances = np.zeros((len(vertices), 6, 6))
    begins[rows], steps[rows] = False, odometry["match_T_query"]
    covariances[rows] = odometry["covariance"]
    vertices["stretch"] = stretch = np.cumsum(begins) - 1
    pieces = np.split(steps, np.flatnonzero(begins)[1:])
    chained = [pose for piece in pieces for pose in accumulate(piece, np.matmul)]
    vertices["odom_T_body"] = lie.rigid(np.array(chained))
    way = np.linalg.norm(lie.log(steps).reshape(-1, 2, 3), axis=2) * ~begins[:, None]
    vertices["travelled"], vertices["turned"] = np.cumsum(way, axis=0).T
    vertices["held"] = np.bincount(stretch, ~fixed)[stretch] == 0
    return Graph(vertices, loops, given_steps=covariances, given_origin=int(fixed.argmax()))


def _parsed(path: Path) -> tuple[dict[str, np.ndarray], dict[str, list[int]], list[float]]:
    """The values of each kind of line, the numbers of those lines, and the fixed vertices."""
    rows: dict[str, list[list[float]]] = {tag: [] for tag in _WIDTHS}
    lines: dict[str, list[int]] = {tag: [] for tag in _WIDTHS}
    fixed = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        tag, *fields = line.split() or ["#"]
        if (tag := tag.upper()) not in (*_WIDTHS, "FIX"):
            if tag.startswith("#"):
                continue
            raise BovwError(f"{path}, line {number}: only 3D poses are read, not {tag:.30}")
        try:
            values = [*map(float, fields)]
            if len(values) != _WIDTHS.get(tag, len(values)):
                raise ValueError(f"it has {len(values)} values instead of {_WIDTHS[tag]}")
            if not sum(map(abs, values)) < MAX_VALUE:
                raise ValueError(f"a value is not a number under {MAX_VALUE:g}")
        except ValueError as error:
            raise BovwError(f"{path}, line {number}: not a whole {tag}: {error}") from None
        if tag == "FIX":
            fixed += values
        else:
            rows[tag].append(values)
            lines[tag].append(number)
    return {tag: np.reshape(rows[tag], (-1, _WIDTHS[tag])) for tag in rows}, lines, fixed


def _edge_values(steps: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    information = np.linalg.inv(covariances) * _QUATERNION
    return np.hstack([numbers_of(steps), information[:, _UPPER[0], _UPPER[1]]])


def _lines(tag: str, ends: list[np.ndarray], values: np.ndarray) -> Iterator[str]:
    return (f"{tag} {line}\n" for line in lines_of(np.column_stack([*ends, values])))
