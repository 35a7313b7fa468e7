"""The scenes that `bovw descriptor collect` finds in its inputs."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..features.front_end import image_fault
from ..patches.correspondences import Scene, homography_scene, tracked_scenes, warped_scene
from ..recordings.bag_files import storage_files
from ..recordings.folders import IMAGE_SUFFIXES, has_layout, image_files, read_picture
from ..recordings.opening import open_recording


def scenes_in(paths: Sequence[Path], topic: str | None, warp: bool, seed: int) -> Iterator[Scene]:
    """The inputs take turns, so that a limit on patches leaves none of them out."""
    rng = np.random.default_rng(seed)
    sources = [source for path in paths for source in _sources(path, topic, warp, rng)]
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*sources)))


def _sources(
    path: Path, topic: str | None, warp: bool, rng: np.random.Generator
) -> list[Iterable[Scene]]:
    if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file():
        return [(warped_scene(read_picture(file), rng) for file in [path])]
    if path.is_dir() and not (has_layout(path) or storage_files(path)):
        files = image_files(path)
        inner = [p for p in sorted(path.iterdir()) if p.is_dir() and p.name[0] != "."]
        if inner and not files:
            return [source for folder in inner for source in _sources(folder, topic, warp, rng)]
        if (path / "H1to2p").is_file():
            return [(homography_scene(path, list(map(read_picture, files))) for _ in range(1))]
        if files and (warp or len(files) == 1):
            return [(warped_scene(read_picture(file), rng) for file in files)]
    frames = open_recording(path, Config(), topic).frames()
    images = (
        f.image for f in frames if not isinstance(f.image, BovwError) and not image_fault(f.image)
    )
    return [(warped_scene(image, rng) for image in images) if warp else tracked_scenes(images)]
