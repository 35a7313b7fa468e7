"""`bovw optimize`: a run's pose graph solved with GTSAM."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..config.files import load_config
from ..errors import BovwError
from ..geometry.pose import interpolated, inverse
from ..graph.g2o import read_g2o
from ..graph.graph import MAP_PART, Graph
from ..graph.odometry import limited
from ..inputs.tables import read_table
from .pose_graph import write_trajectory

MAX_GAP_NS = 3 * 10**9  # without odometry, across which the motion before still says something

log = logging.getLogger(__name__)


def optimize(run: Path) -> dict[str, Any]:
    """Write optimized.txt and optimized.png into a run's folder, and say what was done."""
    from ..graph.consensus import solve

    if not (run / "graph.g2o").is_file():
        raise BovwError(f"{run} has no graph.g2o; replay with --odometry to get one")
    before, stamps = read_g2o(run / "graph.g2o"), read_table(run / "odometry.txt").stamps_ns()
    count = len(stamps)  # any further vertices are of earlier sessions in the run's map
    if not (0 < count <= len(before.vertices) and np.append(before.begins, True)[count]):
        raise BovwError(f"odometry.txt and graph.g2o in {run} do not have the same poses")
    params = run / "params.yaml"
    motion = load_config(params if params.is_file() else None).motion
    after = solve(replace(before, motion=motion), final=True)
    after, parts = _continued(after, np.array(stamps))
    write_trajectory(run / "optimized.txt", stamps, after.poses[:count])
    _plot(run / "optimized.png", before, after)
    if guessed := np.count_nonzero((parts != after.parts)[:count]):
        log.warning(
            "No two loops join %d poses to the rest across a jump of the odometry. They are placed "
            "as if the robot had kept its speed and its rate of turn at the jump.",
            guessed,
        )
    if apart := np.count_nonzero(parts[:count] != MAP_PART):
        log.warning(
            "%d poses keep a frame of their own: they are of another session or follow a pause, "
            "and no two loops join them to the rest.",
            apart,
        )
    shift = np.linalg.norm((after.poses - before.poses)[:count, :3, 3], axis=1).max()
    own = np.minimum(*after.ends) < count
    return {
        "poses": count,
        "loops": int(np.count_nonzero(own & after.used)),
        "loops_set_aside": int(np.count_nonzero(own & ~after.used)),
        "largest_correction_metres": round(float(shift), 3),
    }


def _continued(graph: Graph, stamps_ns: np.ndarray) -> tuple[Graph, np.ndarray]:
    """With unjoined parts moved to where the motion before them leads, and the parts left then."""
    vertices, parts, gaps = graph.vertices.copy(), graph.parts.copy(), np.diff(stamps_ns)
    poses = vertices["map_T_body"]
    for row in np.flatnonzero(graph.begins[1 : len(stamps_ns)]) + 1:
        if parts[row] == parts[row - 1] or not 0 <= gaps[row - 1] <= MAX_GAP_NS:
            continue
        expected = poses[row - 1]
        if not graph.begins[row - 1] and gaps[row - 2] > 0:
            expected = interpolated(poses[row - 2], expected, 1 + gaps[row - 1] / gaps[row - 2])
        expected = limited(graph.motion, poses[[row]], expected[None])[0]
        shift, kept, moved = expected @ inverse(poses[row]), parts[row - 1], parts[row]
        if moved < kept:
            shift, kept, moved = inverse(shift), moved, kept
        poses[parts == moved] = shift @ poses[parts == moved]
        parts[parts == moved] = kept
    return replace(graph, vertices=vertices), parts


def ground_plane(points: np.ndarray) -> list[int]:
    """The two axes along which (N, 3) positions spread most."""
    return sorted(np.argsort(points.std(axis=0))[1:].tolist())


def _plot(path: Path, before: Graph, after: Graph) -> None:
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    plane, ends = ground_plane(after.poses[:, :3, 3]), np.column_stack(after.ends)
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, graph, title in zip(panels, (before, after), ("Odometry", "Optimised"), strict=True):
        axes.plot(*_broken_line(graph, plane), label="trajectory")
        for rows, colour, name in (
            (after.used, "tab:green", "loops"),
            (~after.used, "tab:red", "set aside"),
        ):
            if rows.any():
                links, label = graph.poses[:, plane, 3][ends[rows]], f"{rows.sum()} {name}"
                axes.add_collection(LineCollection(links, color=colour, linewidth=0.8, label=label))
        x, y = (f"{'xyz'[axis]} (m)" for axis in plane)
        axes.set(title=title, aspect="equal", xlabel=x, ylabel=y)
    panels[1].plot(*_broken_line(before, plane), ":", color="grey", label="odometry")
    panels[1].legend(loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path)


def _broken_line(graph: Graph, plane: list[int]) -> np.ndarray:
    """(2, N), with NaN wherever the odometry breaks."""
    return np.insert(graph.poses[:, plane, 3], np.flatnonzero(graph.begins), np.nan, axis=0).T
