"""Cameras from CameraInfo messages."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from ..config import Config
from ..geometry.camera import Camera
from ..geometry.pose import transform

MIN_BASELINE = 1e-4  # metres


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


def offset(left: Camera, right: Camera) -> np.ndarray:
    """(3,) metres from the one camera to the other, in their rig's frame."""
    return np.subtract(right.rig_T_camera, left.rig_T_camera)[3:12:4]


def has_baseline(left: Camera, right: Camera) -> bool:
    return bool(np.linalg.norm(offset(left, right)) >= MIN_BASELINE)


def right_of(left: Camera, right: Camera) -> Camera:
    """The right camera of two CameraInfos, whichever of them states the baseline.

    ROS puts it into the right camera's P. OAK cameras put it into the left one's, with either sign.
    """
    if not left.rig_T_camera[3] or right.rig_T_camera[3]:
        return right
    rig = list(right.rig_T_camera)
    rig[3] = left.rig_T_camera[3] + abs(left.rig_T_camera[3])
    return replace(right, rig_T_camera=tuple(rig))


def same_view(a: Camera, b: Camera, tolerance: float = 0.01) -> bool:
    """Do their intrinsics agree, as parts of the image's width and height?"""
    first, second = (np.divide(c.intrinsics, np.tile(c.size, 2)) for c in (a, b))
    return bool(np.abs(first - second).max() <= tolerance)
