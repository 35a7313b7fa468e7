"""Across a reset of the odometry or the clock, the camera still sees where it just was.

That is no loop, since it never left. But without this pose, a robot that stops because it is lost
would never find itself again.
"""

from ..geometry.evidence import fit_views
from ..geometry.relative_pose import relative_pose
from ..maps.selection import Lookup
from ..outcome import Loop
from .state import State

LINK_KEYFRAMES = 3  # the latest of a camera; an older one has little of the view left


def link_across_jump(lookup: Lookup, state: State) -> Loop | None:
    """The metric pose from the last keyframe before a jump, if the images have led from there."""
    query, known, config = lookup.query, lookup.map, lookup.config
    if query.odom_T_body is None or query.image_pose is None or not lookup.searchable:
        return None
    latest = state.recent.ways[query.frame.camera].ids[-LINK_KEYFRAMES:].tolist()
    stretch = query.frame.session, query.stretch
    for match in filter(None, map(known.keyframes.get, reversed(latest))):
        if (match.frame.session, match.stretch) != stretch and match.image_pose is not None:
            break
    else:
        return None
    if match.image_pose[0] != query.image_pose[0]:  # tracking was lost in between
        return None
    match = lookup.keyframe(match.id)
    cameras, track = (query.calibration, match.calibration), state.track(query.frame.camera)
    evidence, _ = fit_views(query.features, match.features, cameras, config)
    if evidence.inliers < config.min_inliers:
        return None
    pose = relative_pose(query, match, evidence, track.agreement, track.passed, config)
    found = Loop(query.frame, match.frame, 1.0, lookup.scores.of(match.id), evidence, pose, False)
    return found if pose.kind == "metric" else None
