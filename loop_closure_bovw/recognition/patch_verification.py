"""The network's part in a frame: when it runs, and the candidates that its patches find."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ..features.front_end import FrameFeatures
from ..geometry.evidence import Evidence, fit_views
from ..maps.keyframe import Keyframe
from ..maps.map import Map
from ..maps.selection import Lookup, select
from ..network.evidence import PatchEvidence, fit_patches
from ..network.matching import match_patches
from ..network.model import Network
from .confidence import Terms, weighed
from .patch_revisit import MOST
from .state import State, Track
from .verification import Verified

WEIGHTS_FILE = Path(__file__).with_name("patch_weights.json")  # from benchmarks/fit_network.py
INTERVAL_NS = 95_000_000  # between frames that get patches although they are not stored
SHORTLIST = 24  # holds the right place for two night views in three, among 2,600 keyframes
SAME_PLACE = 4  # keyframes before and after one, which are no rivals to it
JUST_PASSED = 8  # keyframes; patches know a place from further off than corners can track it
SECOND_PEAK = 1.5  # times the support of a keyframe in between
POSE_INLIERS = 20  # corners
POSE_TOLERANCE = 2.0  # patches between a corner and where the patches put it


def load_patch_weights() -> Terms:
    return json.loads(WEIGHTS_FILE.read_text())


def terms_of(evidence: PatchEvidence) -> Terms:
    """Each stops where true pairs lie, so that more of it cannot make up for anything else.

    In like light, look-alikes match patch for patch far better than a place matches itself at
    night. So the network speaks only where the appearance has changed, and the patches with it.
    """
    return {
        "margin": math.log(min(max(evidence.support / evidence.rival, 0.3), 3)),
        "repetition": math.log(max(evidence.rival / 0.8, 1)),  # other places match past chance
        "change": math.log(min(max(evidence.change / 0.1, 0.1), 1)),
        "picture": math.log(max(evidence.support / 3, 1)) * (1 - evidence.area),
        "distance": min(evidence.distance - 76, 0) / 10,
    }


def with_patches(
    network: Network, seen: FrameFeatures, lookup: Lookup, state: State, anyway: bool = False
) -> tuple[Keyframe, State]:
    """The query, with patches if it is a new view or the network is following a revisit."""
    query, track = lookup.query, state.track(lookup.query.frame.camera)
    new = _is_new(lookup, track)
    wanted = new or (seen.moved and track.patch_revisit.under_way)
    rested = track.patches_ns is None or abs(query.time_ns - track.patches_ns) >= INTERVAL_NS
    may_be_stored = new and not lookup.config.localise_only
    if seen.image is None or not (anyway or may_be_stored or (wanted and rested)):
        return query, state
    tokens, allowed = network.tokens(seen.image), None
    if seen.allowed is not None:
        allowed = cv2.resize(seen.allowed, tokens.shape[1::-1], interpolation=cv2.INTER_AREA) > 127
    query = replace(query, patches=track.background.patches(tokens, allowed))
    background = track.background.including(tokens) if new else track.background
    track = track._replace(background=background, patches_ns=query.time_ns)
    return query, state.with_track(query.frame.camera, track)


def verify_patches(lookup: Lookup, state: State, weights: Terms) -> tuple[list[Verified], State]:
    """The keyframes that the query's patches match best, and the state that has followed them."""
    known, query, camera = lookup.map, lookup.query, lookup.query.frame.camera
    if not query.patches:
        return [], state
    track = state.track(camera)
    revisit, barred, new = track.patch_revisit, set(state.recent.barred), _is_new(lookup, track)
    if track.last_stored is not None:
        barred.update(known.along(track.last_stored, JUST_PASSED, 0))
    scores = known.patches.search(query, barred)
    expected = {n for path in revisit.paths for n in path.ahead if n in known.keyframes} - barred
    shortlist = sorted(expected.union(number for _, number in scores.best(SHORTLIST)))
    shown = {n: patches for n in shortlist if (patches := known.patches.of(known.keyframes[n]))}
    matches = {number: match_patches(query.patches, patches) for number, patches in shown.items()}
    support = {number: found.support for number, found in matches.items()}
    ranked = sorted(support, key=lambda number: -support[number])
    chosen = dict.fromkeys(ranked[:1] + [n for n in ranked if n in expected][:2] + ranked[1:])

    checked, alone = [], {}
    for number in list(chosen)[: lookup.config.max_candidates]:
        keyframe, rival = lookup.keyframe(number), _rival(number, support, known)
        sizes = query.features.image_size, keyframe.features.image_size
        views = query.patches, shown[number]
        evidence = fit_patches(views, sizes, matches[number], max(rival, revisit.level))
        proven = evidence.inliers >= lookup.config.min_inliers
        alone[number] = weighed(weights, terms_of(evidence)) if proven else -math.inf
        odds = revisit.log_odds(number, alone[number])
        odds = min(odds, -MOST) if revisit.has_left(number, support[number]) else odds
        corners = _corners(lookup, keyframe, evidence) if odds > -MOST else None
        run = revisit.reaching(number, alone[number]).length
        evidence = replace(evidence, corners=corners, run=run)
        checked.append(Verified(keyframe, known.visit(number), scores.of(number), evidence, odds))
    revisit = revisit.following(alone.items(), known, new).with_support(support)
    if new and ranked and (rival := _rival(ranked[0], support, known)):
        revisit = revisit.with_rival(rival)
    return checked, state.with_track(camera, track._replace(patch_revisit=revisit))


def _is_new(lookup: Lookup, track: Track) -> bool:
    """Will the query be a keyframe, unless it closes a loop?"""
    return track.moved_since_reference and select(lookup, track.reference)[1] is None


def _rival(number: int, support: Mapping[int, float], known: Map) -> float:
    """The best support at another place, or 0.

    A place reaches along each visit to it, which is linked to it, as far as support falls.
    """
    here = set()
    for start in {number, *known.links[number].keys() - known.along(number, 1, 1)}:
        for way in known.along(start, SAME_PLACE, 0)[::-1], known.along(start, 0, SAME_PLACE):
            lowest = math.inf
            for other in way:
                if support.get(other, 0) > SECOND_PEAK * lowest:
                    break
                here.add(other)
                lowest = min(lowest, support.get(other, lowest)) if other != start else lowest
    return max((value for other, value in support.items() if other not in here), default=0.0)


def _corners(lookup: Lookup, keyframe: Keyframe, patches: PatchEvidence) -> Evidence | None:
    """Patches are too coarse for a pose. Corners give one if enough lie where the patches say."""
    query, features = lookup.query, keyframe.features
    cameras = query.calibration, keyframe.calibration
    if None in cameras or keyframe.patches is None:
        return None
    evidence, distinct = fit_views(query.features, features, cameras, lookup.config)
    if len(distinct) < POSE_INLIERS:
        return None
    homography, _ = cv2.findHomography(patches.points[:, :2], patches.points[:, 2:])
    if homography is None:
        return None
    placed = cv2.perspectiveTransform(query.features.points[None, distinct[:, 0]], homography)[0]
    off = (placed - features.points[distinct[:, 1]]) * np.divide(
        keyframe.patches.grid, features.image_size
    )
    agreeing = np.count_nonzero(np.hypot(*off.T) < POSE_TOLERANCE)
    return evidence if agreeing >= POSE_INLIERS else None
