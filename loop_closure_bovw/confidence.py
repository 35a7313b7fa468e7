"""How sure a loop is: geometry, distinctiveness and agreement along the sequence.

docs/detection.md gives the measurements behind these constants.
"""

import math

from .geometry.verification import Evidence
from .retrieval.sequence import Around

CONVINCING = 21.0  # support at which one frame alone has confidence 0.5
STEEPNESS = 4.0  # log-odds per factor e of support
EVEN_SPREAD = 0.5  # true revisits spread at least this well
USUAL_DISTANCE, DISTANCE_SCALE = 50.0, 40.0  # bits
CREDIT = 1.1  # log of the factor by which a sure revisit multiplies the support just ahead
FADE = 0.98  # of the credit, per new view since the revisit was last convincing on its own
STALE = 0.5  # of the credit at a keyframe already reached, per new view beyond the first two
HOPS = 4
PATIENCE = 8  # new views without a loop after which a revisit is over


def support(evidence: Evidence) -> float:
    """The inliers, weighed by how much they prove.

    They count for less where other matches contradict them, where other places show the same
    features, and where they crowd into a part of the view. They also count for less the more
    alike their descriptors are: in unchanged light a true revisit matches almost everywhere, so
    a modest number of very good matches is the mark of a look-alike.
    """
    agreeing = len(evidence.pairs) / max(evidence.matches, 1)
    crowding = min(evidence.spread / EVEN_SPREAD, 1) ** 3
    change = math.exp((evidence.distance - USUAL_DISTANCE) / DISTANCE_SCALE)
    return evidence.inliers * (agreeing * evidence.rarity) ** 1.4 * crowding * change


def confidence(evidence: Evidence, credit: float = 0.0) -> float:
    """0 to 1."""
    odds = (support(evidence) / CONVINCING * math.exp(credit)) ** STEEPNESS
    return odds / (1 + odds)


class Trail:
    """The revisit that one camera is on. It vouches for weak matches at the next keyframes.

    Only a frame that convinces on its own starts or renews it, so look-alikes never add up,
    however many frames show them. It ages by new views, not by frames or seconds, so speed and
    frame rate do not matter. It has to advance: a camera that turns off the old route goes on
    matching the last keyframe from ever further away.
    """

    def __init__(self, around: Around) -> None:
        self._around = around
        self._near: set[int] = set()
        self._reached: dict[int, int] = {}  # keyframe id to the view at which it was first matched
        self._last = 0
        self._credit = 0.0
        self._view = self._matched_view = 0

    def expected(self) -> list[int]:
        """Where a revisit in the old direction would be by now, likeliest first."""
        way = sorted(number for number in self._near if number >= self._last)
        step = min((self._view - self._matched_view) // 2, max(len(way) - 2, 0))
        return way[step : step + 2][::-1]

    def credit(self, keyframe_id: int) -> float:
        if keyframe_id not in self._near:
            return 0.0
        lingered = self._view - self._reached.get(keyframe_id, self._view)
        return self._credit * STALE ** max(lingered - 2, 0)

    def follow(self, keyframe_id: int, evidence: Evidence) -> bool:
        """Move on to a frame's best candidate, if that is more likely true than not."""
        if confidence(evidence) >= 0.5:
            self._credit = CREDIT
        elif confidence(evidence, self.credit(keyframe_id)) < 0.5:
            return False
        self._near = {number for number, _ in self._around(keyframe_id, HOPS)}
        self._last, self._matched_view = keyframe_id, self._view
        self._reached.setdefault(keyframe_id, self._view)
        self._reached = {n: view for n, view in self._reached.items() if n in self._near}
        return True

    def age(self) -> None:
        """The camera has come to a new view."""
        self._view += 1
        self._credit *= FADE
        if self._view - self._matched_view > PATIENCE:
            self._credit, self._near, self._reached = 0.0, set(), {}
