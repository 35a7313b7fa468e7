"""A map file's pose graph for the commands: `bovw map info` and `bovw map export`."""

import csv
import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import BovwError
from ..geometry.pose import KINDS
from ..graph.g2o import numbers_of, vertex_numbers, write_g2o
from ..graph.graph import MAP_PART, STATES, Graph
from ..graph.recorder import stored_graph
from ..maps.keyframe import IDS_PER_SESSION, Keyframe
from ..maps.reader import MapReader, read_map
from .output import claim_folder, exclusively, stamp_text
from .pose_graph import write_trajectory

EXPORTS = "keyframes.txt", "unjoined_*.txt", "graph.g2o", "loops.csv"
LOOP_COLUMNS = (
    *("id", "state", "query_frame", "match_frame", "query_stamp", "match_stamp"),
    *("query_session", "match_session", "confidence", "inliers", "pose_kind"),
    *("tx", "ty", "tz", "qx", "qy", "qz", "qw", "pose_frame", "query_vertex", "match_vertex"),
)
FIRST_DATE_NS = 946_684_800 * 10**9  # 2000; an earlier stamp counts from some other start

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MapGraph:
    keyframes: list[Keyframe]  # without descriptors, in the order in which they were stored
    graph: Graph
    robots: dict[int, str]  # by session, where the map knows a name

    @classmethod
    def of(cls, file: MapReader) -> "MapGraph":
        keyframes = [
            replace(k, features=k.features.described(k.features.descriptors[:0].copy()))
            for k, *_ in file.keyframes()
        ]
        robots = {n: o.robot for n, o in file.records.origins.items() if o.robot}
        robots |= {k.frame.session: k.frame.robot for k in keyframes if k.frame.robot}
        return cls(keyframes, stored_graph(file.records, keyframes), robots)

    def keyframe_rows(self) -> np.ndarray:
        """The rows of the vertices that are keyframes."""
        return np.flatnonzero(np.isin(self.graph.vertices["id"], [k.id for k in self.keyframes]))


def solved(graph: Graph) -> Graph:
    """With every loop judged, unless GTSAM is missing. Then the log says so."""
    if graph.solved:
        return graph
    try:
        from ..graph.consensus import solve
    except BovwError as error:
        log.warning("The map's new loops neither correct nor join anything here, since %s", error)
        return graph
    return solve(graph, final=True)


def info(path: Path) -> dict[str, Any]:
    with read_map(path) as file:
        held = MapGraph.of(file)
        facts = file.info() | {"notes": file.records.notes}
    return described(facts, replace(held, graph=solved(held.graph)))


def described(facts: dict[str, Any], held: MapGraph) -> dict[str, Any]:
    """A reader's `info`, with what the keyframes and the solved graph tell."""
    graph, frames = held.graph, [keyframe.frame for keyframe in held.keyframes]
    seen = defaultdict(list)
    for frame in frames:
        seen[frame.session].append(frame.stamp_ns)
    for session in facts["sessions"]:
        stamps, own = seen[session["session"]], graph.sessions == session["session"]
        stamps += graph.vertices["stamp_ns"][own].tolist()
        session |= {
            "robot": held.robots.get(session["session"], ""),
            "start": _date(min(stamps)) if stamps else None,
            "end": _date(max(stamps)) if stamps else None,
            "stretches": int(graph.begins[own].sum()),
            "stretches_in_map_frame": int(graph.begins[own & (graph.parts == MAP_PART)].sum()),
        }
    places = graph.poses[graph.parts == MAP_PART, :3, 3]
    groups = [np.unique(graph.sessions[graph.parts == part]) for part in np.unique(graph.parts)]
    counts = np.bincount(graph.loops["state"], minlength=len(STATES)).tolist()
    return facts | {
        "robots": sorted({session["robot"] for session in facts["sessions"]} - {""}),
        "pictures": sum(keyframe.picture is not None for keyframe in held.keyframes),
        "loops": dict(zip(STATES, counts, strict=True)),
        "extent_metres": np.ptp(places, axis=0).round(2).tolist() if len(places) else None,
        "joined_sessions": [group.tolist() for group in groups],
    }


def export(path: Path, out: Path) -> dict[str, int]:
    """Returns how many keyframes are in the map's frame, how many are not, and the loops."""
    with read_map(path) as file:
        held = MapGraph.of(file)
    if len(held.graph.vertices) == 0:
        raise BovwError(
            f"no keyframe of {path} has a pose. Map with odometry, or give poses with "
            "`bovw map edit --poses`."
        )
    graph, rows = solved(held.graph), held.keyframe_rows()
    with exclusively(out):
        claim_folder(out, "map export", EXPORTS, [path])
        for number, part in enumerate(np.union1d(graph.parts[rows], [MAP_PART])):
            vertices = graph.vertices[rows[graph.parts[rows] == part]]
            vertices = vertices[np.argsort(vertices["stamp_ns"], kind="stable")]
            name = f"unjoined_{number}.txt" if number else "keyframes.txt"
            write_trajectory(out / name, vertices["stamp_ns"].tolist(), vertices["map_T_body"])
        write_g2o(out / "graph.g2o", graph)
        with (out / "loops.csv").open("w") as table:
            csv.writer(table, lineterminator="\n").writerows([LOOP_COLUMNS, *loop_rows(graph)])
    placed = int(np.count_nonzero(graph.parts[rows] == MAP_PART))
    return {"placed": placed, "others": len(held.keyframes) - placed, "loops": len(graph.loops)}


def loop_rows(graph: Graph) -> list[tuple[Any, ...]]:
    """As LOOP_COLUMNS has them. The pose is the measured one, between the cameras."""
    rows, numbers = [], vertex_numbers(graph)
    poses = numbers_of(graph.loops["match_T_query"])
    for loop, pose, match, query in zip(graph.loops, poses, *graph.ends, strict=True):
        ends = graph.vertices[[query, match]]
        rows.append(
            (
                *(loop["id"], STATES[loop["state"]], *ends["position"]),
                *(*map(stamp_text, ends["stamp_ns"].tolist()), *ends["id"] // IDS_PER_SESSION),
                *(f"{loop['confidence']:.6f}", loop["inliers"], KINDS[loop["kind"]]),
                *(*(f"{value:.9f}" for value in pose), "camera", numbers[query], numbers[match]),
            )
        )
    return rows


def _date(stamp_ns: int) -> str:
    if stamp_ns < FIRST_DATE_NS:
        return f"{stamp_ns / 1e9:.1f} s"
    return datetime.fromtimestamp(stamp_ns // 10**9, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
