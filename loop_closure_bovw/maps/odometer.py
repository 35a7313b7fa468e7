"""How far a robot has come by its odometry, and where that odometry jumps."""

import math
from typing import NamedTuple

import numpy as np

# A step is a jump if it is longer than the recent speed, so many times over, and the rest allow.
SPEED_MARGIN = 3.0
JUMP_METRES, ACCELERATION = 0.5, 4.0  # the second in metres per second squared
JUMP_RADIANS, TURN_RATE = 0.5, 8.0  # the second in radians a second
SPEED_MEMORY = 0.8  # per frame


class Odometer(NamedTuple):
    """Of one session, whichever camera's frames bring the poses."""

    stretch: int = 0  # counts resets and jumps; poses of two stretches have no common frame
    travelled: float = 0.0  # metres
    turned: float = 0.0  # radians
    odom_T_body: np.ndarray | None = None
    time_ns: int = 0
    speed: float | None = None  # the highest of late, in metres a second

    def moved_to(self, odom_T_body: np.ndarray | None, time_ns: int) -> "Odometer":
        if odom_T_body is None:
            return self
        if (before := self.odom_T_body) is None:
            return Odometer(*self[:3], odom_T_body, time_ns)
        metres = math.dist(odom_T_body[:3, 3], before[:3, 3])
        cosine = (float(np.vdot(odom_T_body[:3, :3], before[:3, :3])) - 1) / 2
        radians, seconds = math.acos(min(max(cosine, -1), 1)), abs(time_ns - self.time_ns) / 1e9
        reach = JUMP_METRES + (SPEED_MARGIN * (self.speed or 0) + ACCELERATION * seconds) * seconds
        if (
            self.speed is not None and metres > reach
        ) or radians > JUMP_RADIANS + TURN_RATE * seconds:
            # The speed is forgotten, or a robot that is really this fast would jump at every step.
            return Odometer(self.stretch + 1, self.travelled, self.turned, odom_T_body, time_ns)
        speed = max(metres / seconds, SPEED_MEMORY * (self.speed or 0)) if seconds else self.speed
        way = self.travelled + metres, self.turned + radians
        return Odometer(self.stretch, *way, odom_T_body, time_ns, speed)
