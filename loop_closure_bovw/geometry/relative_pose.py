"""Poses for loops: the best that each robot's sensors allow."""

from dataclasses import replace

import numpy as np

from ..config import Config
from ..features.features import Extractor
from ..features.pyramid import pyramid, working_image
from ..maps.keyframe import Keyframe
from . import ranging
from .evidence import Evidence
from .matching import Matcher
from .pose import Pose, inverse
from .sensors import Sensors
from .solvers import MAX_OF_RANGE, metric_pose, monocular_pose

ODOMETRY_SCALE_ERROR = 0.02  # of a loop's translation, where odometry gave the scale
# Ranges between two keyframes are rough, which biases a weak fit by several deviations.
MAX_OF_RANGE_BY_ODOMETRY = 0.02
NO_CALIBRATION = "The camera has no calibration."
NO_RANGES = "The earlier frame had no depth, right image or odometry."
UNSURE = "The matches and their ranges do not fix the metric pose well enough."


def with_depth(
    keyframe: Keyframe,
    image: object,
    sensors: Sensors,
    previous: Keyframe | None,
    extractor: Extractor,
    config: Config,
    agreement: None,
) -> tuple[Keyframe, Keyframe | None, None]:
    """A new, calibrated keyframe with its ranges, and the previous one if it gained some too."""
    camera, features, matcher = keyframe.calibration, keyframe.features, Matcher.of(config)
    assert camera is not None
    if sensors.depth is not None:
        ranges = ranging.from_depth(features, camera, sensors.depth, config.depth_units_per_metre)
        return replace(keyframe, ranges=ranges), None, agreement
    if sensors.right is not None and sensors.right_calibration and isinstance(image, np.ndarray):
        cameras = camera, sensors.right_calibration
        right = extractor.extract(pyramid(working_image(sensors.right)), cameras[1].size, None)
        pairs = matcher.mutual(features.first_kind, right.first_kind)
        ranges = ranging.from_stereo(features, right, (image, sensors.right), cameras, pairs)
        return replace(keyframe, ranges=ranges), None, agreement
    step = odometry_between(previous, keyframe) if previous else None
    if previous and previous.calibration and step is not None:
        pairs = _once(matcher.match(features, previous.features))
        seen = ranging.sightings(features, previous.features, (camera, previous.calibration), pairs)
        if found := ranging.from_motion(seen, step):
            new, old = map(_with_ranges, (keyframe, previous), pairs.T, found)
            return new, old, agreement
    return keyframe, None, agreement


def _with_ranges(keyframe: Keyframe, corners: np.ndarray, found: np.ndarray) -> Keyframe:
    before = ranging.unknown(keyframe.features) if keyframe.ranges is None else keyframe.ranges
    ranges = ranging.improved(before, corners, found)
    return replace(keyframe, ranges=ranges, ranged_by_odometry=True)


def relative_pose(query: Keyframe, match: Keyframe, evidence: Evidence) -> Pose:
    """match_T_query, between the optical frames."""
    if query.calibration is None or match.calibration is None:
        uncalibrated = query if query.calibration is None else match
        return Pose(reason=_first_sentence(uncalibrated.range_fault) or NO_CALIBRATION)
    pairs = _once(evidence.pairs)
    cameras = query.calibration, match.calibration
    seen = ranging.sightings(query.features, match.features, cameras, pairs)
    limit = MAX_OF_RANGE_BY_ODOMETRY if match.ranged_by_odometry else MAX_OF_RANGE
    pose = None if match.ranges is None else metric_pose(seen, match.ranges[pairs[:, 1]], limit)
    if pose is None:
        reason = _first_sentence(match.range_fault) or (
            NO_RANGES if match.ranges is None else UNSURE
        )
        return replace(monocular_pose(seen, planar=evidence.model == "homography"), reason=reason)
    if not match.ranged_by_odometry:
        return pose
    way = np.append(inverse(pose.match_T_query)[:3, 3] * ODOMETRY_SCALE_ERROR, np.zeros(3))
    return replace(pose, covariance=pose.covariance + np.outer(way, way))


def in_chosen_frame(pose: Pose, query: Keyframe, match: Keyframe, config: Config) -> Pose:
    """Only a metric pose can be moved to the body: a lever arm does not add to a direction."""
    if config.pose_frame == "camera" or pose.kind != "metric":
        return pose
    if match.body_T_camera is None or query.body_T_camera is None:
        return pose
    return pose.between(match.body_T_camera, query.body_T_camera)


def odometry_between(a: Keyframe, b: Keyframe) -> np.ndarray | None:
    """a_T_b by odometry, if both have some from one stretch of one session."""
    start, end = a.odom_T_camera, b.odom_T_camera
    if start is None or end is None or (a.frame.session, a.stretch) != (b.frame.session, b.stretch):
        return None
    return inverse(start) @ end


def _first_sentence(fault: str) -> str:
    return fault.partition(". ")[0].rstrip(".") + "." if fault else ""


def _once(pairs: np.ndarray) -> np.ndarray:
    """Without the repeats that a corner's two descriptors bring."""
    return pairs[np.unique(pairs[:, 0], return_index=True)[1]]
