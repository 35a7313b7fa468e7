"""`bovw tune`: the parameters that find most loops in a recording without a false one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..config import Config
from ..errors import BovwError
from .evaluation import Claim, Score, score
from .playback import progress
from .truth import Truth

# Tried one parameter after another, each on top of what has helped so far.
TRIALS: dict[str, tuple[float, ...]] = {
    "max_keyframe_overlap": (0.2, 0.45),
    "ransac_threshold_pixels": (3.0, 6.0),
    "match_ratio": (1.0,),
    "max_features": (1200,),
}
HEADING = "# Written by bovw tune.\n"
WORTHWHILE = 0.01  # gain in recall
PARTS = 9  # stretches of the recording, of which every third is kept for the check
_ADVICE = (
    "If odometry stands in for the truth and drifts far, give --truth or raise --max-distance."
)


@dataclass(frozen=True)
class Tuning:
    config: Config
    verdict: str
    scores: dict[str, tuple[Score, Score]]  # before and after, for each part of the recording


def check_output(path: Path) -> None:
    """Refuse to replace anything but an earlier result."""
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(HEADING.encode())):
        raise BovwError(f"{path} exists and was not written by bovw tune; choose another --out")


def tune(base: Config, truth: Truth, claims_for: Callable[[Config], list[Claim]]) -> Tuning:
    """`claims_for` gives each frame's best verified candidate, whatever its confidence."""
    if len(truth.required) < PARTS:
        found = len(truth.required) or "no"
        raise BovwError(f"found {found} revisits to score; tuning needs {PARTS}. {_ADVICE}")
    training, held_out = _split(truth)

    def scored(config: Config, part: Truth) -> Score:
        return score(
            part, [claim for claim in claims_for(config) if claim[2] >= config.min_confidence]
        )

    def fitted(config: Config, part: Truth) -> Config:
        return replace(config, min_confidence=score(part, claims_for(config)).safe_confidence)

    best = fitted(base, training)
    trials: list[dict[str, Any]] = [
        {name: value} for name, values in TRIALS.items() for value in values
    ]
    for trial in progress(trials, len(trials), "tuning", "trial"):
        other = fitted(best.updated(trial), training)
        if scored(other, training).recall > scored(best, training).recall + WORTHWHILE:
            best = other
    if not score(truth, claims_for(best)).recall:
        raise BovwError(
            f"found no revisits to score: the detector has no candidate, at any confidence, that "
            f"agrees with one of the truth's {len(truth.required)} revisiting frames. {_ADVICE}"
        )
    before, check = scored(base, truth), scored(best, held_out)
    # The margin has to hold on the whole recording, so the held-out part may raise the threshold.
    best = fitted(best, truth)
    holds = not check.false and scored(best, held_out).recall >= scored(base, held_out).recall
    if holds and (before.false or scored(best, truth).recall > before.recall + WORTHWHILE):
        verdict = "The tuned parameters are better, also on the part that they were not tuned on."
    elif before.false:
        best = fitted(base, truth)
        verdict = (
            "The starting parameters give false loops; min_confidence is raised above them all."
        )
    else:
        best, verdict = base, "Nothing was safely better, so the starting parameters are kept."
    parts = {"tuned on": training, "held out": held_out, "whole": truth}
    return Tuning(
        best, verdict, {name: (scored(base, p), scored(best, p)) for name, p in parts.items()}
    )


def _split(truth: Truth) -> tuple[Truth, Truth]:
    """Stretches with equally many revisits, so that both parts have some."""
    required = sorted(truth.required)
    bounds = [required[len(required) * part // PARTS] for part in range(1, PARTS)]

    def part(held: bool) -> Truth:
        def inside(query: int) -> bool:
            return (sum(query >= bound for bound in bounds) % 3 == 1) == held

        def is_correct(query: int, match: int) -> bool | None:
            return truth.is_correct(query, match) if inside(query) else None

        return Truth(truth.min_gap, frozenset(filter(inside, required)), is_correct)

    return part(False), part(True)
