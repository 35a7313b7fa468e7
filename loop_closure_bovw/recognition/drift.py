"""Odometry as evidence against a loop."""

import math

import numpy as np

from ..config import Config
from ..geometry.pose import Pose
from ..geometry.relative_pose import odometry_between
from ..maps.keyframe import Keyframe
from ..outcome import Refusal

# Far more than wheels, visual or lidar odometry drift. A look-alike straight ahead needs 1.
DRIFT_PER_METRE = 0.35
RADIANS_PER_METRE, RADIANS_PER_RADIAN = 0.02, 0.15
METRIC_SLACK = 1.0  # metres
POSE_SLACK, VIEW_SLACK = math.radians(25), math.radians(100)  # with a rotation, and without


def drift_refusal(
    query: Keyframe, match: Keyframe, pose: Pose, roll: float, config: Config
) -> Refusal | None:
    """Why odometry contradicts a loop, if it does. `roll` is that between the images, in radians.

    The automatic check compares only lengths and angles, which a wrong mounting leaves alone.
    """
    checked = config.check_odometry or config.max_drift_fraction
    if not checked or (expected := odometry_between(match, query)) is None:
        return None
    way, metric = max(query.travelled - match.travelled, 1e-6), pose.kind == "metric"
    measured = pose.match_T_query[:3, 3] * metric
    drift = (math.dist(expected[:3, 3], measured) - config.drift_slack_metres) / way
    if drift > config.max_drift_fraction > 0:
        what = "Odometry would have to have drifted by {} of the way travelled; {} is allowed."
        return Refusal.by(config, "max_drift_fraction", what, drift)
    if not config.check_odometry:
        return None
    off = abs(math.hypot(*expected[:3, 3]) - math.hypot(*measured))
    most = (METRIC_SLACK if metric else config.drift_slack_metres) + DRIFT_PER_METRE * way
    if off > most:
        what = f"Odometry is {off:.1f} m from this place after {way:.1f} m; "
        what += f"drift explains {most:.1f} m."
        return Refusal("odometry", what, off, "check_odometry")
    angle, slack = (
        (abs(roll), VIEW_SLACK) if pose.kind == "none" else (_angle(pose.match_T_query), POSE_SLACK)
    )
    off, turned = abs(_angle(expected) - angle), query.turned - match.turned
    comparable = query.frame.camera == match.frame.camera or query.body_T_camera is not None
    most = slack + RADIANS_PER_METRE * way + RADIANS_PER_RADIAN * turned
    if comparable and off > most:
        what = f"Odometry faces {math.degrees(off):.0f} degrees away; "
        what += f"drift explains {math.degrees(most):.0f}."
        return Refusal("odometry", what, math.degrees(off), "check_odometry")
    return None


def _angle(a_T_b: np.ndarray) -> float:
    return math.acos(min(max((a_T_b[:3, :3].trace() - 1) / 2, -1), 1))
