"""Following a revisit, which shows in frame after frame at linked keyframes."""

import math
from collections.abc import Container, Mapping
from typing import NamedTuple

from ..maps.map import Map
from ..retrieval.retriever import Scores
from .confidence import CONVINCING

HYPOTHESES = 3  # peaks carried to the next frame
CONFIRMED = 16.0  # standard deviations
DECAY = 0.7  # per frame
SPREAD = (0.9, 1.0, 0.85, 0.7)  # by links from a peak; the camera has probably moved on

PRIOR = 1.85  # log of the factor by which a sure revisit multiplies the support just ahead
DIP = 0.17  # of a revisit's usual support; no prior makes up for a deeper fall
ADAPTATION = 0.6  # of that usual support, per new view
FADE = 0.99  # of the prior, per new view since the revisit was last convincing on its own
STALE = 0.5  # of the prior at a keyframe already reached, per new view beyond the first two
LEAP = 0.7  # of the prior at a keyframe further on than the camera can well have come
HOPS = 6
PROBES = 2  # new views without a loop in which a keyframe for each of them is tried too
PATIENCE = 16  # new views without a loop after which a revisit is over


class Belief(dict[int, float]):
    """The sequence filter: where in the map scores put a camera. Its cost does not grow with it."""

    def updated(
        self, scores: Scores, keyframes: int, barred: Container[int], known: Map
    ) -> tuple[list[int], "Belief"]:
        """With a frame's standardised scores, out of `keyframes`: the peaks and the next belief."""
        heights = {number: h for number, h in self.items() if number not in barred}
        mean = float(scores.values.sum()) / keyframes
        variance = float(scores.values @ scores.values) / keyframes - mean**2
        deviation = math.sqrt(max(variance, 0)) or mean
        for score, number in scores.best():
            heights[number] = heights.get(number, 0.0) + max(score - mean, 0) / deviation
        peaks: list[int] = []
        belief = Belief()
        for number, height in sorted(heights.items(), key=lambda item: (-item[1], item[0])):
            if number not in belief and len(peaks) < HYPOTHESES:
                peaks.append(number)
                belief = belief._expecting(number, DECAY * height, known)
        return peaks, belief

    def confirmed(self, keyframe_id: int, known: Map) -> "Belief":
        """Geometry has shown that the camera is here, which outweighs all scores so far."""
        capped = Belief({number: min(h, CONFIRMED / 2) for number, h in self.items()})
        return capped._expecting(keyframe_id, CONFIRMED, known)

    def _expecting(self, keyframe_id: int, height: float, known: Map) -> "Belief":
        near = known.links.around(keyframe_id, len(SPREAD) - 1)
        return Belief(self | {n: max(self.get(n, 0.0), SPREAD[hops] * height) for n, hops in near})


class Revisit(NamedTuple):
    """The revisit that one camera is on. It gives a prior to weak matches at the next keyframes.

    Only a frame that convinces on its own starts or renews it, so look-alikes never add up. It
    ages by new views, so speed and frame rate do not matter. It has to advance: a camera that turns
    off the old route goes on matching the last keyframe from ever further away. And it excuses only
    what has been usual: weak matches are to be expected at night, but not after strong ones.
    """

    near: Mapping[int, int] = {}  # keyframe id to links from the last match
    ahead: tuple[int, ...] = ()  # those of them from the last match on, oldest first
    reached: Mapping[int, int] = {}  # keyframe id to the view at which it was first matched
    began: int = 0  # an age; what the camera has stored since is not of the old route
    strength: float = 0.0
    usual: float = CONVINCING  # support along this revisit
    view: int = 0
    lost: int = 0  # new views since the last loop

    def expected(self) -> list[int]:
        """Where a revisit in the old direction would be by now, likeliest first."""
        steps = [self.lost // 2 + 1, *[self.lost + 1] * (0 < self.lost <= PROBES), self.lost // 2]
        return [self.ahead[min(step, len(self.ahead) - 1)] for step in steps if self.ahead]

    def prior(self, keyframe_id: int) -> float:
        if keyframe_id not in self.near:
            return 0.0
        lingered = self.view - self.reached.get(keyframe_id, self.view)
        leaps = self.near[keyframe_id] > 2 + self.lost // 2
        warranted = max(math.log(CONVINCING / (DIP * self.usual)), 0)
        return min(self.strength, warranted) * STALE ** max(lingered - 2, 0) * LEAP**leaps

    def following(self, match: int, support: float, known: Map) -> "Revisit":
        """After a loop to this keyframe."""
        usual = self.usual * (support / self.usual) ** (ADAPTATION if self.lost else 0)
        usual, began = (usual, self.began) if match in self.near else (support, known.next_age)
        near = {n: hops for n, hops in known.links.around(match, HOPS) if known.age(n) < began}
        ahead = sorted((n for n in near if known.age(n) >= known.age(match)), key=known.age)
        reached = {n: view for n, view in {match: self.view, **self.reached}.items() if n in near}
        strength = PRIOR if support >= CONVINCING else self.strength
        return Revisit(near, tuple(ahead), reached, began, strength, usual, self.view)

    def aged(self) -> "Revisit":
        """After the camera has come to a new view."""
        aged = self._replace(view=self.view + 1, lost=self.lost + 1, strength=self.strength * FADE)
        return aged if aged.lost <= PATIENCE else Revisit()
