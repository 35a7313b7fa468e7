"""`bovw map view`: one page of what a map holds."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import BovwError
from ...graph.graph import MAP_PART, Graph
from ...maps.keyframe import Keyframe
from ...maps.reader import read_map
from ..map_graph import LOOP_COLUMNS, MapGraph, described, loop_rows, solved
from ..output import stamp_text
from .page import columns, encoded, is_page, packed, picture_room, way, write_page
from .ways import plane_of

_KEYFRAME = "session", "position", "stamp", "robot", "camera", "frame_id", "corners", "vertex"


def write_map_view(path: Path, out: Path) -> None:
    if out.exists() and not (out.is_file() and is_page(out, "map")):
        raise BovwError(f"{out} exists and was not written by bovw map view; choose another --out")
    with read_map(path) as file:
        facts, held = file.info(), MapGraph.of(file)
    graph, keyframes = solved(held.graph), held.keyframes
    vertices = {number: row for row, number in enumerate(graph.vertices["id"].tolist())}
    rows = [
        (
            *(k.frame.session, k.frame.position, stamp_text(k.frame.stamp_ns), k.frame.robot),
            *(k.frame.camera, k.frame.frame_id, len(k.features), vertices.get(k.id)),
        )
        for k in keyframes
    ]
    loops = columns([list(map(str, row)) for row in loop_rows(graph)], LOOP_COLUMNS)
    content = {
        "path": str(path),
        "edit": shlex.join(["bovw", "map", "edit", str(path), "--out", "edited.map"]),
        "facts": described(facts, replace(held, graph=graph)),
        "keyframes": columns(rows, _KEYFRAME),
        "loops": loops | {"match": graph.ends[0].tolist(), "query": graph.ends[1].tolist()},
        "vertexSessions": graph.sessions.tolist(),
        "parts": [_part(graph, number) for number in np.unique(graph.parts).tolist()],
    }
    data = packed(content)
    pictures = packed(_pictures(keyframes, picture_room(len(data))))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_page(out, "map", ("map",), map=data, pictures=pictures)


def _part(graph: Graph, number: int) -> dict[str, Any]:
    """The vertices that share one frame, by their rows."""
    rows = np.flatnonzero(graph.parts == number)
    places = graph.poses[rows, :3, 3]
    drawn = way(rows.tolist(), places, graph.pieces[rows].tolist(), plane_of(list(places)))
    return drawn | {"joined": number == MAP_PART}


def _pictures(keyframes: list[Keyframe], room: int) -> dict[int, tuple[str, int]]:
    """By row: all, or an even sample that fits."""
    held = [(row, k, k.picture) for row, k in enumerate(keyframes) if k.picture]
    step = sum(len(jpeg) for *_, jpeg in held) // max(room, 1) + 1
    return {row: (encoded(jpeg), k.features.image_size[0]) for row, k, jpeg in held[::step]}
