"""Cameras from CameraInfo messages and calibration files."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..config import Config
from ..config.text import read_yaml
from ..errors import BovwError
from ..geometry.camera import Camera
from ..geometry.pose import transform


def is_rectified(topic: str, config: Config) -> bool:
    return config.rectified or bool({"rect", "rectified"} & {*re.split("[/_]", topic.lower())})


def from_camera_info(info: Any, rectified: bool) -> Camera | None:
    """The camera of the raw or the rectified image, after binning and region of interest.

    None for the all-zero message of an uncalibrated camera.
    """
    k, d, r, p = (
        np.array(getattr(info, n if hasattr(info, n) else n.upper()), float) for n in "kdrp"
    )
    if not k.any() and not p.any():
        return None
    projection = p.reshape(3, 4)
    rectified = projection[0, 0] > 0 and (rectified or not k.any())
    matrix = projection if rectified else k.reshape(3, 3)
    roi, bins = info.roi, np.maximum((info.binning_x, info.binning_y), 1)
    size = np.array((roi.width or info.width, roi.height or info.height)) // bins
    centre = (matrix[:2, 2] - (roi.x_offset, roi.y_offset) + 0.5) / bins - 0.5
    intrinsics = (*(matrix.diagonal()[:2] / bins), *centre)
    # The rig's frame is that of the rectified left camera; P holds -focal * the place in it.
    place = np.append(-projection[:2, 3] / np.where(p[[0, 5]] > 0, p[[0, 5]], np.inf), 0)
    rig = transform(np.eye(3) if rectified or not r.any() else r.reshape(3, 3), place)
    model, lens = ("plumb_bob", ()) if rectified else (info.distortion_model, tuple(d))
    return Camera(tuple(size), intrinsics, model, lens, tuple(rig.ravel()))


def read_calibration(path: Path, rectified: bool = False) -> Camera | None:
    """A ROS calibration YAML or a EuRoC sensor.yaml."""
    content = {str(name).lower(): value for name, value in read_yaml(path).items()}
    try:
        return _euroc(content) if "intrinsics" in content else _ros(content, rectified)
    except KeyError as error:
        raise BovwError(f"{path} is not a camera calibration: it has no {error}") from None
    except (BovwError, ValueError, TypeError, IndexError, OverflowError) as error:
        raise BovwError(f"{path}: {error}") from None


def configured_calibration(config: Config, camera: str = "") -> Camera | None:
    """The camera in `calibration_file`, if that is set."""
    path = config.calibration_file.replace("{camera}", camera)
    return read_calibration(Path(path).expanduser(), config.rectified) if path else None


def _numbers(entry: Any) -> tuple[float, ...]:
    return tuple(map(float, entry["data"] if isinstance(entry, dict) else entry))


def _euroc(content: dict[str, Any]) -> Camera:
    if str(content.get("camera_model", "pinhole")).lower() != "pinhole":
        raise BovwError(f"unknown camera_model {content['camera_model']!r}; known is pinhole")
    return Camera(
        tuple(content["resolution"]),
        _numbers(content["intrinsics"]),
        str(content["distortion_model"]),
        _numbers(content["distortion_coefficients"]),
        _numbers(content.get("t_bs", np.eye(4).ravel())),
    )


def _ros(content: dict[str, Any], rectified: bool) -> Camera | None:
    roi = {"x_offset": 0, "y_offset": 0, "width": 0, "height": 0} | content.get("roi", {})
    info = SimpleNamespace(
        width=int(content["image_width"]),
        height=int(content["image_height"]),
        distortion_model=str(content.get("distortion_model", "")),
        k=_numbers(content["camera_matrix"]),
        d=_numbers(content.get("distortion_coefficients", ())),
        r=_numbers(content.get("rectification_matrix", [0] * 9)),
        p=_numbers(content.get("projection_matrix", [0] * 12)),
        binning_x=content.get("binning_x", 1),
        binning_y=content.get("binning_y", 1),
        roi=SimpleNamespace(**roi),
    )
    return from_camera_info(info, rectified)
