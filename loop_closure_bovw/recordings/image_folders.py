"""Finding the photos in a folder that has no known layout."""

import logging
import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from ..errors import BovwError
from ..inputs.images import read_image
from .recording import natural_order

IMAGE_SUFFIXES = {".bmp", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm"}
IMAGE_SUFFIXES |= {".ppm", ".tif", ".tiff", ".webp"}
_UNREAD_SUFFIXES = {".arw", ".avif", ".cr2", ".cr3", ".dng", ".exr", ".gif", ".hdr", ".heic"}
_UNREAD_SUFFIXES |= {".heif", ".jxl", ".nef", ".orf", ".pfm", ".raf", ".raw", ".rw2", ".tga"}
_DEPTH = re.compile(r"depth|disparity|(?<![a-z])disp(?![a-z])", re.IGNORECASE)
_COMPANION = re.compile(r"depth|disp|right|(?<![a-z])(seg|mask|flow|label)", re.IGNORECASE)
MAX_FOLDERS = 10_000  # that are searched for images
MAX_NAME_PATTERNS = 8  # with more, names say nothing about kinds of image
log = logging.getLogger(__name__)


def image_files(folder: Path) -> list[Path]:
    """In natural order, without stray and hidden files."""
    visible = [path for path in folder.iterdir() if path.name[0] != "." and path.is_file()]
    if unread := sorted(p.name for p in visible if p.suffix.lower() in _UNREAD_SUFFIXES):
        log.warning(
            "%d images in %s, such as %s, have a format that is not read. Convert them to PNG or "
            "JPEG.",
            *(len(unread), folder, unread[0]),
        )
    return sorted((p for p in visible if p.suffix.lower() in IMAGE_SUFFIXES), key=natural_order)


def photos(folder: Path) -> list[Path]:
    """The images of a folder, without the depth maps and right images among them."""
    return _without_right_images(_without_depth_maps(image_files(folder), folder), folder)


def _without_right_images(files: list[Path], folder: Path) -> list[Path]:
    """Only if all are numbered stereo pairs: a photo may have `right` in its name for any cause."""
    left = [file for file in files if re.search(r"left.*\d|\d.*left", file.stem, re.IGNORECASE)]
    twins = {"right".join(file.name.lower().rsplit("left", 1)) for file in left}
    if not left or twins != {file.name.lower() for file in {*files} - {*left}}:
        return files
    log.warning("%s holds stereo pairs. Its %d right images are left out.", folder, len(twins))
    return left


def _without_depth_maps(files: list[Path], folder: Path) -> list[Path]:
    patterns: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        patterns[re.sub(r"[\d.]+", "", file.name.lower())].append(file)
    depths = {name for name in patterns if _DEPTH.search(name)}
    if not depths and 1 < len(patterns) <= MAX_NAME_PATTERNS:
        depths = {name for name, group in patterns.items() if _is_deep_grey(group[0])}
    if not depths or len(depths) == len(patterns):
        return files
    left_out = {file for name in depths for file in patterns[name]}
    example = min(left_out).name
    log.warning("%d depth maps in %s, such as %s, are left out.", len(left_out), folder, example)
    return [file for file in files if file not in left_out]


def subfolders(folder: Path) -> list[Path]:
    """At any depth, the upper ones first. Links are followed, each folder once."""
    found, seen = [folder], {folder.resolve()}
    for parent in found:
        with os.scandir(parent) as entries:
            inner = [Path(e.path) for e in entries if e.is_dir() and e.name[0] not in "._"]
        for path in sorted(inner):
            if path.resolve() not in seen and os.access(path, os.R_OK | os.X_OK):
                seen.add(path.resolve())
                found.append(path)
        if len(found) > MAX_FOLDERS:
            raise BovwError(f"{folder} holds over {MAX_FOLDERS} folders; name the one to read")
    return found[1:]


def has_images(folder: Path) -> bool:
    return any(p.suffix.lower() in IMAGE_SUFFIXES and p.name[0] != "." for p in folder.iterdir())


def is_companion(folder: Path) -> bool:
    """Is it named like a folder of depth maps, right images or labels?"""
    return bool(_COMPANION.search(str(folder)))


def _is_deep_grey(path: Path) -> bool:
    try:
        image = read_image(path)
    except BovwError:
        return False  # it is named when its turn comes
    return image.ndim == 2 and image.dtype != np.uint8
