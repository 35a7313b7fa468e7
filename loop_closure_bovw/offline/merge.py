"""`bovw map merge` and `bovw map vocabulary`: new map files made from old ones."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..config import Config
from ..detector import LoopDetector
from ..errors import BovwError
from ..graph.graph import MAP_PART, Graph
from ..graph.recorder import loop_edge, stored_graph
from ..maps import writer
from ..maps.files import check_new
from ..maps.keyframe import IDS_PER_SESSION
from ..maps.map import keyframe_bytes
from ..maps.reader import MapReader, read_map
from ..outcome import Loop
from .map_graph import solved
from .playback import progress

log = logging.getLogger(__name__)


def merge(paths: Sequence[Path], out: Path) -> tuple[list[Loop], list[tuple[Path, int]]]:
    """Returns the loops between different maps, and the map and old number of each new session.

    The result has the first map's frame. It is built in memory, and written when it is complete.
    """
    check_new(out)
    detector, graph = _detector_for(paths), None
    sessions: list[tuple[Path, int]] = []
    between: list[Loop] = []
    found: list[Loop] = []
    for index, path in enumerate(paths):
        first = len(sessions)
        # The vocabulary is the first map's, so it need not grow with that one.
        with read_map(path) as file, nullcontext() if index else detector.store.map.words.in_bulk():
            recorded = {number // IDS_PER_SESSION for number in file.records.vertices}
            loops, own, old_numbers = _adopt(detector, file, first, recorded)
            origins = file.records.origins
        for new, old in enumerate(old_numbers, first):
            if old in origins:  # or its robot would send it to the server again
                detector.store.record(origins={new: origins[old]._replace(id=new)})
        sessions += [(path, number) for number in old_numbers]
        between += [loop for loop in loops if loop.match.session < first]
        # Loops within a map are known already, unless it was made without a graph.
        found += [
            loop
            for loop in loops
            if loop.match.session < first or sessions[loop.query.session][1] not in recorded
        ]
        graph = own if graph is None or len(graph.vertices) == 0 else _together(graph, own)
    assert graph
    keyframes, start = detector.store.map.keyframes, graph.loops["id"].max(initial=-1) + 1
    edges = (
        loop_edge(number, loop, *(keyframes[f.id].body_T_camera for f in (loop.match, loop.query)))
        for number, loop in enumerate(found, start)
    )
    graph = solved(graph.extended([], filter(None, edges)))
    if apart := np.unique(graph.sessions[graph.parts != MAP_PART]).tolist():
        log.warning("No two metric loops join these sessions to the map's frame: %s.", apart)
    detector.store.record(**graph.records())
    detector.save_copy(out)
    return between, sessions


def _detector_for(paths: Sequence[Path]) -> LoopDetector:
    """With room for all these maps, whose features must be alike."""
    total, settings, notes = 0, None, dict[str, str]()
    for path in paths:
        with read_map(path, whole=False) as file:
            settings = settings or file.settings
            file.settings.require(settings, path)
            total += file.keyframe_count
            for name, value in file.records.notes.items():
                # One model may go by two names, such as the hub's and a folder's.
                if notes.setdefault(name, value) != value and name != "deep_model":
                    raise BovwError(f"{path} was made with {name} {value}, not {notes[name]}")
    assert settings
    config = Config().updated(settings.values)
    # With room for what a writer may add to an input meanwhile.
    needed = keyframe_bytes(config) * total / 1e6 + config.memory_limit_megabytes
    values = {"memory_limit_megabytes": needed, "vocabulary_file": str(paths[0])}
    detector = LoopDetector(config.updated(values))
    detector.store.record(notes=notes)
    return detector


def _adopt(
    detector: LoopDetector, file: MapReader, first: int, recorded: set[int]
) -> tuple[list[Loop], Graph, list[int]]:
    """Returns the loops found, the map's graph, and the old numbers of sessions `first` onwards.

    The first map has no other to meet, so it is searched only for loops that its graph lacks.
    """
    loops: list[Loop] = []
    keyframes, old_numbers = [], []
    new_numbers: dict[int, int] = {}  # the sessions of a fleet interleave
    new_ids: dict[int, int] = {}
    stored = progress(file.keyframes(), file.keyframe_count, file.path.name, "keyframe")
    for keyframe, links, _ in stored:
        frame = keyframe.frame
        if frame.session not in new_numbers:
            new_numbers[frame.session] = detector.store.begin_session()
            old_numbers.append(frame.session)
        new_ids[frame.id] = (
            new_numbers[frame.session] * IDS_PER_SESSION + frame.id % IDS_PER_SESSION
        )
        if first or (keyframe.odom_T_body is not None and frame.session not in recorded):
            loops += filter(None, [detector.adopt(keyframe, new_numbers[frame.session]).loop])
        else:
            earlier = {new_ids[n]: part for n, part in links.items() if n in new_ids}
            renumbered = replace(keyframe, frame=replace(frame, id=new_ids[frame.id]))
            detector.store.add(renumbered, earlier, None)
        keyframes.append(replace(detector.store.map.keyframes[new_ids[frame.id]], frame=frame))
    graph = stored_graph(file.records, keyframes)
    for number in np.setdiff1d(graph.sessions, old_numbers).tolist():  # which only revisited
        detector.store.begin_session()
        old_numbers.append(number)
    return (
        loops,
        _renumbered(graph, {old: new for new, old in enumerate(old_numbers, first)}),
        old_numbers,
    )


def _renumbered(graph: Graph, sessions: dict[int, int]) -> Graph:
    def moved(number: int) -> int:
        session, count = divmod(number, IDS_PER_SESSION)
        return sessions.get(session, 0) * IDS_PER_SESSION + count

    vertices, loops = graph.vertices.copy(), graph.loops.copy()
    for ids in (vertices["id"], loops["match"], loops["query"]):
        ids[:] = [moved(number) for number in ids.tolist()]
    cuts = {moved(n): run for n, run in graph.cuts.items() if n // IDS_PER_SESSION in sessions}
    return replace(graph, vertices=vertices[np.argsort(vertices["id"])], loops=loops, cuts=cuts)


def _together(first: Graph, second: Graph) -> Graph:
    """Poses that were given to the second are in another frame, so they become its odometry."""
    vertices, loops, shift = second.vertices.copy(), second.loops.copy(), 0
    for name in ("id", "run"):
        shift = max(shift, int(first.loops[name].max(initial=-1)) + 1)
    loops["id"], loops["run"] = loops["id"] + shift, loops["run"] + shift
    held = vertices["held"] > 0
    vertices["odom_T_body"][held], vertices["held"] = vertices["map_T_body"][held], 0
    return Graph(
        np.concatenate([first.vertices, vertices]),
        np.concatenate([first.loops, loops]),
        {**first.cuts, **{vertex: run + shift for vertex, run in second.cuts.items()}},
        first.motion if first.motion == second.motion else "free",
    )


def export_vocabulary(path: Path, out: Path) -> None:
    """A vocabulary file is a map without keyframes."""
    with read_map(path) as file:
        content = list(writer.batches("splits", file.rows("splits")))
    writer.create_map(out, file.settings, content)
