"""`bovw map edit`: a new map without some sessions or loops, or with the user's own poses."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from ..errors import BovwError
from ..graph.graph import Graph
from ..inputs.odometry import Trajectory, read_trajectory
from ..maps import format as fmt
from ..maps.files import check_new
from ..maps.keyframe import Frame, Keyframe
from ..maps.reader import MapReader, read_map
from ..maps.records import Vertex
from ..maps.tables import Changes
from ..maps.writer import batches, create_map
from .map_graph import MapGraph, solved

log = logging.getLogger(__name__)


def edit(
    path: Path,
    out: Path,
    sessions: Collection[int] = (),
    loops: Collection[int] = (),
    poses: Path | None = None,
) -> None:
    """Remove these sessions and loops. Forgotten keyframes go too, and all else keeps its id."""
    check_new(out)
    trajectory = read_trajectory(poses) if poses else None
    with read_map(path) as file:
        held = MapGraph.of(file)
        graph = held.graph
        if unknown := set(sessions) - set(file.sessions):
            raise BovwError(f"{path} has no session {min(unknown)}; `bovw map info` lists them")
        if unknown := set(loops) - set(graph.loops["id"].tolist()):
            raise BovwError(f"{path} has no loop {min(unknown)}; `bovw map export` lists them")
        keyframes = [k for k in held.keyframes if k.frame.session not in sessions]
        if held.keyframes and not keyframes:
            raise BovwError(f"without these sessions, {path} would have no keyframe left")
        if sessions or loops or trajectory:
            graph = solved(graph)  # so that the frame stays, whichever session has given it
            gone = graph.vertices["id"][np.isin(graph.sessions, list(sessions))]
            graph = replace(graph, loops=graph.loops[~np.isin(graph.loops["id"], list(loops))])
            graph = graph.extended([], [], gone).unsolved()
        if trajectory:
            graph = _placed(graph, keyframes, trajectory, poses)
        file.check()
        kept = {keyframe.id for keyframe in keyframes}
        create_map(out, file.settings, _content(file, kept, sessions, solved(graph)))


def _placed(graph: Graph, keyframes: list[Keyframe], given: Trajectory, name: object) -> Graph:
    """With the stretches that the trajectory covers held at its poses."""
    frames = [keyframe.frame for keyframe in keyframes]
    found = _body_poses(keyframes, given, name)
    if not found:
        stamps = [frame.stamp_ns / 1e9 for frame in frames]
        span = f"which run from {min(stamps):.3f} to {max(stamps):.3f}"
        raise BovwError(f"{name} has no pose at the stamp of any keyframe, {span}")
    spans: dict[int, list[int]] = {}
    for frame in found:
        spans.setdefault(frame.session, []).append(0 if given.by_position else frame.stamp_ns)
    for (a, first), (b, second) in combinations(spans.items(), 2):
        if max(min(first), min(second)) <= min(max(first), max(second)):
            raise BovwError(
                f"the poses in {name} could be of session {a} or of session {b}, since it cannot "
                "tell them apart by stamps. Remove one of them, or cut the file to one."
            )
    with_odometry = set(graph.sessions.tolist())
    graph = graph.extended(
        (
            Vertex(frame.id, 0, frame.position, frame.stamp_ns, pose, 0.0, 0.0)
            for frame, pose in found.items()
            if frame.session not in with_odometry
        ),
        [],
    )
    vertices = graph.vertices.copy()
    _, rows, which = np.intersect1d(vertices["id"], [frame.id for frame in found], False, True)
    vertices["held"] = 0
    vertices["held"][rows], vertices["map_T_body"][rows] = 1, np.array([*found.values()])[which]
    if missing := len(frames) - len(rows):
        log.warning(
            "%d of %d keyframes have no pose in %s. Odometry and loops place them, if any.",
            *(missing, len(frames), name),
        )
    return replace(graph, vertices=vertices).following(rows)


def _body_poses(
    keyframes: list[Keyframe], given: Trajectory, name: object
) -> dict[Frame, np.ndarray]:
    """Of the keyframes that the trajectory covers. Without a mounting, the body is the camera."""
    if not keyframes:
        raise BovwError(f"the map has no keyframes to give the poses in {name} to")
    last, count = max(keyframe.frame.position for keyframe in keyframes), len(given.numbers)
    if given.by_position and count <= last:
        raise BovwError(
            f"{name} has no stamps, so it needs a pose for each frame of the recording; "
            f"it has {count}, and the map has a keyframe from frame {last}"
        )
    found = {}
    for keyframe in keyframes:
        if (pose := given.at(keyframe.frame.stamp_ns, keyframe.frame.position)) is not None:
            if keyframe.body_T_camera is None and given.body_T_camera is not None:
                pose = pose @ given.body_T_camera
            found[keyframe.frame] = pose
    return found


def _content(
    file: MapReader, kept: set[int], removed: Collection[int], graph: Graph
) -> Iterator[Changes]:
    for table in ("notes", "splits", "origins"):  # or robots would send all again, removed or not
        yield from batches(table, file.rows(table))
    yield from batches("sessions", ({"number": n} for n in file.sessions if n not in removed))
    for table in ("keyframes", "ranges"):
        yield from batches(table, (row for row in file.rows(table) if row["id"] in kept))
    for row in file.rows("states"):
        if row["id"] in kept:
            links = {other: part for other, part in fmt.read_links(row).items() if other in kept}
            yield {"states": {row["id"]: fmt.state_row(row["id"], links)}}
    for table, records in graph.records().items():
        yield {table: {key: fmt.record_row(table, key, records[key]) for key in records}}
