"""A recording of any kind: a stream of frames, decoded ahead."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..errors import BovwError
from ..geometry.sensors import Sensors
from ..inputs.images import eight_bit
from ..inputs.odometry import Trajectory

AHEAD = 6  # frames
T = TypeVar("T")
Loader = Callable[[], np.ndarray]


@dataclass(frozen=True, slots=True)
class EncodedFrame:
    """One image that has not been decoded yet, and what belongs to it."""

    stamp_ns: int
    image: Loader
    sensors: Sensors = field(default_factory=Sensors)  # without depth and right image
    depth: Loader | None = None
    right: Loader | None = None
    frame_id: str = ""

    def load(self) -> tuple[np.ndarray | BovwError, Sensors]:
        """Data that cannot be decoded gives its error for an image, which the detector refuses."""
        try:
            depth = self.depth() if self.depth else None
            right = eight_bit(self.right()) if self.right else None
            return eight_bit(self.image()), replace(self.sensors, depth=depth, right=right)
        except BovwError as error:
            return error, self.sensors


@dataclass(frozen=True, slots=True)
class DecodedFrame:
    position: int
    stamp_ns: int
    frame_id: str
    image: np.ndarray | BovwError  # the error, for a frame that could not be decoded
    sensors: Sensors


@dataclass
class Recording:
    path: Path
    kind: str
    length: int | None  # frames, where that is known beforehand
    encoded_frames: Callable[[], Iterator[EncodedFrame]]
    topic: str = ""
    odometry: Trajectory | None = None
    depth_units_per_metre: float | None = None  # where the layout fixes it

    def frames(self, depth_units_per_metre: float | None = None) -> Iterator[DecodedFrame]:
        """Every frame with its odometry, read and decoded ahead on another thread.

        Given a scale, integer depth comes as metres.
        """
        encoded_frames = enumerate(self.encoded_frames())

        def load_next() -> DecodedFrame | None:
            for position, encoded in encoded_frames:
                image, sensors = encoded.load()
                if (
                    depth_units_per_metre
                    and (depth := sensors.depth) is not None
                    and depth.dtype == np.uint16
                ):
                    sensors = replace(sensors, depth=depth / np.float32(depth_units_per_metre))
                if self.odometry:
                    sensors = replace(
                        sensors, odom_T_body=self.odometry.at(encoded.stamp_ns, position)
                    )
                return DecodedFrame(position, encoded.stamp_ns, encoded.frame_id, image, sensors)
            return None

        with ThreadPoolExecutor(1, "decoder") as decoder:
            coming: deque[Future[DecodedFrame | None]] = deque(
                decoder.submit(load_next) for _ in range(AHEAD)
            )
            while frame := coming.popleft().result():
                coming.append(decoder.submit(load_next))
                yield frame


def nearest(partners: Iterable[tuple[int, T]], tolerance_ns: float) -> Callable[[int], T | None]:
    """For stamps asked in order, the partner of a stamped stream that is nearest, if near."""
    stream = iter(partners)
    window = [next(stream, None), next(stream, None)]

    def find(stamp: int) -> T | None:
        while window[0] and window[1] and abs(window[1][0] - stamp) <= abs(window[0][0] - stamp):
            window[:] = window[1], next(stream, None)
        return window[0][1] if window[0] and abs(window[0][0] - stamp) <= tolerance_ns else None

    return find


def natural_order(path: Path) -> list[tuple[int, str]]:
    """A sort key that puts 2.jpg before 10.jpg, in any letter case."""
    parts = re.findall(r"([0-9]+)|([^0-9]+)", path.stem.lower())
    return [(int(digits), "") if digits else (-1, text) for digits, text in parts] + [
        (-2, path.name)
    ]
