"""A video file as a recording."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ..config import Config
from ..errors import BovwError
from ..inputs.calibration import Rig, configured_rig
from ..inputs.frames import EncodedFrame
from .recording import Recording, rig_sensors

log = logging.getLogger(__name__)


def open_video(path: Path, config: Config) -> Recording:
    """Stamps count from zero at the file's frame rate."""
    sensors = rig_sensors(configured_rig(config) or Rig())
    probe = cv2.VideoCapture(str(path.resolve()))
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
        if position < 0.99 * length - 1:  # the stated length is often an estimate
            log.warning("Only %d of the %d frames of %s could be read.", position, length, path)

    return Recording(path, "video", length if length > 0 else None, encoded_frames, [path])
