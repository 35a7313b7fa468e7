"""The stamps and calibration of KITTI's odometry and raw data."""

from pathlib import Path

import numpy as np

from ..config.text import read_text
from ..errors import BovwError
from ..geometry.camera import Camera
from ..geometry.pose import transform
from ..inputs.tables import read_table

# The folders of each left camera and of its right one, and their names in the calibration.
CAMERAS = (
    (("image_0", "P0"), ("image_1", "P1")),
    (("image_2", "P2"), ("image_3", "P3")),
    (("image_00/data", "P_rect_00"), ("image_01/data", "P_rect_01")),
    (("image_02/data", "P_rect_02"), ("image_03/data", "P_rect_03")),
)


def stamps_file(folder: Path, images: Path) -> Path | None:
    return _first(folder / "times.txt", images.parent / "timestamps.txt")


def calibration_file(folder: Path) -> Path | None:
    """The raw data has one for each day, beside that day's drives."""
    raw = "calib_cam_to_cam.txt"
    return _first(folder / "calib.txt", folder / raw, folder.resolve().parent / raw)


def read_stamps(path: Path) -> list[int]:
    """In nanoseconds, from seconds or from the raw data's dates."""
    if path.name == "times.txt":
        return read_table(path).stamps_ns()
    dates = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    try:
        return [int(n) for n in np.array(dates, "datetime64[ns]").astype(np.int64)]
    except ValueError as error:
        raise BovwError(f"{path} must hold a date and time on each line: {error}") from None


def read_camera(path: Path, name: str, size: tuple[int, ...]) -> Camera:
    """The rectified camera with this projection matrix, for images of this width and height."""
    lines = (line.strip().upper().partition(":") for line in read_text(path).splitlines())
    entries = {key: values.split() for key, _, values in lines}
    try:
        p = np.array(entries[name.upper()], float).reshape(3, 4)
        rig = transform(np.eye(3), -np.linalg.solve(p[:, :3], p[:, 3]))
        stated = entries.get(name.upper().replace("P_", "S_")) if "_" in name else None
        width, height = map(float, stated or size)  # unrectified raw images then do not fit
    except (KeyError, ValueError):
        raise BovwError(f"{path} has no line {name} with a 3x4 projection matrix") from None
    intrinsics = p[0, 0], p[1, 1], p[0, 2], p[1, 2]
    return Camera((int(width), int(height)), intrinsics, rig_T_camera=tuple(rig.ravel()))


def _first(*paths: Path) -> Path | None:
    return next(filter(Path.is_file, paths), None)
