"""What a map holds beside keyframes: its pose graph, and notes. The detector reads no graph."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class Vertex(NamedTuple):
    """A frame with odometry that is a keyframe or the query of a loop."""

    id: int  # of the frame
    stretch: int
    stamp_ns: int
    odom_T_body: np.ndarray
    travelled: float  # metres of odometry in its session
    turned: float  # radians


@dataclass
class Records:
    """Each attribute is a table of the file, by key. Change them through `MapStore.record`."""

    notes: dict[str, str] = field(default_factory=dict)  # such as the network's model
    vertices: dict[int, Vertex] = field(default_factory=dict)

    def table(self, name: str) -> dict[Any, Any]:
        return vars(self)[name]
