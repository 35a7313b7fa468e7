"""How sure a loop is: geometry, distinctiveness and agreement along the sequence.

docs/detection.md gives the measurements behind these constants.
"""

import math

from .geometry.verification import Evidence
from .retrieval.sequence import Around

CONVINCING = 23.0  # support at which one frame alone has confidence 0.5
FREE_INLIERS = 6  # a model bends to fit about this many of any matches
STEEPNESS = 4.0  # log-odds per factor e of support
USUAL_DISTANCE, DISTANCE_SCALE = 50.0, 40.0  # bits
EVEN_SPREAD = 0.5  # true revisits spread at least this well
SPREAD_PER_BIT = 0.005  # and this much better for each bit that their descriptors are nearer
CHANGED_LIGHT = 55.0  # bits; the mean distance of inliers between day and night
FIRST_SPREAD, FIRST_SPREAD_PER_BIT = 0.76, 0.025  # what a revisit needs to start, below that
CREDIT = 1.85  # log of the factor by which a sure revisit multiplies the support just ahead
DIP = 0.17  # of a revisit's usual support; no credit makes up for a deeper fall
ADAPTATION = 0.6  # of that usual support, per new view
FADE = 0.99  # of the credit, per new view since the revisit was last convincing on its own
STALE = 0.5  # of the credit at a keyframe already reached, per new view beyond the first two
LEAP = 0.7  # of the credit at a keyframe further on than the camera can well have come
HOPS = 6
PROBES = 2  # new views without a loop in which a keyframe for each of them is tried too
PATIENCE = 16  # new views without a loop after which a revisit is over


def support(evidence: Evidence) -> float:
    """The inliers, weighed by how much they prove.

    They count for less where other matches contradict them, where other places show the same
    features (twice so, unless the whole overlap matches), and where they crowd into a part of it.
    They also count for less the more alike their descriptors are: in unchanged light a true revisit
    matches almost everywhere, so a modest number of very good matches is the mark of a look-alike.
    """
    agreeing = len(evidence.pairs) / max(evidence.matches, 1)
    likeness = USUAL_DISTANCE - evidence.distance
    evenness = min(evidence.spread / (EVEN_SPREAD + SPREAD_PER_BIT * max(likeness, 0)), 1)
    distinct = evidence.rarity * max(evidence.rarity, evidence.spread)
    weight = agreeing * distinct * evenness**3 * math.exp(-likeness / DISTANCE_SCALE)
    return max(evidence.inliers - FREE_INLIERS, 0) * weight


def first_support(evidence: Evidence) -> float:
    """The support of a match that no revisit vouches for.

    Such a match would start one, so it has to cover the views' overlap better: identical doors
    between different notices match well, but only in places. In changed light, which shows in
    the descriptors' distance, even true revisits match only in places.
    """
    needed = EVEN_SPREAD + FIRST_SPREAD_PER_BIT * max(CHANGED_LIGHT - evidence.distance, 0)
    return support(evidence) * min(evidence.spread / min(needed, FIRST_SPREAD), 1) ** 2


def confidence(evidence: Evidence, credit: float = 0.0) -> float:
    """0 to 1. `credit` is from a Trail."""
    weighed = support(evidence) * math.exp(credit) if credit else first_support(evidence)
    odds = (weighed / CONVINCING) ** STEEPNESS
    return odds / (1 + odds)


class Trail:
    """The revisit that one camera is on. It vouches for weak matches at the next keyframes.

    Only a frame that convinces on its own starts or renews it, so look-alikes never add up,
    however many frames show them. It ages by new views, not by frames or seconds, so speed and
    frame rate do not matter. It has to advance: a camera that turns off the old route goes on
    matching the last keyframe from ever further away. And it excuses only what the revisit has
    shown to be usual: weak matches are to be expected at night, but not after strong ones.
    """

    def __init__(self, around: Around) -> None:
        self._around = around
        self._near: dict[int, int] = {}  # keyframe id to links from the last match
        self._reached: dict[int, int] = {}  # keyframe id to the view at which it was first matched
        self._began = 0  # frame id; what the camera has stored since is not of the old route
        self._last = 0
        self._credit = 0.0
        self._usual = CONVINCING  # support along this revisit
        self._view = self._matched_view = 0

    def expected(self) -> list[int]:
        """Where a revisit in the old direction would be by now, likeliest first."""
        way = sorted(number for number in self._near if number >= self._last)
        lost = self._view - self._matched_view
        steps = [lost // 2 + 1, lost // 2]
        if 0 < lost <= PROBES:
            steps.insert(1, lost + 1)
        return [way[min(step, len(way) - 1)] for step in steps] if way else []

    def credit(self, keyframe_id: int) -> float:
        if keyframe_id not in self._near:
            return 0.0
        lingered = self._view - self._reached.get(keyframe_id, self._view)
        leaps = self._near[keyframe_id] > 2 + (self._view - self._matched_view) // 2
        warranted = max(math.log(CONVINCING / (DIP * self._usual)), 0)
        return min(self._credit, warranted) * STALE ** max(lingered - 2, 0) * LEAP**leaps

    def follow(self, frame_id: int, keyframe_id: int, strength: float) -> None:
        """Move on to a frame's loop, which has this much support."""
        if keyframe_id not in self._near:
            self._usual, self._began = strength, frame_id
        elif self._view > self._matched_view:
            self._usual *= (strength / self._usual) ** ADAPTATION
        if strength >= CONVINCING:
            self._credit = CREDIT
        self._near = {n: hops for n, hops in self._around(keyframe_id, HOPS) if n < self._began}
        self._last, self._matched_view = keyframe_id, self._view
        self._reached.setdefault(keyframe_id, self._view)
        self._reached = {n: view for n, view in self._reached.items() if n in self._near}

    def age(self) -> None:
        """The camera has come to a new view."""
        self._view += 1
        self._credit *= FADE
        if self._view - self._matched_view > PATIENCE:
            self._credit, self._near, self._reached = 0.0, {}, {}
