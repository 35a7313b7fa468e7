"""Least squares with GTSAM, on a skeleton of the graph whose size is bounded.

Odometry between two nodes of the skeleton becomes one factor, and the vertices between follow in
closed form. In a large graph, the ends of older loops are also moved to the nearest node. So a
solve takes about as long for any map, and GTSAM never holds the interpreter for long.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_matrix
from scipy.sparse.linalg import splu

from ..errors import BovwError
from ..geometry.pose import adjoint
from . import lie
from .graph import MAP_PART, METRIC, Graph
from .loops import Measurements, measurements
from .odometry import Chain, limited

try:
    import gtsam
except ImportError as error:
    raise BovwError(
        f"the pose graph needs GTSAM ({error}). Install it with: pip install gtsam"
    ) from None

RECENT_LOOPS = 24  # whose ends are always nodes
MAX_ITERATIONS, CONVERGED = 20, 0.05  # the second is a fall in the squared error
LEVEL = 0.003  # radians of tilt, or metres of height, that a limited motion allows
_ROTATION_FIRST = [3, 4, 5, 0, 1, 2]


class Fit(NamedTuple):
    graph: Graph  # with the solved poses
    error: float  # the sum of all squared Mahalanobis distances
    misfits: np.ndarray  # (L,) those of each loop, used or not; infinite between two parts
    bend: float  # the odometry's share of the error
    factors: Any
    values: Any


class Skeleton:
    """The nodes and odometry factors of a graph, for trying out which of its loops to use."""

    def __init__(self, graph: Graph, chain: Chain, size: int) -> None:
        """The key of a node is its row. All held vertices hang on one more, which is the map."""
        self._chain, self._motion, self._map = chain, graph.motion, len(graph.vertices)
        held = graph.vertices["held"] > 0
        self._free, self._nodes = np.flatnonzero(~held), _nodes(graph, ~held, size)
        self._hung = [self._hang(graph, end, held[end]) for end in graph.ends]
        a, b = self._nodes[:-1], self._nodes[1:]
        a, b = (rows[graph.pieces[a] == graph.pieces[b]] for rows in (a, b))
        self._fixed = _between_factors(a, b, chain.step(a, b), chain.covariance(a, b))
        self._fixed.add(_held(self._map, np.eye(4)))

    def solve(self, graph: Graph) -> Fit:
        """Fit the poses to the used loops, starting from those that the graph has."""
        nodes, (match, query), odometry = self._nodes, graph.ends, graph.vertices["odom_T_body"]
        start = limited(self._motion, odometry[nodes], graph.poses[nodes])
        values, factors = gtsam.Values(), self._loop_factors(graph)
        values.insert(self._map, gtsam.Pose3())
        for key, pose in zip(nodes.tolist(), start, strict=True):
            values.insert(key, gtsam.Pose3(pose))
        factors.push_back(self._fixed)
        factors.push_back(self._priors(graph, start))
        values, error = _optimised(factors, values)
        solved = _poses_in(values)[:-1]
        vertices = graph.vertices.copy()
        bent = lie.rigid(self._chain.bent(nodes, solved, self._free))
        vertices["map_T_body"][self._free] = limited(self._motion, odometry[self._free], bent)
        poses, measured = vertices["map_T_body"], self._measured(replace(graph, vertices=vertices))
        misfits = lie.mahalanobis(measured.errors(poses[match], poses[query]), measured.covariances)
        misfits[graph.parts[match] != graph.parts[query]] = np.inf
        bend = 2 * self._fixed.error(values)
        return Fit(replace(graph, vertices=vertices), error, misfits, bend, factors, values)

    def surprises(self, fit: Fit, rows: np.ndarray) -> np.ndarray:
        """By how much each of these loops would raise the error if it were used, to first order."""
        a, b, steps, covariances = self._between_nodes(fit.graph, rows)
        a, b = np.searchsorted(self._nodes, (a, b))  # the map's node comes last
        poses = _poses_in(fit.values)
        found, each = lie.between(poses[a], poses[b]), np.arange(len(rows))
        change: Any = np.zeros((len(poses), len(rows), 6, 6))  # of each error, by each node's step
        change[a, each] = -adjoint(lie.inverses(found))
        change[b, each] += np.eye(6)
        change = change[..., _ROTATION_FIRST].transpose(0, 3, 1, 2).reshape(-1, len(rows), 6)
        # GTSAM's own marginals refuse a graph as ill-posed once it has kilometres between loops.
        row, column, value = fit.factors.linearize(fit.values).sparseJacobian_()
        jacobian = csc_matrix((value, (row.astype(int) - 1, column.astype(int) - 1)))
        jacobian = jacobian[:, : len(change)]
        moved = splu((jacobian.T @ jacobian).tocsc()).solve(change.reshape(len(change), -1))
        covariances += change.transpose(1, 2, 0) @ moved.reshape(change.shape).transpose(1, 0, 2)
        return lie.mahalanobis(lie.log(lie.between(steps, found)), covariances)

    def _hang(self, graph: Graph, rows: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each vertex its nearest node, its pose in that node, and that pose's covariance."""
        keys, offsets = np.full(len(rows), self._map), graph.poses[rows]
        spread, free = np.zeros((len(rows), 6, 6)), rows[~held]
        after = np.searchsorted(self._nodes, free)
        before, after = self._nodes[(after - 1).clip(0)], self._nodes[after]
        keys[~held] = near = np.where(after - free <= np.abs(free - before), after, before)
        offsets[~held] = self._chain.step(near, free)
        spread[~held] = self._chain.covariance(near, free) * (near != free)[:, None, None]
        return keys, offsets, spread

    def _measured(self, graph: Graph, rows: Any = slice(None)) -> Measurements:
        """Loops, made less sure by the odometry between their ends and the nodes."""
        poses = (graph.poses[end[rows]] for end in graph.ends)
        steps, covariances = measurements(graph.loops[rows], *poses)
        at_match, at_query = (hung[2][rows] for hung in self._hung)
        return Measurements(
            steps, covariances + at_query + lie.carried(at_match, lie.inverses(steps))
        )

    def _between_nodes(self, graph: Graph, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        (a, a_T_match), (b, b_T_query) = ((h[0][rows], h[1][rows]) for h in self._hung)
        steps, covariances = self._measured(graph, rows)
        # The map's node may be far away, so it is never the end at which the error is taken.
        back = b == self._map
        a, b, steps[back] = np.where(back, b, a), np.where(back, a, b), lie.inverses(steps[back])
        a_T_match[back], b_T_query[back] = b_T_query[back], a_T_match[back]
        covariances[back] = lie.carried(covariances[back], lie.inverses(steps[back]))
        steps = a_T_match @ steps @ lie.inverses(b_T_query)
        return a, b, steps, lie.carried(covariances, b_T_query)

    def _loop_factors(self, graph: Graph) -> Any:
        """Of the used loops between two nodes, the one that is nearest to them stands for all."""
        (a, _, at_match), (b, _, at_query) = self._hung
        rows = np.flatnonzero(graph.used & (a != b))
        far = at_match[rows, 3, 3] + at_query[rows, 3, 3]
        rows = rows[np.lexsort((far, graph.loops["kind"][rows] != METRIC))]
        rows = rows[np.unique(a[rows] * (self._map + 1) + b[rows], return_index=True)[1]]
        return _between_factors(*self._between_nodes(graph, rows))

    def _priors(self, graph: Graph, start: np.ndarray) -> Any:
        """One node of each part stays where it is, and a limited motion keeps all level."""
        factors, nodes = gtsam.NonlinearFactorGraph(), self._nodes
        parts, anchors = np.unique(graph.parts[nodes], return_index=True)
        anchors = (
            anchors[parts != MAP_PART].tolist() + np.flatnonzero(nodes == graph.origin).tolist()
        )
        for row in anchors:
            factors.add(_held(int(nodes[row]), start[row]))
        if self._motion != "free":
            up, weights = lie.outer(start[:, 2, :3]), np.zeros((len(nodes), 6, 6))
            weights[:, :3, :3], weights[:, 3:, 3:] = up * (self._motion == "planar"), np.eye(3) - up
            roots = _roots(weights / LEVEL**2 + 1e-8 * np.eye(6))
            for key, pose, noise in zip(nodes.tolist(), start, roots, strict=True):
                factors.add(gtsam.PriorFactorPose3(key, gtsam.Pose3(pose), noise))
        return factors


def _nodes(graph: Graph, free: np.ndarray, size: int) -> np.ndarray:
    """About `size` rows, besides the ends of each piece of odometry."""
    chosen = graph.begins | np.append(graph.begins[1:], True)
    chosen[graph.origin] = True
    for end in graph.ends:
        chosen[end[-RECENT_LOOPS:]] = True
    ends = np.unique(graph.ends)
    for rows, most in ((ends[free[ends]], size), (np.flatnonzero(free), size // 2)):
        # A power of two, so that most nodes stay nodes as the graph grows.
        chosen[rows[:: 2 ** math.ceil(math.log2(max(len(rows) / most, 1)))]] = True
    return np.flatnonzero(chosen & free)


def _poses_in(values: Any) -> np.ndarray:
    """By ascending key."""
    numbers = gtsam.utilities.extractPose3(values)
    return lie.poses_of(numbers[:, :9].reshape(-1, 3, 3), numbers[:, 9:])


def _swapped(matrices: np.ndarray) -> np.ndarray:
    """Between our order of a 6x6 matrix and GTSAM's."""
    return matrices[..., _ROTATION_FIRST, :][..., _ROTATION_FIRST]


def _roots(information: np.ndarray) -> list[Any]:
    roots = lie.transposed(np.linalg.cholesky(_swapped(information)))
    return [gtsam.noiseModel.Gaussian.SqrtInformation(root, False) for root in roots]


def _held(key: int, pose: np.ndarray) -> Any:
    noise = gtsam.noiseModel.Isotropic.Sigma(6, 1e-5)
    return gtsam.PriorFactorPose3(key, gtsam.Pose3(pose), noise)


def _between_factors(a: np.ndarray, b: np.ndarray, steps: np.ndarray, spread: np.ndarray) -> Any:
    factors, information = gtsam.NonlinearFactorGraph(), np.linalg.inv(spread)
    noises = _roots((information + lie.transposed(information)) / 2)
    for first, second, step, noise in zip(a.tolist(), b.tolist(), steps, noises, strict=True):
        factors.add(gtsam.BetweenFactorPose3(first, second, gtsam.Pose3(step), noise))
    return factors


def _optimised(factors: Any, values: Any) -> tuple[Any, float]:
    """One iteration a call, because other threads can run only between calls."""
    settings = gtsam.LevenbergMarquardtParams()
    settings.setlambdaInitial(1e-9)
    optimiser = gtsam.LevenbergMarquardtOptimizer(factors, values, settings)
    for _ in range(MAX_ITERATIONS):
        before = optimiser.error()
        optimiser.iterate()
        if before - optimiser.error() < CONVERGED + 0.01 * before:
            break
    return optimiser.values(), 2 * optimiser.error()
