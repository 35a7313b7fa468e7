"""Poses for loops: the best that each robot's sensors allow."""

from dataclasses import replace

import numpy as np

from .config import Config
from .features.front_end import image_fault
from .features.pyramid import pyramid, working_image
from .geometry import ranging
from .geometry.matching import Matcher
from .geometry.pose import Pose, inverse
from .geometry.sensors import Sensors
from .geometry.solvers import MAX_OF_RANGE, metric_pose, monocular_pose
from .geometry.verification import Evidence
from .maps.keyframe import Keyframe
from .maps.store import MapStore
from .outcome import Refusal

ODOMETRY_SCALE_ERROR = 0.02  # of a loop's translation, where odometry gave the scale
# Ranges between two keyframes are rough, which biases a weak fit by several deviations.
MAX_OF_RANGE_BY_ODOMETRY = 0.02


def sensors_fault(sensors: Sensors, size: tuple[int, int]) -> str | None:
    """Why these do not go with an image of this width and height, if so."""
    sizes = [("image", size, sensors.calibration)]
    if sensors.right is not None:
        if fault := image_fault(sensors.right):
            return f"on the right, {fault}"
        sizes.append(("right image", sensors.right.shape[1::-1], sensors.right_calibration))
    for name, (width, height), camera in sizes:
        if camera is not None and camera.size != (width, height):
            wanted = "x".join(map(str, camera.size))
            return f"the {name} is {width}x{height}, but its calibration is for {wanted}"
    depth = sensors.depth
    if depth is not None and not (depth.ndim == 2 and depth.itemsize > 1 and min(depth.shape) > 2):
        return f"the depth image is {depth.dtype} of shape {depth.shape}, not 2D uint16 or float"
    for name in ("odom_T_body", "body_T_camera"):
        pose = getattr(sensors, name)
        if pose is not None and not (np.shape(pose) == (4, 4) and np.isfinite(pose).all()):
            return f"{name} is not a 4x4 matrix of finite numbers"
    return None


def survey(
    keyframe: Keyframe,
    image: np.ndarray | None,
    sensors: Sensors,
    previous: Keyframe | None,
    atlas: MapStore,
    config: Config,
) -> Keyframe | None:
    """Find the ranges of a new keyframe's corners. Returns `previous` if it gained some too."""
    camera, features, matcher = keyframe.calibration, keyframe.corners, Matcher.of(config)
    if camera is None:
        return None
    if sensors.depth is not None:
        scale = config.depth_units_per_metre
        keyframe.ranges = ranging.from_depth(features, camera, sensors.depth, scale)
    elif sensors.right is not None and sensors.right_calibration and image is not None:
        cameras = camera, sensors.right_calibration
        right = atlas.extractor.extract(
            pyramid(working_image(sensors.right)), cameras[1].size, None
        )
        pairs = matcher.mutual(features.first_kind, right.first_kind)
        keyframe.ranges = ranging.from_stereo(
            features, right, (image, sensors.right), cameras, pairs
        )
    elif (
        previous
        and previous.calibration
        and (step := odometry_between(previous, keyframe)) is not None
    ):
        pairs = _once(matcher.match(features, atlas.map.features(previous)))
        seen = ranging.sightings(features, previous.corners, (camera, previous.calibration), pairs)
        if found := ranging.from_motion(seen, step):
            for end, corners, ranges in zip((keyframe, previous), pairs.T, found, strict=True):
                before = ranging.unknown(end.corners) if end.ranges is None else end.ranges
                end.ranges = ranging.improved(before, corners, ranges)
                end.ranged_by_odometry = True
            return previous
    return None


def locate(query: Keyframe, match: Keyframe, evidence: Evidence) -> Pose:
    """match_T_query, between the optical frames."""
    if query.calibration is None or match.calibration is None:
        return Pose()
    pairs = _once(evidence.pairs)
    cameras = query.calibration, match.calibration
    seen = ranging.sightings(query.corners, match.corners, cameras, pairs)
    limit = MAX_OF_RANGE_BY_ODOMETRY if match.ranged_by_odometry else MAX_OF_RANGE
    pose = None if match.ranges is None else metric_pose(seen, match.ranges[pairs[:, 1]], limit)
    if pose is None:
        return monocular_pose(seen, planar=evidence.model == "homography")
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
    """a_T_b by odometry, if both have some from one session."""
    start, end = a.odom_T_camera, b.odom_T_camera
    if start is None or end is None or a.frame.session != b.frame.session:
        return None
    return inverse(start) @ end


def drift_refusal(pose: Pose, query: Keyframe, match: Keyframe, config: Config) -> Refusal | None:
    """A refusal if drift cannot explain how far the loop is from what odometry says."""
    expected = odometry_between(match, query) if config.max_drift_fraction else None
    if expected is None:
        return None
    measured = pose.match_T_query[:3, 3] if pose.kind == "metric" else 0
    excess = float(np.linalg.norm(expected[:3, 3] - measured)) - config.drift_slack_metres
    drift = excess / max(query.travelled - match.travelled, 1e-6)
    if drift <= config.max_drift_fraction:
        return None
    what = "the loop needs a drift, per metre travelled, of"
    return Refusal("odometry", what, drift, "max_drift_fraction", config.max_drift_fraction)


def _once(pairs: np.ndarray) -> np.ndarray:
    """Without the repeats that a corner's two descriptors bring."""
    return pairs[np.unique(pairs[:, 0], return_index=True)[1]]
