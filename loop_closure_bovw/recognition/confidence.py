"""How sure a loop is: geometry, distinctiveness and agreement along the sequence.

docs/detection.md gives the measurements behind these constants.
"""

import math

from ..geometry.evidence import Evidence

CONVINCING = 23.0  # support at which one frame alone has confidence 0.5
FREE_INLIERS = 6  # a model bends to fit about this many of any matches
STEEPNESS = 4.0  # log-odds per factor e of support
USUAL_DISTANCE, DISTANCE_SCALE = 50.0, 40.0  # bits
EVEN_SPREAD = 0.5  # true revisits spread at least this well
SPREAD_PER_BIT = 0.005  # and this much better for each bit that their descriptors are nearer
CHANGED_LIGHT = 55.0  # bits; the mean distance of inliers between day and night
FIRST_SPREAD, FIRST_SPREAD_PER_BIT = 0.76, 0.025  # what a revisit needs to start, below that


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


def confidence(evidence: Evidence, prior: float = 0.0) -> float:
    """0 to 1. `prior` is from the Revisit."""
    weighed = support(evidence) * math.exp(prior) if prior else first_support(evidence)
    odds = (weighed / CONVINCING) ** STEEPNESS
    return odds / (1 + odds)
