"""What loops say about the bodies' poses, and which loops agree with each other."""

from typing import NamedTuple

import numpy as np

from ..geometry.pose import UNKNOWN
from . import lie
from .graph import DIRECTION, METRIC, NEW, Graph
from .odometry import drift, drift_between

MISFIT = 22.5  # the squared Mahalanobis distance that one in a thousand right loops exceeds
# Against their stated covariances, the squared errors of real loops that are not metric are about
# this many times those of metric ones, and they repeat from frame to frame (benchmarks/poses.py).
WEAK_INFLATION = 9.0
SIDEWAYS_METRES = 0.05  # the least uncertainty across a direction
RUN_LOOKBACK = 8  # loops; so a run carries on past a few false ones
RUN_METRES = 4.0  # two loops with more uncertain odometry between them cannot vouch for each other


class Measurements(NamedTuple):
    steps: np.ndarray  # (L, 4, 4) from the match's body to the query's
    covariances: np.ndarray

    def errors(self, match: np.ndarray, query: np.ndarray) -> np.ndarray:
        """(L, 6): how far these poses are from them."""
        return lie.log(lie.between(self.steps, lie.between(match, query)))


def measurements(loops: np.ndarray, match: np.ndarray, query: np.ndarray) -> Measurements:
    """What a loop does not measure is taken from the poses of its ends, and carries no weight."""
    steps, covariances = loops["match_T_query"].copy(), loops["covariance"].copy()
    mountings = loops["match_mounting"], loops["query_mounting"]
    if (weak := np.flatnonzero(loops["kind"] != METRIC)).size:
        covariances[weak] *= WEAK_INFLATION
        ends = match[weak] @ mountings[0][weak], query[weak] @ mountings[1][weak]
        offset, way = lie.between(*ends)[:, :3, 3], steps[weak, :3, 3]
        pointing = (loops["kind"][weak] == DIRECTION)[:, None]
        distance = (offset * way).sum(axis=1, keepdims=True)
        along = lie.outer(lie.applied(lie.transposed(steps[weak, :3, :3]), way))
        across = np.eye(3) - along
        line = distance[..., None] ** 2 * (across @ covariances[weak, :3, :3] @ across)
        line += UNKNOWN * along + SIDEWAYS_METRES**2 * np.eye(3)
        steps[weak, :3, 3] = np.where(pointing, distance * way, offset)
        covariances[weak, :3, :3] = np.where(pointing[..., None], line, UNKNOWN * np.eye(3))
        covariances[weak, :3, 3:] = covariances[weak, 3:, :3] = 0
    steps = mountings[0] @ steps @ lie.inverses(mountings[1])
    return Measurements(steps, lie.carried(covariances, mountings[1]))


def misfits(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """The squared Mahalanobis distances between these loops and the graph's poses."""
    match, query = (graph.poses[end[rows]] for end in graph.ends)
    measured = measurements(graph.loops[rows], match, query)
    return lie.mahalanobis(measured.errors(match, query), measured.covariances)


def runs(graph: Graph) -> np.ndarray:
    """The run of each loop: a new one joins that of a recent one which it agrees with.

    A revisit, true or false, gives such a run, and the graph believes or doubts it as a whole. Two
    loops agree if the odometry between their queries, and the map between their matches, close the
    ring. That needs no common frame, so it also serves a robot that is lost.
    """
    loops, (match, query), labels = graph.loops, graph.ends, graph.loops["run"].copy()
    order = np.lexsort((loops["id"], query, loops["kind"] == METRIC))
    parents, waiting = np.full(len(loops), -1), np.flatnonzero(loops["state"][order] == NEW)
    for lag in range(1, RUN_LOOKBACK + 1):
        if len(waiting := waiting[waiting >= lag]) == 0:
            break
        a, b = order[waiting - lag], order[waiting]
        close = (loops["kind"][a] == METRIC) == (loops["kind"][b] == METRIC)
        close &= graph.pieces[query[a]] == graph.pieces[query[b]]
        close &= graph.parts[match[a]] == graph.parts[match[b]]
        close[close] = _agree(graph, a[close], b[close])
        parents[b[close]], waiting = a[close], waiting[~close]
    for row in order[parents[order] >= 0]:
        labels[row] = labels[parents[row]]
    return labels


def _agree(graph: Graph, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    (match, query), vertices, poses = graph.ends, graph.vertices, graph.poses
    first, second = (measurements(graph.loops[n], poses[match[n]], poses[query[n]]) for n in (a, b))
    driven = lie.between(*(vertices["odom_T_body"][query[n]] for n in (a, b)))
    mapped, none = lie.between(poses[match[a]], poses[match[b]]), np.zeros(len(a))
    way = drift_between(vertices[query[a]], vertices[query[b]])
    spread = second.covariances + way + lie.carried(first.covariances, lie.inverses(driven))
    spread += lie.carried(drift(mapped, none, none), lie.inverses(second.steps))
    errors = lie.log(lie.between(mapped @ second.steps, first.steps @ driven))
    near = np.trace(way[:, :3, :3], axis1=1, axis2=2) < RUN_METRES**2
    return np.asarray((lie.mahalanobis(errors, spread) < MISFIT) & near)
