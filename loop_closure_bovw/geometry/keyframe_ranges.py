"""The ranges of a new keyframe: from the best sensor, as far as the others agree with it."""

import logging
from dataclasses import replace

import numpy as np

from ..config import Config
from ..features.features import Extractor
from ..features.pyramid import pyramid, working_image
from ..maps.keyframe import Keyframe
from . import ranging
from .agreement import (
    Agreement,
    against_odometry,
    misfit,
    moved_ranges,
    odometry_between,
)
from .matching import Matcher
from .sensors import Sensors
from .solvers import Sightings, metric_pose

OFF_SCALE = (
    "Depth or stereo disagrees with odometry in scale: suspect depth_units_per_metre, the baseline "
    "or the odometry."
)
MISFIT = (
    "The ranges of neighbouring keyframes do not show the same scene. Suspect depth that is not "
    "registered or not in step with the image, or the calibration."
)
MISALIGNED = (
    "Images and odometry disagree on how the camera moves: suspect its mounting or the odometry. "
    "Set camera_mounting, or publish the transform from the body to the optical frame."
)
NO_STEP = "Odometry gave no step to the earlier frame that was long enough to triangulate from."
log = logging.getLogger(__name__)

Ranged = tuple[Keyframe, Keyframe | None, Agreement]


def with_depth(
    keyframe: Keyframe,
    image: object,
    sensors: Sensors,
    previous: Keyframe | None,
    extractor: Extractor,
    config: Config,
    agreement: Agreement | None,
) -> Ranged:
    """A new, calibrated keyframe with its ranges, and the previous one if its ranges changed."""
    agreement = agreement or Agreement()
    previous = previous if previous and previous.calibration else None
    ranges = _measured(keyframe, image, sensors, extractor, config)
    if ranges is not None:
        return _checked(keyframe, ranges, previous, config, agreement)
    agreement = agreement._replace(ranges=None)
    if keyframe.odom_T_body is None:
        return keyframe, None, agreement
    return _by_odometry(_without_ranges(keyframe, NO_STEP), previous, config, agreement)


def matched(query: Keyframe, match: Keyframe, pairs: np.ndarray) -> tuple[Sightings, np.ndarray]:
    """The rays of (M, 2) pairs, and the pairs without the repeats of a corner's two descriptors."""
    assert query.calibration and match.calibration
    pairs = pairs[np.unique(pairs[:, 0], return_index=True)[1]]
    cameras = query.calibration, match.calibration
    return ranging.sightings(query.features, match.features, cameras, pairs), pairs


def _measured(
    keyframe: Keyframe, image: object, sensors: Sensors, extractor: Extractor, config: Config
) -> np.ndarray | None:
    camera, features = keyframe.calibration, keyframe.features
    assert camera is not None
    if sensors.depth is not None:
        return ranging.from_depth(features, camera, sensors.depth, config.depth_units_per_metre)
    if sensors.right is not None and sensors.right_calibration and isinstance(image, np.ndarray):
        cameras = camera, sensors.right_calibration
        right = extractor.extract(pyramid(working_image(sensors.right)), cameras[1].size, None)
        pairs = Matcher.of(config).mutual(features.first_kind, right.first_kind)
        return ranging.from_stereo(features, right, (image, sensors.right), cameras, pairs)
    return None


def _checked(
    keyframe: Keyframe,
    ranges: np.ndarray,
    previous: Keyframe | None,
    config: Config,
    agreement: Agreement,
) -> Ranged:
    """Depth and stereo err in the same way all along, so the usual check decides, not the last."""
    if previous and agreement.ranges is not None:
        pairs = Matcher.of(config).match(keyframe.features, previous.features)
        seen, pairs = matched(keyframe, previous, pairs)
        before = agreement.ranges[pairs[:, 1]]
        if step := metric_pose(seen, before):
            fit = misfit(moved_ranges(seen, before, step.match_T_query), ranges[pairs[:, 0]])
            agreement = agreement.adding(against_odometry(step, previous, keyframe), fit)
    agreement, usual = agreement._replace(ranges=ranges), agreement.usual
    if not usual.aligned:
        agreement = _warned(agreement, MISALIGNED)
    if not (usual.is_off_scale or agreement.depth_misfits):
        return replace(keyframe, ranges=ranges, range_fault=""), None, agreement
    fault = _off_scale(usual.scale or 0) if usual.is_off_scale else MISFIT
    withdrawn = None
    if previous and previous.ranges is not None and not previous.range_fault:
        withdrawn = replace(previous, ranges=ranging.unknown(previous.features), range_fault=fault)
    return replace(keyframe, range_fault=fault), withdrawn, _warned(agreement, fault)


def _off_scale(scale: float) -> str:
    ratio = 1 / max(1 - scale, 1e-6) if scale > 0 else 1 + scale
    return f"{OFF_SCALE} By the ranges, the camera moves {ratio:.3g} times as far as by odometry."


def _by_odometry(
    keyframe: Keyframe, previous: Keyframe | None, config: Config, agreement: Agreement
) -> Ranged:
    """Triangulate between the two keyframes, if the images confirm odometry's step."""
    step = odometry_between(previous, keyframe) if previous else None
    if previous is None or step is None or np.linalg.norm(step[:3, 3]) < ranging.MIN_STEP:
        return keyframe, None, agreement
    pairs = Matcher.of(config).match(keyframe.features, previous.features)
    seen, pairs = matched(keyframe, previous, pairs)
    found = ranging.from_motion(seen, step)
    if found is None:
        fault = MISALIGNED if len(pairs) >= ranging.MIN_TELLING_MATCHES else NO_STEP
        return _unranged(keyframe, previous, fault, agreement)
    new, old = map(_with_ranges, (keyframe, previous), pairs.T, found)
    is_measured = previous.ranges is not None and not previous.ranged_by_odometry
    return new, None if is_measured and not previous.range_fault else old, agreement


def _with_ranges(keyframe: Keyframe, corners: np.ndarray, found: np.ndarray) -> Keyframe:
    before = ranging.unknown(keyframe.features) if keyframe.ranges is None else keyframe.ranges
    ranges = ranging.improved(before, corners, found)
    return replace(keyframe, ranges=ranges, ranged_by_odometry=True, range_fault="")


def _unranged(keyframe: Keyframe, previous: Keyframe, fault: str, agreement: Agreement) -> Ranged:
    """The first keyframe of a drive learns only here why it has no ranges."""
    told = None
    if previous.ranges is None and previous.range_fault == NO_STEP != fault:
        told = replace(previous, ranges=ranging.unknown(previous.features), range_fault=fault)
    return _without_ranges(keyframe, fault), told, agreement


def _without_ranges(keyframe: Keyframe, fault: str) -> Keyframe:
    """A fault of the input comes first: with sound depth, odometry would not have been needed."""
    return (
        keyframe
        if keyframe.range_fault not in ("", NO_STEP)
        else replace(keyframe, range_fault=fault)
    )


def _warned(agreement: Agreement, fault: str) -> Agreement:
    kind = fault.partition(". ")[0]
    if kind not in agreement.warned:
        log.warning(fault)
    return agreement._replace(warned=agreement.warned | {kind})
