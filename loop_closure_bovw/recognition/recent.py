"""A loop needs a return. These are the keyframes to which the camera cannot have returned yet.

A camera that has neither turned round nor gone back is not where it was, however alike it looks
there and whatever the stamps say. Its motion is followed from image to image. Where that fails,
it may be anywhere.
"""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..features.features import Features
from ..geometry.coverage import IDENTICAL
from ..geometry.evidence import PREFILTER
from ..geometry.image_motion import Step, step_from, unmoved
from ..geometry.matching import Matcher
from ..kernels.compiling import kernel
from ..maps.keyframe import Keyframe
from ..maps.map import VISIT_KEYFRAMES
from ..maps.selection import Lookup

MIN_TRACKED = 12  # matches between one view and the next
USUAL_SHARE = 0.3  # of the matches of the last steps; a cut to a look-alike has fewer
MAX_ZOOM = 0.7  # of one step; descriptors do not match across more
POOR_STEP, BETTER = 0.8, 1.5  # of those matches, and of the matches of such a step
KEPT_AT_CUT = 2  # latest keyframes, which may still be in view
MAX_KEYFRAMES = 500  # on one straight way
# Motions are as in geometry.image_motion. A walk round a yard shifts the image by less than the
# camera turns, so this part of a whole turn counts as one.
WHOLE_TURN = 0.55
USUAL_FOCAL = 0.64  # image lengths, without a calibration: a lens of 76 degrees
# After so many keyframes, less will do: the turn of a 220-degree fisheye, or no advance at all, as
# when a camera circles an object.
LONG_AGO, FISHEYE_TURN, MIN_ADVANCE = 24, 1.25, 0.04  # the last in zoom a keyframe
BEND = 0.8  # a shift there and back by this much may be half of a figure of eight
STEP_BACK, NEARER = 0.15, 0.65  # a return comes so much nearer, and to this part of the furthest
SILENCE_NS = 10 * 10**9  # after which a camera's way no longer bars the other cameras


class Stray(NamedTuple):
    """A view that did not follow from the last. The next tells if it was a bad image or a cut."""

    view: Features
    kept: int  # latest keyframes, which may be near it
    tracked: bool  # but from a look-alike


class Way(NamedTuple):
    """One camera's motion since it was last lost."""

    view: Features  # the last that was tracked
    time_ns: int
    pose: np.ndarray  # (5,) a number for this way, and the sum of its motions
    ids: np.ndarray = np.empty(0, np.int64)  # keyframes to which it has not returned, oldest first
    # (K, 6) for each of those: the sum of motions there, and the furthest distance and shift since
    marks: np.ndarray = np.empty((0, 6))
    usual: float = 0.0  # matches of a step
    stray: Stray | None = None

    def barred(self) -> list[int]:
        return self.ids[-self.stray.kept if self.stray else 0 :].tolist()

    def after(self, lookup: Lookup) -> "Way":
        """With the query as its next view."""
        view, lens = lookup.query.features, lookup.query.calibration
        motion, inliers = _step(self.view, view, lookup.matcher)
        tracked = (
            inliers >= max(MIN_TRACKED, USUAL_SHARE * self.usual) and abs(motion[3]) < MAX_ZOOM
        )
        # A step across one bad image is poor anyway.
        bridged = self.stray is not None and not self.stray.tracked
        if tracked and (bridged or not self._was_carried_back(lookup, inliers)):
            pose, marks = self.pose + np.append(0, motion), self.marks.copy()
            focal = lens.focal / max(lens.size) if lens else USUAL_FOCAL
            away = _not_returned(marks, pose[1:], WHOLE_TURN * 2 * np.pi * focal)
            usual = (inliers + 3 * self.usual) / 4 if self.usual else inliers
            return Way(view, self.time_ns, pose, self.ids[away], marks[away], usual)
        if self.stray is None:
            kept = KEPT_AT_CUT if tracked or inliers < MIN_TRACKED else VISIT_KEYFRAMES
            return self._replace(stray=Stray(view, kept, tracked))
        (first, kept, _), pose = self.stray, self.pose + np.eye(5)[0]
        return Way(first, self.time_ns, pose, self.ids[-kept:], self.marks[-kept:]).after(lookup)

    def _was_carried_back(self, lookup: Lookup, inliers: int) -> bool:
        """Among look-alikes, a cut is a poor step to a view that an earlier keyframe shows well."""
        if inliers > POOR_STEP * self.usual:
            return False
        earlier = self.ids[:-KEPT_AT_CUT]
        return any(
            _step(lookup.features(best), lookup.query.features, lookup.matcher).inliers
            > BETTER * inliers
            for _, best in lookup.scores.best(1)
            if best in earlier
        )

    def adding(self, keyframe_id: int) -> "Way":
        ids = np.append(self.ids, keyframe_id)[-MAX_KEYFRAMES:]
        marks = np.vstack([self.marks, np.append(self.pose[1:], (0, 0))])[-MAX_KEYFRAMES:]
        return self._replace(ids=ids, marks=marks)


class RecentPast(NamedTuple):
    ways: Mapping[str, Way] = {}  # by camera
    young: Mapping[int, int] = {}  # keyframe id to time
    barred: frozenset[int] = frozenset()  # for the latest query

    def after(self, lookup: Lookup, moved: bool) -> "RecentPast":
        """With the query as its camera's latest view."""
        query, now = lookup.query, lookup.query.time_ns
        way = self.ways.get(query.frame.camera) or Way(query.features, now, np.zeros(5))
        if moved and way.view is not query.features:
            way = way.after(lookup)
        ways = {**self.ways, query.frame.camera: way._replace(time_ns=now)}
        born_by = now - round(lookup.config.min_loop_age_seconds * 1e9)
        # No keyframe is from the future, whatever its stamp said.
        young = {number: min(time, now) for number, time in self.young.items() if time > born_by}
        live = (way.barred() for way in ways.values() if now - way.time_ns < SILENCE_NS)
        barred = frozenset(filter(lookup.map.keyframes.__contains__, chain(young, *live)))
        return RecentPast(ways, young, barred)

    def image_pose(self, camera: str) -> np.ndarray | None:
        return None if self.ways[camera].stray else self.ways[camera].pose

    def adding(self, keyframe: Keyframe) -> "RecentPast":
        camera, young = keyframe.frame.camera, {**self.young, keyframe.id: keyframe.time_ns}
        return RecentPast({**self.ways, camera: self.ways[camera].adding(keyframe.id)}, young)


def _step(before: Features, view: Features, matcher: Matcher) -> Step:
    pairs = matcher.match(view, before, PREFILTER)
    moving = pairs[~unmoved(view, before, pairs)]
    step = step_from(before, view, moving)
    still = len(pairs) - len(moving)
    # What stays in place is on the lens or far away, unless it is nearly all that matches.
    return (
        Step(np.zeros(4), still)
        if still > max(3 * step.inliers, IDENTICAL * PREFILTER * len(view))
        else step
    )


@kernel
def _not_returned(marks: np.ndarray, now: np.ndarray, turn: float) -> np.ndarray:
    """(K,) bool. Brings the furthest distances in `marks` up to date."""
    away = np.empty(len(marks), np.bool_)
    for n in range(len(marks)):
        shift = np.hypot(now[0] - marks[n, 0], now[1] - marks[n, 1])
        roll, zoom = now[2] - marks[n, 2], now[3] - marks[n, 3]
        distance = np.sqrt(shift**2 + (roll / 2) ** 2 + (zoom / 2) ** 2)
        furthest = marks[n, 4] = max(marks[n, 4], distance)
        widest = marks[n, 5] = max(marks[n, 5], shift)
        came_back = distance < min(furthest - STEP_BACK, NEARER * furthest)
        turned = shift > turn or abs(roll) > np.pi or (widest > BEND and shift < NEARER * widest)
        since = len(marks) - n
        unsure = since > LONG_AGO and (shift > FISHEYE_TURN or abs(zoom) < MIN_ADVANCE * since)
        away[n] = not (came_back or turned or unsure)
    return away
