"""`bovw optimize`: a run's pose graph solved with GTSAM."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import BovwError
from ..geometry.pose import inverse
from ..inputs.tables import read_table
from .pose_graph import Edge, read_graph, write_trajectory

_ROTATION_FIRST = np.ix_(*[[3, 4, 5, 0, 1, 2]] * 2)
ROBUST_WIDTH = 3.5  # the Mahalanobis distance within which 95% of six-dimensional errors lie


def optimize(run: Path) -> dict[str, Any]:
    """Write optimized.txt and optimized.png into a run's folder, and say what was done."""
    if not (run / "graph.g2o").is_file():
        raise BovwError(f"{run} has no graph.g2o; replay with --odometry to get one")
    before, edges = read_graph(run / "graph.g2o")
    stamps = read_table(run / "odometry.txt").stamps_ns()
    if len(stamps) != len(before) or not before:
        raise BovwError(f"odometry.txt and graph.g2o in {run} do not have the same poses")
    after = solve(before, edges)
    write_trajectory(run / "optimized.txt", stamps, list(after.values()))
    loops = [edge for edge in edges if edge.end != edge.start + 1]
    _plot(run / "optimized.png", before, after, loops)
    shift = max(float(np.linalg.norm(after[n][:3, 3] - before[n][:3, 3])) for n in before)
    return {"poses": len(before), "loops": len(loops), "largest_correction_metres": round(shift, 3)}


def solve(poses: dict[int, np.ndarray], edges: list[Edge]) -> dict[int, np.ndarray]:
    """Huber's loss pulls even a far loop shut; then Cauchy's lets go of a false one."""
    try:
        import gtsam
    except ImportError:
        raise BovwError("optimize needs GTSAM: pip install gtsam") from None
    noise, values = gtsam.noiseModel, gtsam.Values()
    start, anchors = _joined(poses, edges)
    for number, pose in start.items():
        values.insert(number, gtsam.Pose3(pose))
    for loss in (noise.mEstimator.Huber, noise.mEstimator.Cauchy):
        graph = gtsam.NonlinearFactorGraph()
        for number in anchors:
            graph.add(
                gtsam.PriorFactorPose3(
                    number, gtsam.Pose3(start[number]), noise.Isotropic.Sigma(6, 1e-4)
                )
            )
        for edge in edges:
            model = noise.Gaussian.Covariance(edge.covariance[_ROTATION_FIRST])
            if edge.end != edge.start + 1:
                model = noise.Robust.Create(loss.Create(ROBUST_WIDTH), model)
            graph.add(
                gtsam.BetweenFactorPose3(edge.start, edge.end, gtsam.Pose3(edge.start_T_end), model)
            )
        values = gtsam.LevenbergMarquardtOptimizer(graph, values).optimize()
    return {number: values.atPose3(number).matrix() for number in poses}


def ground_plane(points: np.ndarray) -> list[int]:
    """The two axes along which (N, 3) positions spread most."""
    return sorted(np.argsort(points.std(axis=0))[1:].tolist())


def _joined(
    poses: dict[int, np.ndarray], edges: list[Edge]
) -> tuple[dict[int, np.ndarray], list[int]]:
    """Sessions moved into one frame by their first loops, and a vertex to hold each group still."""
    poses = dict(poses)
    group: dict[int, int] = {}
    for number in poses:
        group[number] = group.get(number - 1, number)
    for edge in edges:
        first, later = sorted((group[edge.start], group[edge.end]))
        if first != later:
            shift = poses[edge.start] @ edge.start_T_end @ inverse(poses[edge.end])
            shift = shift if group[edge.end] == later else inverse(shift)
            for number in [n for n in poses if group[n] == later]:
                poses[number], group[number] = shift @ poses[number], first
    return poses, sorted(set(group.values()))


def _plot(
    path: Path, before: dict[int, np.ndarray], after: dict[int, np.ndarray], loops: list[Edge]
) -> None:
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    plane = ground_plane(np.array([pose[:3, 3] for pose in after.values()]))
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, poses, title in zip(panels, (before, after), ("Odometry", "Optimised"), strict=True):
        spots = {number: pose[plane, 3] for number, pose in poses.items()}
        way = [(spots[n], spots[n + 1]) for n in spots if n + 1 in spots]
        axes.add_collection(LineCollection(way, label="trajectory"))
        links = [(spots[edge.start], spots[edge.end]) for edge in loops]
        axes.add_collection(
            LineCollection(links, color="tab:green", linewidth=0.8, label=f"{len(loops)} loops")
        )
        axes.autoscale()
        axes.set(
            title=title,
            aspect="equal",
            xlabel=f"{'xyz'[plane[0]]} (m)",
            ylabel=f"{'xyz'[plane[1]]} (m)",
        )
    believed = np.array([pose[plane, 3] for pose in before.values()])
    panels[1].plot(*believed.T, ":", color="grey", label="odometry")
    panels[1].legend()
    figure.savefig(path)
