"""What to change. Each piece rests on frames that were judged with the value that it advises."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..evaluation import Score
from ..history import Record
from ..trials import DEFAULTS, change_text, stricter
from ..truth import Truth

MODEL = "facebook/dinov2-small"
NETWORK_LIMITS = "min_inliers", "min_confidence"
WORTHWHILE, MANY = 0.01, 0.2  # of the revisits
BY_APPEARANCE = "retrieval", "matching", "geometry", "confidence"


class Advice(NamedTuple):
    text: str
    settings: Mapping[str, Any] = {}


def advise(records: Sequence[Record], parameters: Mapping[str, Any]) -> list[Advice]:
    """Without ground truth nothing shows that a value looser than its default is safe."""
    rescued = Counter(tuple(record.rescue[0]) for record in records if record.rescue)
    effect = (
        "Refused frames that then close a loop: {:,}. Look at these first if you have set it "
        "against look-alikes."
    )
    found = [
        _to_defaults(names, parameters, effect.format(n)) for names, n in rescued.most_common()
    ]
    text = (
        "No threshold is known to stand in the way. A refused frame shows a new place, or one that "
        "looks too different now; bovw evaluate tells which, given ground truth."
    )
    if not parameters["deep_model"]:
        text += f" If the light or the season changes between visits, set deep_model to {MODEL}."
    return found or [Advice(text)] * any(record.stage in BY_APPEARANCE for record in records)


def advise_by_truth(
    records: Sequence[Record], parameters: Mapping[str, Any], truth: Truth, score: Score
) -> list[Advice]:
    """Only what finds missed revisits and adds no false loop, or takes false loops away."""
    missed, found = set(score.missed), []
    if score.false:
        return [_against_false_loops(records, parameters, truth, score)]
    gains: Counter[tuple[str, ...]] = Counter()
    risky = set()
    for index, record in enumerate(records):
        if record.rescue:
            names, match = tuple(record.rescue[0]), record.rescue[1]
            right = judged(truth, index, match)
            gains[names] += bool(right) and index in missed
            risky |= {names} if right is False else set()
    for names, count in gains.most_common():
        if count and names not in risky:
            effect = (
                f"Missed revisits that are then found: {count:,}, with no false loop. A replay "
                "often finds more, as one loop helps the next."
            )
            found.append(_to_defaults(names, parameters, effect))
    if found:  # which also stands in the way of all else
        return found
    found = _beyond_defaults(records, parameters, truth, score)
    unlike = sum(records[n].stage in BY_APPEARANCE and not records[n].rescue for n in missed)
    if unlike > MANY * score.required and not parameters["deep_model"]:
        found.append(_network(unlike, parameters))
    nothing = "No threshold is known that safely finds more." if missed else "Nothing was missed."
    return found or [Advice(nothing)]


def judged(truth: Truth, index: int, match: int | None) -> bool | None:
    """None also for a keyframe of an earlier run, of which the truth knows nothing."""
    return None if match is None or match < 0 else truth.judge(index, match)


def _to_defaults(names: tuple[str, ...], parameters: Mapping[str, Any], effect: str) -> Advice:
    settings = {name: getattr(DEFAULTS, name) for name in names}
    change = " and ".join(change_text(n, parameters[n], new) for n, new in settings.items())
    return Advice(f"{change.capitalize()}, the default. {effect}", settings)


def _network(unlike: int, parameters: Mapping[str, Any]) -> Advice:
    """Its matches are few and coarse, so that a strict threshold would refuse them too."""
    strict = {n: getattr(DEFAULTS, n) for n in stricter(parameters) if n in NETWORK_LIMITS}
    also = "".join(f" and {change_text(n, parameters[n], new)}" for n, new in strict.items())
    text = (
        f"{unlike:,} missed revisits look too unlike their first visit for corners. If the light "
        f"or the season has changed, set deep_model to {MODEL}{also}. It was not tried here."
    )
    return Advice(text, {"deep_model": MODEL, **strict})


def _beyond_defaults(
    records: Sequence[Record],
    parameters: Mapping[str, Any],
    truth: Truth,
    score: Score,
) -> list[Advice]:
    least = max(WORTHWHILE * score.required, 1)
    found, now, safe = [], parameters["min_confidence"], score.safe_confidence
    right = [records[n] for n in score.missed if judged(truth, n, records[n].match)]
    gain = sum(r.stage == "confidence" and (r.confidence or 0) >= safe for r in right)
    if gain >= least:
        text = (
            f"{change_text('min_confidence', now, safe).capitalize()}. Missed revisits that are "
            f"then found: {gain:,}. The strongest false candidate here has "
            f"{score.strongest_false:.3f}; another place may have stronger ones."
        )
        found.append(Advice(text, {"min_confidence": safe}))
    disputed = [(n, r.match) for n, r in enumerate(records) if r.parameter == "check_odometry"]
    gain = sum(record.parameter == "check_odometry" for record in right)
    if gain >= least and all(judged(truth, *pair) is not False for pair in disputed):
        text = (
            f"Odometry refuses {gain:,} true revisits and no false one. Mend the odometry, or set "
            "check_odometry to false."
        )
        found.append(Advice(text, {"check_odometry": False}))
    return found


def _against_false_loops(
    records: Sequence[Record], parameters: Mapping[str, Any], truth: Truth, score: Score
) -> Advice:
    safe = score.safe_confidence
    lost = sum(
        record.stage == "loop" and (record.confidence or 0) < safe
        for index, record in enumerate(records)
        if judged(truth, index, record.match)
    )
    look = "Look at the false loops first: the truth may be drawn too narrowly."
    if lost > score.correct / 2 or safe <= parameters["min_confidence"]:
        return Advice(
            f"{look} No threshold parts them from most correct ones. Where places are identical, "
            "give odometry and set max_drift_fraction."
        )
    change = change_text("min_confidence", parameters["min_confidence"], safe)
    text = f"{look} If they are false, {change}. That also refuses {lost:,} correct loops."
    return Advice(text, {"min_confidence": safe})
