"""Parameters of the pose."""

from dataclasses import dataclass

from .declare import parameter


@dataclass(frozen=True, kw_only=True)
class PoseConfig:
    """Pose"""

    depth_units_per_metre: float = parameter(
        1000.0,
        "Scale of 16-bit depth images. Floats are always metres. TUM folders are read at 5000.",
        (1.0, 100000.0),
    )
