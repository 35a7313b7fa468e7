"""How far away a view's corners are.

Ranges are (N, 2) float16: metres along each corner's ray and their standard deviation, or NaN.
"""

import cv2
import numpy as np

from ..features.features import LEVEL_SCALE, Features
from ..features.pyramid import grey
from .camera import Camera
from .equations import triangulate
from .pose import inverse, moved_by, step_between, transform
from .solvers import MIN_POINTS, OUTLIER, Sightings, refined_direction

CORNER_NOISE = 0.6  # pixels of a corner's pyramid level
STEREO_NOISE = 0.3  # image pixels, after alignment
DEPTH_NOISE = 0.015  # of the depth
MAX_RANGE = 1000.0  # metres
MAX_DEVIATION = 0.25  # of the range
MIN_STEP = 1e-3  # metres between two frames
MIN_TELLING_MATCHES = 60  # with fewer, a step that does not fit may be the matches' fault
MAX_ODOMETRY_MISS = 0.3  # of the step between two keyframes, against what the images show
_ODOMETRY = np.diag([0.03**2] * 3 + [0.01**2] * 3)  # covariance of a step of length 1


def sightings(
    query: Features, match: Features, cameras: tuple[Camera, Camera], pairs: np.ndarray
) -> Sightings:
    """The rays of (M, 2) matched corners."""
    rays, noise = [], []
    for features, camera, corners in zip((query, match), cameras, pairs.T, strict=True):
        rays.append(camera.rays(features.points.take(corners, axis=0)))
        scales = LEVEL_SCALE ** features.levels[corners].astype(float)
        noise.append(CORNER_NOISE * features.pixel_size * scales / camera.focal)
    return Sightings(rays[0], rays[1], np.hypot(*noise))


def from_depth(
    features: Features, camera: Camera, depth: np.ndarray, per_metre: float
) -> np.ndarray:
    """From a registered depth image of any size: floats in metres, or integers."""
    height, width = depth.shape[:2]
    spots = (features.points + 0.5) * np.divide((width, height), features.image_size)
    x, y = np.clip(spots.astype(int), 1, (width - 2, height - 2)).T
    steps = np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])
    around = depth[y + steps[:, :1], x + steps[:, 1:]].reshape(len(steps), -1).astype(np.float64)
    around /= 1 if depth.dtype.kind == "f" else per_metre
    around[~np.isfinite(around) | (around <= 0)] = np.nan
    # Corners like the edges of things, where depth jumps: such a corner's range is unsure.
    jump = np.fmax.reduce(around) - np.fmin.reduce(around)
    ahead = np.maximum(camera.rays(features.points)[:, 2], 1e-6)
    return _packed(around[0] / ahead, (DEPTH_NOISE * around[0] + jump / 2) / ahead)


def from_stereo(
    left: Features,
    right: Features,
    images: tuple[np.ndarray, np.ndarray],
    cameras: tuple[Camera, Camera],
    pairs: np.ndarray,
) -> np.ndarray:
    """From (M, 2) matches with the right image, aligned to a fraction of a pixel."""
    ranges = unknown(left)
    if len(pairs) == 0:
        return ranges
    here, there = left.points[pairs[:, 0]], right.points[pairs[:, 1]]
    found = np.ones(len(pairs), bool)
    if left.image_size == right.image_size:
        one, other = map(grey, images)
        other = cv2.convertScaleAbs(other, alpha=cv2.mean(one)[0] / max(cv2.mean(other)[0], 1))
        settings = {"winSize": (11, 11), "maxLevel": 0, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
        there, aligned, _ = cv2.calcOpticalFlowPyrLK(one, other, here, there, **settings)
        found = aligned.ravel() > 0
    noise = np.full(len(pairs), STEREO_NOISE / cameras[0].focal)
    seen = Sightings(cameras[1].rays(there), cameras[0].rays(here), noise)
    rig_T_left, rig_T_right = (np.reshape(camera.rig_T_camera, (4, 4)) for camera in cameras)
    ranges[pairs[found, 0]] = _both_ends(seen.only(found), inverse(rig_T_left) @ rig_T_right)[1]
    return ranges


def from_motion(seen: Sightings, match_T_query: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """(M, 2) ranges from the query and from the match, given odometry's step between them.

    The images correct the step's rotation and direction as far as they are surer than odometry,
    which one far wall is not. None where the two disagree, as they do under wheel slip or a
    wrong mounting.
    """
    length = np.linalg.norm(match_T_query[:3, 3])
    if length < MIN_STEP or len(seen.noise) < MIN_POINTS:
        return None
    start = transform(match_T_query[:3, :3], match_T_query[:3, 3] / length)
    pose, covariance, errors = refined_direction(seen, start)
    step = step_between(start, pose)
    if (errors < OUTLIER).mean() < 0.6 or np.linalg.norm(step) > MAX_ODOMETRY_MISS:
        return None
    pose = moved_by(start, _ODOMETRY @ np.linalg.solve(_ODOMETRY + covariance, step))
    pose[:3, 3] *= length / np.linalg.norm(pose[:3, 3])
    return _both_ends(seen, pose)


def unknown(features: Features) -> np.ndarray:
    return np.full((len(features), 2), np.nan, np.float16)


def improved(ranges: np.ndarray, corners: np.ndarray, found: np.ndarray) -> np.ndarray:
    """A copy of `ranges` that takes what was found for these corners where that is surer."""
    better = np.isfinite(found[:, 0]) & ~(ranges[corners, 1] <= found[:, 1])
    ranges = ranges.copy()
    ranges[corners[better]] = found[better]
    return ranges


def _both_ends(seen: Sightings, match_T_query: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from_match, from_query, parallax, miss = triangulate(match_T_query, seen.query, seen.match)
    sound = (miss < OUTLIER * seen.noise) & (np.minimum(from_match, from_query) > 0)
    relative = np.where(sound, seen.noise / parallax, np.nan)
    return _packed(from_query, from_query * relative), _packed(from_match, from_match * relative)


def _packed(ranges: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    usable = (ranges > 0.01) & (ranges < MAX_RANGE) & (deviations < MAX_DEVIATION * ranges)
    return np.where(usable[:, None], np.stack([ranges, deviations], 1), np.nan).astype(np.float16)
