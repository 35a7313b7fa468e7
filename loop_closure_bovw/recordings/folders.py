"""TUM, EuRoC and KITTI folders, and plain folders of images."""

import bisect
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..features.front_end import image_fault
from ..inputs.calibration import Rig, configured_rig, read_rig
from ..inputs.frames import EncodedFrame
from ..inputs.images import eight_bit, read_image
from ..inputs.streams import no_partner, pairing_limit
from ..inputs.tables import read_table
from . import kitti
from .image_folders import IMAGE_SUFFIXES, has_images, image_files, is_companion, photos, subfolders
from .recording import Recording, rig_sensors

__all__ = ["IMAGE_SUFFIXES", "has_layout", "image_files", "open_folder", "read_picture"]

TAKEN = "Taken are bags, videos, TUM, EuRoC and KITTI folders, and images in one folder"
MAX_NAMED_FOLDERS = 8
_LAYOUTS = ("rgb.txt", "mav0", "cam0/data.csv", *(left for (left, _), _ in kitti.CAMERAS))
_NAME = re.compile(rf"({'|'.join(map(re.escape, IMAGE_SUFFIXES))}) .*", re.IGNORECASE)
log = logging.getLogger(__name__)

Listing = list[tuple[int, Path]]  # stamps in nanoseconds, and files


@dataclass
class _Layout:
    kind: str
    images: Listing
    rig: Rig
    stamps_file: Path | None = None
    partners: dict[str, Callable[[], Listing]] = field(default_factory=dict)  # by role


def read_picture(path: Path) -> np.ndarray:
    """An image file as the detector takes it."""
    image = eight_bit(read_image(path))
    if fault := image_fault(image):
        raise BovwError(f"{path}: {fault}")
    return image


def has_layout(folder: Path) -> bool:
    """Is it laid out as a known data set?"""
    return any((folder / name).exists() for name in _LAYOUTS)


def open_folder(path: Path, config: Config) -> Recording:
    """A folder in whichever layout it has, or the one recording somewhere below it."""
    given = configured_rig(config)
    layout = _layout(_recording_in(path), path, given, config)
    if not layout.images:
        raise BovwError(f"{path} holds no images. {TAKEN}.")
    usable = {"depth": layout.rig.camera, "right": layout.rig.right}
    roles = (r for r in layout.partners if config.second_image in ("auto", r))
    role = next((role for role in roles if usable[role]), "")
    if not role and "depth" in layout.partners and config.second_image != "none":
        log.warning("The depth in %s is not used without camera.yaml or calibration_file.", path)
    partner = _nearest(layout.partners[role](), config) if role else None
    sensors = rig_sensors(layout.rig)
    alone = replace(sensors, fault=no_partner(role, config.sync_tolerance_seconds))

    def encoded_frames() -> Iterator[EncodedFrame]:
        for stamp, image in layout.images:
            frame = EncodedFrame(stamp, partial(read_image, image), sensors)
            if partner and (file := partner(stamp)):
                load = partial(read_image, file)
                yield replace(frame, depth=load) if role == "depth" else replace(frame, right=load)
            else:
                yield replace(frame, sensors=alone) if partner else frame

    files = [*filter(None, [layout.stamps_file]), *(file for _, file in layout.images)]
    recording = Recording(path, layout.kind, len(layout.images), encoded_frames, files)
    recording.second_image = role
    if layout.kind == "tum" and "depth_units_per_metre" not in config.changed():
        recording.depth_units_per_metre = config.tum_depth_units_per_metre
    return recording


def _recording_in(path: Path) -> Path:
    """Archives often unpack into a further folder, or keep their images in one."""
    if has_layout(path) or has_images(path):
        return path
    found: list[Path] = []
    for folder in subfolders(path):
        inside_layout = any(known in folder.parents and has_layout(known) for known in found)
        if not inside_layout and (has_layout(folder) or has_images(folder)):
            found.append(folder)
    main = [folder for folder in found if not is_companion(folder.relative_to(path))] or found
    if len(main) > 1:
        named = ", ".join(map(str, main[:MAX_NAMED_FOLDERS]))
        raise BovwError(f"{path} holds {len(main)} folders of images; name one, such as {named}")
    if len(found) > 1:
        log.warning("Of the %d folders of images in %s, %s is read.", len(found), path, main[0])
    return main[0] if main else path


def _layout(folder: Path, top: Path, given: Rig | None, config: Config) -> _Layout:
    for root in (folder / "mav0", folder):
        if (root / "cam0" / "data.csv").is_file():
            return _euroc(root, given, config)
    for left, right in kitti.CAMERAS:
        if (folder / left[0]).is_dir():
            return _kitti(folder, left, right, given)
    places = (place / "camera.yaml" for place in (folder, top))
    rig = given or _found_rig(next(filter(Path.is_file, places), folder / "camera.yaml"), config)
    if not (folder / "rgb.txt").is_file():
        return _Layout("images", _each_second(photos(folder)), rig)
    layout = _Layout("tum", _listing(folder / "rgb.txt", folder, 10**9), rig, folder / "rgb.txt")
    if (folder / "depth.txt").is_file():
        layout.partners["depth"] = partial(_listing, folder / "depth.txt", folder, 10**9)
    return layout


def _nearest(partners: Listing, config: Config) -> Callable[[int], Path | None]:
    """For a stamp, the file that is nearest to it, if that is near enough."""
    partners = sorted(partners)
    stamps = [stamp for stamp, _ in partners]
    steps = [b - a for a, b in pairwise(stamps) if b > a]
    limit = pairing_limit(config.sync_tolerance_seconds * 1e9, steps)

    def find(stamp: int) -> Path | None:
        after = bisect.bisect(stamps, stamp)
        gaps = [(abs(t - stamp), file) for t, file in partners[max(after - 1, 0) : after + 1]]
        return min(gaps)[1] if gaps and min(gaps)[0] <= limit else None

    return find


def _each_second(files: list[Path]) -> Listing:
    return [(n * 10**9, path) for n, path in enumerate(files)]


def _listing(path: Path, folder: Path, unit_ns: int) -> Listing:
    table = read_table(path)
    for line, row in table:
        if len(row) < 2:
            raise table.fault(line, "expected a stamp and a file name")
    # A name may hold spaces, and other columns may follow it.
    names = (_NAME.sub(r"\1", " ".join(row[1:])) for row in table.rows)
    files = [folder / name.replace("\\", "/") for name in names]
    return list(zip(table.stamps_ns(unit_ns), files, strict=True))


def _found_rig(path: Path, config: Config) -> Rig:
    """A calibration that the user did not name does not stop the run if it is bad."""
    try:
        return read_rig(path, config.rectified) if path.is_file() else Rig()
    except BovwError as error:
        return Rig(fault=f"The calibration file is not usable. {error}")


def _euroc(root: Path, given: Rig | None, config: Config) -> _Layout:
    left, right = root / "cam0", root / "cam1"
    own, other = (_found_rig(folder / "sensor.yaml", config) for folder in (left, right))
    rig = given or replace(own, right=other.camera, fault=own.fault or other.fault)
    if rig.body_T_camera is None:
        rig = replace(rig, body_T_camera=own.body_T_camera)
    layout = _Layout("euroc", _listing(left / "data.csv", left / "data", 1), rig, left / "data.csv")
    if (right / "data.csv").is_file():
        layout.partners["right"] = partial(_listing, right / "data.csv", right / "data", 1)
    return layout


def _kitti(folder: Path, left: tuple[str, str], right: tuple[str, str], rig: Rig | None) -> _Layout:
    images = _each_second(image_files(folder / left[0]))
    if times := kitti.stamps_file(folder, folder / left[0]):
        stamps = kitti.read_stamps(times)
        if len(stamps) < len(images):
            raise BovwError(f"{times} has {len(stamps)} stamps for {len(images)} images")
        numbers = [int(path.stem) if path.stem.isdecimal() else len(stamps) for _, path in images]
        # The names are row numbers, which matters where some images are missing.
        rows = numbers if max(numbers, default=0) < len(stamps) else range(len(images))
        images = [(stamps[row], path) for row, (_, path) in zip(rows, images, strict=True)]
    is_stereo = (folder / right[0]).is_dir()
    if rig is None and images and (file := kitti.calibration_file(folder)):
        try:
            size = read_image(images[0][1]).shape[1::-1]
            other = kitti.read_camera(file, right[1], size) if is_stereo else None
            rig = Rig(kitti.read_camera(file, left[1], size), other)
        except BovwError as error:
            rig = Rig(fault=f"The calibration file is not usable. {error}")
    layout = _Layout("kitti", images, rig or Rig(), times)
    if is_stereo:
        layout.partners["right"] = lambda: [(t, folder / right[0] / p.name) for t, p in images]
    return layout
