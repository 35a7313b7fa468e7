"""What a robot may know about a frame besides its image."""

from dataclasses import dataclass, replace

import numpy as np

from ..features.front_end import image_fault
from .camera import Camera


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
    fault: str = ""  # why `usable` has left something out


def usable(sensors: Sensors, size: tuple[int, int]) -> Sensors:
    """For an image of this width and height: with poses as arrays of our own, and any fault."""
    try:
        given = sensors.odom_T_body, sensors.body_T_camera
        odometry, mounting = (None if pose is None else np.array(pose, float) for pose in given)
    except (TypeError, ValueError):
        return Sensors(fault="odom_T_body or body_T_camera is not a 4x4 matrix of numbers")
    sensors = replace(sensors, odom_T_body=odometry, body_T_camera=mounting)
    return Sensors(fault=fault) if (fault := _fault(sensors, size)) else sensors


def _fault(sensors: Sensors, size: tuple[int, int]) -> str | None:
    sizes = [("image", size, sensors.calibration)]
    if sensors.right is not None:
        if fault := image_fault(sensors.right):
            return f"on the right, {fault}"
        sizes.append(("right image", sensors.right.shape[1::-1], sensors.right_calibration))
    for name, (width, height), camera in sizes:
        if camera is not None and camera.size != (width, height):
            wanted = "x".join(map(str, camera.size))
            return f"the {name} is {width}x{height}, but its calibration is for {wanted}"
    depth = sensors.depth
    if depth is not None and not (depth.ndim == 2 and depth.itemsize > 1 and min(depth.shape) > 2):
        return f"the depth image is {depth.dtype} of shape {depth.shape}, not 2D uint16 or float"
    for name in ("odom_T_body", "body_T_camera"):
        pose = getattr(sensors, name)
        if pose is not None and not (np.shape(pose) == (4, 4) and np.isfinite(pose).all()):
            return f"{name} is not a 4x4 matrix of finite numbers"
    return None
