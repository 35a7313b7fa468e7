"""What a robot may know about a frame besides its image."""

from dataclasses import dataclass

import numpy as np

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
