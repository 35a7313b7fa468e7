"""Parameters of drift correction."""

from dataclasses import dataclass

from .declare import parameter

MOTIONS = ("free", "gravity", "planar")


@dataclass(frozen=True, kw_only=True)
class GraphConfig:
    """Drift correction"""

    correct_drift: bool = parameter(
        False, "Run the pose graph, and publish the robot's pose in the map. Needs GTSAM."
    )
    motion: str = parameter(
        "free",
        "What loops may correct. `gravity` keeps the odometry's roll and pitch, and `planar` its "
        "height too. Both need an odometry frame whose z points up.",
        choices=MOTIONS,
    )
    publish_transform: bool = parameter(
        True, "Publish `map_frame` to the odometry's frame. Off where another node does that."
    )
    seed_initial_pose: bool = parameter(
        False, "Publish the pose on `initialpose` on becoming localised, as for AMCL."
    )
    map_frame: str = parameter("map", "The frame of the corrected poses.")
