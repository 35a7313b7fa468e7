"""What a robot may know about a frame besides its image."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..features.front_end import image_fault
from .camera import Camera

MAX_METRES = 1e12
MAX_STRETCH = 0.01  # by which the shape of a registered depth image may differ from the image's


@dataclass(frozen=True, slots=True)
class Sensors:
    """Everything is optional. The more is given, the more a loop's pose can say."""

    calibration: Camera | None = None
    # Registered to the image: uint16 in `depth_units_per_metre`, or floats in metres.
    depth: np.ndarray | None = None
    right: np.ndarray | None = None  # the right image of a stereo pair, grey or BGR uint8
    right_calibration: Camera | None = None
    odom_T_body: np.ndarray | None = None  # (4, 4) metres, at the image's stamp
    body_T_camera: np.ndarray | None = None  # (4, 4) metres, of the camera's optical frame
    # Why an input was left out. The first sentence becomes a pose's reason; the log gets it all.
    fault: str = ""


def usable(sensors: Sensors, size: tuple[int, int]) -> Sensors:
    """Without the inputs that do not go with an image of this width and height.

    `fault` names the first of those. Poses become arrays of our own.
    """
    faults, camera = [sensors.fault], sensors.calibration
    if camera is not None and (fault := _calibration_fault(camera, size, "image")):
        faults, camera = [fault], None
    depth, right = (sensors.depth, sensors.right) if camera else (None, None)
    if depth is not None and (fault := _depth_fault(depth, size)):
        faults, depth = [*faults, fault], None
    if right is not None and (fault := _right_fault(right, sensors.right_calibration)):
        faults, right = [*faults, fault], None
    try:
        odometry, mounting = map(_rigid, (sensors.odom_T_body, sensors.body_T_camera))
    except (TypeError, ValueError):
        odometry = mounting = None
        faults.append("odom_T_body or body_T_camera is not a 4x4 matrix of a rotation and a shift.")
    fault = next(filter(None, faults), "")
    return Sensors(camera, depth, right, sensors.right_calibration, odometry, mounting, fault)


def _rigid(given: object) -> np.ndarray | None:
    if given is None:
        return None
    pose = np.array(given, float)
    if pose.shape != (4, 4) or not np.abs(pose).max() < MAX_METRES:
        raise ValueError
    turn = pose[:3, :3]
    if np.abs(turn @ turn.T - np.eye(3)).max() > 0.05 or cv2.determinant(turn) < 0:
        raise ValueError
    return pose


def _calibration_fault(camera: object, size: tuple[int, ...], name: str) -> str | None:
    if not isinstance(camera, Camera):
        return f"The calibration of the {name} is {type(camera).__name__}, not a Camera."
    if camera.size == tuple(size):
        return None
    found, wanted = ("x".join(map(str, sides)) for sides in (size, camera.size))
    return f"The {name} is {found}, but its calibration is for {wanted}."


def _depth_fault(depth: object, size: tuple[int, int]) -> str | None:
    if not isinstance(depth, np.ndarray):
        return f"The depth image is {type(depth).__name__}, not an array."
    is_deep = depth.dtype.kind in "uif" and depth.itemsize > 1
    if (
        not is_deep
        or depth.ndim < 2
        or depth.shape[2:] not in ((), (1,))
        or min(depth.shape[:2]) < 3
    ):
        return (
            f"The depth image is {depth.dtype} of shape {depth.shape}, not one channel of uint16 "
            "or float. Use the driver's raw depth, not a picture of it."
        )
    (height, width), (image_width, image_height) = depth.shape[:2], size
    if abs(width * image_height / image_width - height) > 1 + MAX_STRETCH * height:
        return (
            f"The depth image is {width}x{height} and the image {image_width}x{image_height}, so "
            "it is not registered to it. Use the driver's aligned depth."
        )
    return None


def _right_fault(right: np.ndarray, camera: Camera | None) -> str | None:
    if fault := image_fault(right):
        return f"The right image is not usable. {fault}"
    if camera is None:
        return "The right camera is not calibrated."
    return _calibration_fault(camera, right.shape[1::-1], "right image")
