"""`bovw map merge` and `bovw map vocabulary`: new map files made from old ones."""

from collections.abc import Sequence
from pathlib import Path

from ..config import Config
from ..detector import LoopDetector
from ..maps import writer
from ..maps.map import keyframe_bytes
from ..maps.reader import read_map
from ..outcome import Loop
from .playback import progress


def merge(paths: Sequence[Path], out: Path) -> tuple[list[Loop], list[tuple[Path, int]]]:
    """Returns the loops between different maps, and the map and old number of each new session."""
    total = 0
    with read_map(paths[0]) as first:
        settings = first.settings
    for path in paths:
        with read_map(path) as file:
            file.settings.require(settings, path)
            total += file.keyframe_count
    config = Config().updated(settings.values)
    needed = keyframe_bytes(config) * (total + 1) / 1e6
    sessions: list[tuple[Path, int]] = []
    loops, source = [], {}
    with writer.new_file(out) as scratch:
        writer.create_map(scratch, settings, [])
        room = {"memory_limit_megabytes": max(needed, config.memory_limit_megabytes)}
        with LoopDetector(config.updated({"map_file": str(scratch), **room})) as detector:
            for number, path in enumerate(paths):
                with read_map(path) as file:
                    current = None
                    for keyframe, _ in progress(
                        file.keyframes(), file.keyframe_count, path.name, "keyframe"
                    ):
                        if keyframe.frame.session != current:
                            current = keyframe.frame.session
                            detector.new_session(keyframe.frame.robot)
                            source[len(sessions)] = number
                            sessions.append((path, current))
                        loop = detector.adopt(keyframe).loop
                        if loop and source[loop.match.session] != number:
                            loops.append(loop)
    return loops, sessions


def export_vocabulary(path: Path, out: Path) -> None:
    """A vocabulary file is a map without keyframes."""
    with read_map(path) as file:
        settings, splits = file.settings, file.splits()
    writer.create_map(out, settings, [writer.split_statements(0, splits)])
