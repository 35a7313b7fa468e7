"""A frame before it is decoded, and the limit on the rate of frames."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import BovwError
from ..geometry.sensors import Sensors
from .images import eight_bit

SAME_STAMP_NS = 1_000_000  # stamps often pass through floats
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
    received: float = 0.0  # in the node, by time.monotonic()

    def load(self) -> tuple[np.ndarray | BovwError, Sensors]:
        """An image that cannot be decoded comes as its error, which the detector refuses.

        A depth or right image that cannot be decoded is left out, and named as the sensors' fault.
        """
        try:
            image = eight_bit(self.image())
        except BovwError as error:
            return error, self.sensors
        try:
            depth = self.depth() if self.depth else None
            right = eight_bit(self.right()) if self.right else None
        except BovwError as error:
            role = "depth" if self.depth else "right"
            fault = f"The {role} image cannot be decoded. The cause: {error}."
            return image, replace(self.sensors, fault=fault)
        return image, replace(self.sensors, depth=depth, right=right)


class RateLimit:
    """Thins one camera's frames by their stamps."""

    def __init__(self) -> None:
        self._taken_ns = -math.inf

    def take(self, stamp_ns: int, max_rate_hz: float) -> bool:
        """Returns whether the frame is taken. A rate of 0 takes all."""
        if max_rate_hz and 0 <= stamp_ns - self._taken_ns < 1e9 / max_rate_hz - SAME_STAMP_NS:
            return False
        self._taken_ns = stamp_ns
        return True
