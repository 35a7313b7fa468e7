from support import run

from loop_closure_bovw import Config, LoopDetector
from loop_closure_bovw.maps.format import SCHEMA
from loop_closure_bovw.maps.map import keyframe_bytes
from loop_closure_bovw.maps.reader import read_map


def mapped(path, images, **settings):
    with LoopDetector(Config(map_file=str(path), **settings)) as detector:
        return run(images, detector=detector)


def room_for(keyframes, path):
    """The memory limit that holds so many, with this map file or none."""
    each = keyframe_bytes(Config(map_file=str(path)))
    return {"memory_limit_megabytes": (keyframes + 0.5) * each / 1e6}


def info(path):
    with read_map(path) as file:
        return file.info()


def all_rows(path):
    """Without the columns that are NULL."""
    with read_map(path) as file:
        return {
            table: [{k: v for k, v in row.items() if v is not None} for row in file.rows(table)]
            for table in SCHEMA
        }


def names(folder):
    return sorted(path.name for path in folder.iterdir())
