"""Made-up pose graphs whose truth is known."""

import numpy as np

from loop_closure_bovw.geometry.pose import from_numbers, moved_by
from loop_closure_bovw.graph import lie
from loop_closure_bovw.graph.graph import METRIC, Graph
from loop_closure_bovw.maps.keyframe import IDS_PER_SESSION
from loop_closure_bovw.maps.records import LoopEdge, Vertex
from loop_closure_bovw.offline.rendering import drive

DEVIATIONS = np.repeat((0.04, 0.02), 3)  # of a loop
ELSEWHERE = from_numbers([40, -25, 0, 0, 0, 0.8, 0.6])
FALSE = -1  # as the inliers of a false loop


def vertices(odometry, session=0, stretch=0, first=0):
    odometry = np.array(odometry)
    steps = lie.log(lie.between(odometry[:-1], odometry[1:])).reshape(-1, 2, 3)
    way = np.vstack([(0, 0), np.cumsum(np.linalg.norm(steps, axis=2), axis=0)])
    return [
        Vertex(session * IDS_PER_SESSION + n, stretch, n, n * 10**9, pose, *sums)
        for n, (pose, sums) in enumerate(zip(odometry, way, strict=True), first)
    ]


def edge(match, query, step, kind=METRIC, inliers=50):
    """With seeded noise of half the stated size, which is about what real loops have."""
    noise = np.random.default_rng([match, query]).normal(0, DEVIATIONS / 2)
    measured = moved_by(step, noise), np.diag(DEVIATIONS**2), np.eye(4), np.eye(4)
    return LoopEdge(query, match, query, kind, *measured, 1.0, inliers)


def true_loops(truth, pairs):
    """Ids of any session stand for the row of the truth with their running number."""
    rows = np.array(pairs) % IDS_PER_SESSION
    steps = lie.between(*(np.array(truth)[column] for column in rows.T))
    return [edge(*pair, step) for pair, step in zip(pairs, steps, strict=True)]


def false_run(truth, match, query, length):
    """Loops that agree with each other on the robot being at another place."""
    truth = np.array(truth)
    a, b = match % IDS_PER_SESSION, query % IDS_PER_SESSION
    fakes = truth[a] @ lie.between(truth[b], truth[b : b + length])
    steps = lie.between(truth[a : a + length], fakes)
    return [edge(match + n, query + n, step, inliers=FALSE) for n, step in enumerate(steps)]


def city(count, false_share=0.0, every=3, seed=0):
    """A random drive through a grid of streets, a vertex a metre. Returns the graph and the truth.

    Every few vertices of a street that was driven before in that direction have a loop.
    """
    rng, block, side = np.random.default_rng(seed), 50, int((count / 130) ** 0.5) + 1
    place, heading, truth, first, pairs = 0j, 0, [], {}, []
    while len(truth) < count:
        ahead = [
            (h, place + block * 1j**h) for h in (heading, (heading + 1) % 4, (heading + 3) % 4)
        ]
        inside = [
            h
            for h, end in ahead
            if 0 <= min(end.real, end.imag) <= max(end.real, end.imag) <= side * block
        ]
        heading = int(rng.choice(inside))
        turn = 0, 0, np.sin(heading * np.pi / 4), np.cos(heading * np.pi / 4)
        for _ in range(min(block, count - len(truth))):
            match = first.setdefault((place, heading), len(truth))
            if match < len(truth) and len(truth) % every == 0:
                pairs.append((match, len(truth)))
            truth.append(from_numbers([place.real, place.imag, 0, *turn]))
            place += 1j**heading
    truth = np.array(truth)
    loops = true_loops(truth, pairs)
    for start in rng.choice(len(loops) // 5, int(false_share * len(loops) / 5), replace=False) * 5:
        for length in [5] if start % 2 else [1] * 5:
            query = loops[start].query
            span = loops[start + length - 1].query - query + 1
            run = false_run(truth, int(rng.integers(max(query - span, 1))), query, span)
            loops[start : start + length] = [
                run[loop.query - query] for loop in loops[start : start + length]
            ]
            start += length
    way = drive.drifted(list(truth), seed, 0.0003)
    return Graph().extended(vertices(way), loops), truth
