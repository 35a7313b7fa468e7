"""The filter that follows a revisit along the old way."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..geometry.evidence import Evidence
from ..maps.keyframe import Keyframe
from ..maps.map import Map
from .confidence import Terms, Weights, against_all, against_each

HOPS = 6  # links from the last loop within which the next is expected
PATIENCE = 16  # new views without a loop after which a revisit is over
ADAPTATION = 0.5  # of the usual log-odds, per new view
ENOUGH = 2.0  # log-odds; more than this makes up for nothing else
# By how much a loop may contradict the last one and the camera's motion since: in image lengths
# and in zoom.
MAX_ASIDE, MAX_AHEAD = 0.4, 0.8


class Offset(NamedTuple):
    """Between a camera's way and the old one. It stays the same along a true revisit."""

    ways: tuple[object, ...]
    shift: np.ndarray  # (4,) see geometry.image_motion

    @classmethod
    def of(cls, query: Keyframe, match: Keyframe, evidence: Evidence) -> "Offset | None":
        if query.image_pose is None or match.image_pose is None:
            return None
        ways = query.image_pose[0], match.frame.session, match.frame.camera, match.image_pose[0]
        return cls(ways, query.image_pose[1:] - match.image_pose[1:] - evidence.motion)


class Passing(NamedTuple):
    """Where on its own way a camera is level with a keyframe.

    An Offset is taken anew at each loop, and only while the old way was tracked. This stays, so a
    camera cannot drive on and keep matching what it has left behind.
    """

    way: float
    zoom: float

    @classmethod
    def of(cls, query: Keyframe, evidence: Evidence) -> "Passing | None":
        pose = query.image_pose
        return None if pose is None else cls(float(pose[0]), float(pose[4]) - evidence.motion[3])

    def back_from(self, match: Keyframe, known: Map) -> dict[int, "Passing"]:
        """From that of this keyframe, also those of the ones before it on the old way."""
        found, here = {}, match.image_pose
        for number in known.along(match.id, HOPS, 0):
            there = known.keyframes[number].image_pose
            step = 0.0 if here is None or there is None else float(there[4] - here[4])
            found[number] = Passing(self.way, self.zoom + step)
        return found


class Revisit(NamedTuple):
    """It lets weak matches count where the camera is expected to be.

    Only a frame that convinces on its own starts one, so look-alikes never add up. It ages by new
    views, so speed and frame rate do not matter.
    """

    near: Mapping[int, int] = {}  # keyframe id to links from the last match
    ahead: tuple[int, ...] = ()  # those of them from the last match on, oldest first
    reached: Mapping[int, int] = {}  # keyframe id to the view at which it was first matched
    began: int = 0  # an age; what the camera has stored since is not of the old way
    offset: Offset | None = None  # at the last loop
    usual: float = 0.0  # log-odds of its loops on their own, as far as these convince
    convinced: int = 0  # new views and old keyframes at which one did
    view: int = 0
    lost: int = 0  # new views since the last loop
    passed: Mapping[int, Passing] = {}  # by keyframe id, as first found
    inliers: tuple[int, ...] = ()  # at its latest views; 0 for one without a loop

    def expected(self) -> list[int]:
        """Where a revisit in the old direction would be by now, likeliest first."""
        steps = self.lost // 2 + 1, self.lost // 2, self.lost + 1
        return [self.ahead[min(step, len(self.ahead) - 1)] for step in steps if self.ahead]

    def terms(
        self, query: Keyframe, match: Keyframe, evidence: Evidence, weights: Weights
    ) -> Terms | None:
        """What speaks for and against a match as the next of this revisit; None if it cannot be."""
        if match.id not in self.near:
            return None
        now, then = Passing.of(query, evidence), self.passed.get(match.id)
        if now and then and now.way == then.way and abs(now.zoom - then.zoom) > MAX_AHEAD:
            return None
        offset, before, zoom = Offset.of(query, match, evidence), self.offset, None
        if offset and before and offset.ways == before.ways:
            across, down, _, zoom = (offset.shift - before.shift).tolist()
            if math.hypot(across, down) > MAX_ASIDE or abs(zoom) > MAX_AHEAD:
                return None
        each = against_each(evidence, weights)
        odds = {name: min(own, ENOUGH) for name, own in each.items()}
        return {
            **odds,
            "inliers": math.log(evidence.inliers),
            "agreement": evidence.agreement,
            "coherence": evidence.coherence,
            # Weak matches are to be expected at night, but not after strong ones.
            "fall": max(self.usual - against_all(each.values()), 0),
            # Where two ways part, what both show shrinks too slowly for that.
            "decline": math.log(max((evidence.inliers, *self.inliers)) / evidence.inliers),
            # A camera that leaves the old way goes on matching its last keyframe from ever further.
            "lingering": max(self.view - self.reached.get(match.id, self.view) - 2, 0),
            "dead end": len(self.ahead) <= 1 and odds["chance"] < 0,
            "lost": min(max(self.lost - 1, 0), HOPS),  # the first may be the last loop itself
            "leap": max(self.near[match.id] - 2 - self.lost // 2, 0),
            "contradiction": abs(zoom or 0),
            "untracked": zoom is None,
        }

    def following(
        self, query: Keyframe, match: Keyframe, evidence: Evidence, alone: float, known: Map
    ) -> "Revisit":
        """After a loop, which has these log-odds on its own."""
        alone = min(alone, ENOUGH)
        last = self if match.id in self.near else Revisit(began=known.next_age, usual=alone)
        near = {
            n: hops
            for n, hops in known.links.around(match.id, HOPS)
            if known.age(n) < last.began or known.keyframes[n].frame.robot != query.frame.robot
        }
        ahead = sorted((n for n in near if known.age(n) >= known.age(match.id)), key=known.age)
        reached = {n: v for n, v in {match.id: last.view, **last.reached}.items() if n in near}
        onward = last.lost > 0 or match.id not in last.reached
        usual = last.usual + onward * ADAPTATION * (alone - last.usual)
        passed = {n: at for n, at in last.passed.items() if n in near}
        if now := Passing.of(query, evidence):
            same_way = {n: at for n, at in passed.items() if at.way == now.way}
            passed = now.back_from(match, known) | same_way
        return last._replace(
            near=near,
            ahead=tuple(ahead),
            reached=reached,
            offset=Offset.of(query, match, evidence),
            usual=usual,
            convinced=last.convinced + (onward and alone > 0),
            lost=0,
            passed=passed,
            inliers=(*last.inliers, evidence.inliers)[-PATIENCE:] if onward else last.inliers,
        )

    def aged(self) -> "Revisit":
        """After the camera has come to a new view."""
        if self.lost >= PATIENCE:
            return Revisit()
        inliers = (*self.inliers, 0)[-PATIENCE:] if self.lost else self.inliers
        return self._replace(view=self.view + 1, lost=self.lost + 1, inliers=inliers)
