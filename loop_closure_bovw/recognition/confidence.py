"""From evidence to confidence, by weights that are data. benchmarks/fit.py fits them.

Matches that pass RANSAC have three innocent explanations, and a loop has to beat each of them.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ..geometry.evidence import Evidence

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
MAX_LOG_ODDS = 12.0

Terms = Mapping[str, float]
# For a pair "alone" and "along" a revisit, for each explanation: per term, and a "bias".
Weights = Mapping[str, Mapping[str, Terms]]

TERMS: dict[str, Callable[[Evidence], float]] = {
    "inliers": lambda e: math.log(max(e.inliers - 5, 1)),  # a model bends to fit any five
    "agreement": lambda e: e.agreement,
    "coherence": lambda e: e.coherence,
    "rarity": lambda e: e.rarity,
    "distance": lambda e: e.distance / 100,
    "relief": lambda e: math.log(max(e.relief, 1)),  # less is the noise of the corners
    "overlap": lambda e: min(e.overlap, 0.6),  # in a smaller one, a picture may be all there is
    "span": lambda e: min(e.area / max(e.overlap, 0.1), 1),
    "confirmed": lambda e: e.confirmed,
    "patchiness": lambda e: e.patchiness,
}


def load_weights() -> Weights:
    return json.loads(WEIGHTS_FILE.read_text())


def weighed(weights: Terms, terms: Terms) -> float:
    return sum(weight * terms.get(name, 1.0) for name, weight in weights.items())


def against_each(evidence: Evidence, weights: Weights) -> Terms:
    """The log-odds of a loop against each innocent explanation."""
    terms = {name: term(evidence) for name, term in TERMS.items()}
    return {name: weighed(own, terms) for name, own in weights["alone"].items()}


def against_all(each: Iterable[float]) -> float:
    """From the log-odds against each explanation, those against any."""
    chance = math.prod(map(probability, each))
    return max(math.log(chance / (1 - chance)), -2 * MAX_LOG_ODDS)


def log_odds(evidence: Evidence, weights: Weights) -> float:
    """That two views show one place, on their own evidence."""
    return against_all(against_each(evidence, weights).values())


def probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-max(min(log_odds, MAX_LOG_ODDS), -2 * MAX_LOG_ODDS)))
