"""TUM, EuRoC and KITTI odometry folders, plain folders of images, and video files."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ..config import Config
from ..config.text import read_text
from ..errors import BovwError
from ..features.front_end import image_fault
from ..geometry.camera import Camera
from ..geometry.pose import transform
from ..geometry.sensors import Sensors
from ..inputs.calibration import configured_calibration, read_calibration
from ..inputs.images import eight_bit, read_image
from ..inputs.tables import read_table
from .recording import EncodedFrame, Recording, natural_order, nearest

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_NAME = re.compile(rf"({'|'.join(map(re.escape, IMAGE_SUFFIXES))}) .*", re.IGNORECASE)
TUM_DEPTH_UNITS_PER_METRE = 5000.0

Listing = list[tuple[int, Path]]  # stamps in nanoseconds, and files


def image_files(folder: Path) -> list[Path]:
    """In natural order, without stray and hidden files."""
    named = (p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and p.name[0] != ".")
    return sorted(filter(Path.is_file, named), key=natural_order)


def read_picture(path: Path) -> np.ndarray:
    """An image file as the detector takes it."""
    image = eight_bit(read_image(path))
    if fault := image_fault(image):
        raise BovwError(f"{path}: {fault}")
    return image


def has_layout(folder: Path) -> bool:
    """Is it laid out as a known data set?"""
    return any(
        (folder / name).exists() for name in ("rgb.txt", "mav0", "cam0", "image_0", "image_2")
    )


def open_folder(folder: Path, config: Config) -> Recording:
    """A folder in whichever layout it has."""
    camera = configured_calibration(config)
    for root in (folder / "mav0", folder):
        if (root / "cam0" / "data.csv").is_file():
            return _euroc(folder, root, camera, config)
    for left, right in ((0, 1), (2, 3)):
        if (folder / f"image_{left}").is_dir():
            return _kitti(folder, left, right, camera, config)
    camera = camera or _calibration(folder / "camera.yaml", config)
    if not (folder / "rgb.txt").is_file():
        return _recording(
            folder, "images", _each_second(image_files(folder)), Sensors(camera), config
        )
    images = _listing(folder / "rgb.txt", folder, 10**9)
    with_depth = camera is not None and (folder / "depth.txt").is_file()
    depths = _listing(folder / "depth.txt", folder, 10**9) if with_depth else []
    recording = _recording(folder, "tum", images, Sensors(camera), config, depths=depths)
    recording.depth_units_per_metre = TUM_DEPTH_UNITS_PER_METRE
    return recording


def open_video(path: Path, config: Config) -> Recording:
    """Stamps count from zero at the file's frame rate."""
    sensors, probe = Sensors(configured_calibration(config)), cv2.VideoCapture(str(path.resolve()))
    rate, length = probe.get(cv2.CAP_PROP_FPS), int(probe.get(cv2.CAP_PROP_FRAME_COUNT))
    if not probe.grab():
        raise BovwError(f"{path} is not a bag, a video or a folder of images")

    def encoded_frames() -> Iterator[EncodedFrame]:
        video, position = cv2.VideoCapture(str(path.resolve())), 0
        while (image := video.read()[1]) is not None:
            yield EncodedFrame(
                round(position * 1e9 / (rate if rate > 0 else 30)),
                partial(np.asarray, image),
                sensors,
            )
            position += 1

    return Recording(path, "video", length if length > 0 else None, encoded_frames)


def _recording(
    folder: Path,
    kind: str,
    images: Listing,
    sensors: Sensors,
    config: Config,
    depths: Listing | None = None,
    rights: Listing | None = None,
) -> Recording:
    if not images:
        raise BovwError(f"{folder} holds no images, and is not a bag or a known data set layout")

    def encoded_frames() -> Iterator[EncodedFrame]:
        depth, right = (
            nearest(
                ((t, partial(read_image, p)) for t, p in files or []),
                config.sync_tolerance_seconds * 1e9,
            )
            for files in (depths, rights)
        )
        for stamp, path in images:
            yield EncodedFrame(
                stamp, partial(read_image, path), sensors, depth(stamp), right(stamp)
            )

    return Recording(folder, kind, len(images), encoded_frames)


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


def _calibration(path: Path, config: Config) -> Camera | None:
    return read_calibration(path, config.rectified) if path.is_file() else None


def _euroc(folder: Path, root: Path, camera: Camera | None, config: Config) -> Recording:
    left, right = root / "cam0", root / "cam1"
    stereo = camera is None and (right / "data.csv").is_file()
    other = _calibration(right / "sensor.yaml", config) if stereo else None
    sensors = Sensors(camera or _calibration(left / "sensor.yaml", config), right_calibration=other)
    rights = _listing(right / "data.csv", right / "data", 1) if other else []
    images = _listing(left / "data.csv", left / "data", 1)
    return _recording(folder, "euroc", images, sensors, config, rights=rights)


def _kitti(folder: Path, left: int, right: int, camera: Camera | None, config: Config) -> Recording:
    images = _each_second(image_files(folder / f"image_{left}"))
    if (folder / "times.txt").is_file():
        stamps = read_table(folder / "times.txt").stamps_ns()
        if len(stamps) < len(images):
            raise BovwError(
                f"{folder / 'times.txt'} has {len(stamps)} stamps for {len(images)} images"
            )
        images = [(stamp, path) for stamp, (_, path) in zip(stamps, images, strict=False)]
    other, rights = None, []
    if camera is None and images and (folder / "calib.txt").is_file():
        size = read_image(images[0][1]).shape[1::-1]
        camera = _kitti_camera(folder / "calib.txt", left, size)
        if (folder / f"image_{right}").is_dir():
            other = _kitti_camera(folder / "calib.txt", right, size)
            rights = [(stamp, folder / f"image_{right}" / path.name) for stamp, path in images]
    sensors = Sensors(camera, right_calibration=other)
    return _recording(folder, "kitti", images, sensors, config, rights=rights)


def _kitti_camera(path: Path, number: int, size: tuple[int, ...]) -> Camera:
    entries = dict(
        line.strip().upper().partition(":")[::2] for line in read_text(path).splitlines()
    )
    try:
        p = np.array(entries[f"P{number}"].split(), float).reshape(3, 4)
        rig = transform(np.eye(3), -np.linalg.solve(p[:, :3], p[:, 3]))
    except (KeyError, ValueError):
        raise BovwError(f"{path} has no line P{number} with a 3x4 projection matrix") from None
    return Camera(
        (size[0], size[1]), (p[0, 0], p[1, 1], p[0, 2], p[1, 2]), rig_T_camera=tuple(rig.ravel())
    )
