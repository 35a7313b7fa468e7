"""A recording of any kind: a stream of frames, decoded ahead."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from ..errors import BovwError
from ..geometry.sensors import Sensors
from ..inputs.assembly import STALLED_STEP_NS
from ..inputs.calibration import Rig
from ..inputs.frames import EncodedFrame, RateLimit

AHEAD = 6  # frames
RATE_LIMITED = BovwError("the frame is left out by max_rate_hz")  # stands for such an image
# A number with one decimal point, as in a stamp; a date such as 2024.1.15 is three numbers.
_NAME_PARTS = re.compile(r"((?<!\d\.)\d+\.\d+(?!\.?\d)|\d+)|(\D+)", re.ASCII)


@dataclass(frozen=True, slots=True)
class DecodedFrame:
    position: int
    stamp_ns: int
    frame_id: str
    image: np.ndarray | BovwError  # the error, for a frame that was not decoded
    sensors: Sensors


@dataclass
class Recording:
    path: Path
    kind: str
    length: int | None  # frames, where that is known beforehand
    encoded_frames: Callable[[], Iterator[EncodedFrame]]
    files: list[Path]  # that hold its images and their stamps
    topic: str = ""
    second_image: str = ""  # `depth` or `right`, if its frames come with one
    has_odometry: bool = False
    odometry_is_ros: bool = False  # so that its body has x ahead
    depth_units_per_metre: float | None = None  # where the layout has a scale of its own
    max_rate_hz: float = 0.0

    def frames(self, depth_units_per_metre: float | None = None) -> Iterator[DecodedFrame]:
        """Every frame, read and decoded ahead on another thread.

        Given a scale, integer depth comes as metres.
        """
        encoded_frames, limit = enumerate(self.encoded_frames()), RateLimit()

        def load_next() -> DecodedFrame | None:
            for position, encoded in encoded_frames:
                taken = limit.take(encoded.stamp_ns or position * STALLED_STEP_NS, self.max_rate_hz)
                image, sensors = encoded.load() if taken else (RATE_LIMITED, encoded.sensors)
                depth = sensors.depth
                if depth_units_per_metre and depth is not None and depth.dtype == np.uint16:
                    sensors = replace(sensors, depth=depth / np.float32(depth_units_per_metre))
                return DecodedFrame(position, encoded.stamp_ns, encoded.frame_id, image, sensors)
            return None

        with ThreadPoolExecutor(1, "decoder") as decoder:
            coming: deque[Future[DecodedFrame | None]] = deque(
                decoder.submit(load_next) for _ in range(AHEAD)
            )
            while frame := coming.popleft().result():
                coming.append(decoder.submit(load_next))
                yield frame


def rig_sensors(rig: Rig) -> Sensors:
    return Sensors(
        rig.camera, right_calibration=rig.right, body_T_camera=rig.body_T_camera, fault=rig.fault
    )


def natural_order(path: Path) -> list[tuple[Decimal | int, str]]:
    """A sort key that puts 2.jpg before 10.jpg and 1.25.jpg before 1.5.jpg, in any letter case."""
    parts = _NAME_PARTS.findall(path.stem.lower())
    return [*((Decimal(n), "") if n else (-1, text) for n, text in parts), (-2, path.name)]
