"""`bovw map merge` and `bovw map vocabulary`: new map files made from old ones."""

from collections.abc import Sequence
from pathlib import Path

from ..config import Config
from ..detector import LoopDetector
from ..maps import writer
from ..maps.files import check_new
from ..maps.map import keyframe_bytes
from ..maps.reader import read_map
from ..outcome import Loop
from .playback import progress


def merge(paths: Sequence[Path], out: Path) -> tuple[list[Loop], list[tuple[Path, int]]]:
    """Returns the loops between different maps, and the map and old number of each new session.

    The map is built in memory, so nothing is on the disk until it is complete.
    """
    check_new(out)
    total, settings = 0, None
    for path in paths:
        with read_map(path) as file:
            settings = settings or file.settings
            file.settings.require(settings, path)
            total += file.keyframe_count
    assert settings
    config = Config().updated(settings.values)
    # With room for what a writer may add to an input meanwhile.
    needed = keyframe_bytes(config) * total / 1e6 + config.memory_limit_megabytes
    detector = LoopDetector(config.updated({"memory_limit_megabytes": needed}))
    detector.store.settings = settings
    sessions: list[tuple[Path, int]] = []
    loops, source = [], {}
    for number, path in enumerate(paths):
        with read_map(path) as file:
            current: dict[str, int] = {}  # the sessions of several robots interleave
            for keyframe, _ in progress(
                file.keyframes(), file.keyframe_count, path.name, "keyframe"
            ):
                frame = keyframe.frame
                if current.get(frame.robot) != frame.session:
                    current[frame.robot] = frame.session
                    detector.new_session(frame.robot)
                    source[len(sessions)] = number
                    sessions.append((path, frame.session))
                loop = detector.adopt(keyframe).loop
                if loop and source[loop.match.session] != number:
                    loops.append(loop)
    detector.save_copy(out)
    return loops, sessions


def export_vocabulary(path: Path, out: Path) -> None:
    """A vocabulary file is a map without keyframes."""
    with read_map(path) as file:
        content = list(writer.batches("splits", file.rows("splits")))
    writer.create_map(out, file.settings, content)
