"""What each stage has found and needed, in plain sentences."""

import math
import textwrap
from collections.abc import Iterator

import numpy as np

from ...config import Config
from ...geometry.pose import Pose, step_between
from ...maps.keyframe import Frame
from ...outcome import Candidate, Loop, Outcome, best_candidate
from ..output import stamp_text
from ..trials import DEFAULTS, Rescue, change_text
from ..weighing import SURE, TITLES, Scales, counts_text
from .pair import Moment, Pair

WIDTH, LABEL = 100, 12  # characters


def frame_lines(
    outcome: Outcome, moment: Moment | None, rescue: Rescue | None, scales: Scales, config: Config
) -> Iterator[str]:
    frame, loop, best = outcome.frame, outcome.loop, best_candidate(outcome)
    result = f"closes a loop to {_name(loop.match, frame)}" if loop else "closes no loop"
    yield f"Frame {frame.position}, at stamp {stamp_text(frame.stamp_ns)}, {result}."
    if moment:
        masked = 0.0 if moment.allowed is None else float(np.mean(moment.allowed == 0))
        yield _line(
            "Features",
            f"{outcome.feature_count} corners were found; a loop needs {config.min_inliers}. "
            + (f"{masked:.0%} of the image is masked." if masked else "Nothing is masked."),
        )
        yield _line(
            "Map",
            f"Keyframes so far: {moment.keyframes}. Of these, {len(moment.barred)} can close no "
            "loop yet: the camera has not returned to them, or they are younger than "
            f"{config.min_loop_age_seconds:g} s.",
        )
    if moment and best:
        name, rank = _name(best.match, frame), _rank(best.match, moment)
        yield _line("Retrieval", f"The best candidate is {name}, by the {best.recogniser}. {rank}")
        yield from _stages(best, scales, config)
        for other in (c for c in outcome.candidates if c is not best):
            found = other.refusal.what if other.refusal else f"Confidence {other.confidence:.6f}."
            yield _line("Also tried", f"{_name(other.match, frame).capitalize()}: {found}")
    if loop:
        yield from _loop_lines(loop)
        repeats = "It is not published, because it would only repeat the last loop."
        yield _line("Verdict", f"A loop. {'It is published.' if loop.published else repeats}")
    elif outcome.refusal:
        yield _line(
            "Verdict", f"Refused at the stage {outcome.refusal.stage}. {outcome.refusal.what}"
        )
    if rescue:
        changes = (change_text(n, getattr(config, n), getattr(DEFAULTS, n)) for n in rescue.names)
        effect = f"This frame then closes a loop to {_name(rescue.match, frame)}."
        yield _line("Advice", f"{' and '.join(changes).capitalize()}. {effect}")


def pair_lines(
    pair: Pair, outcome: Outcome, moment: Moment, scales: Scales, config: Config
) -> Iterator[str]:
    frame, other, place = outcome.frame, pair.match.frame, (pair.place or pair.match).frame
    yield f"Frame {frame.position} against {_name(other, frame)}, at {stamp_text(other.stamp_ns)}:"
    stored, barred = place.id == other.id, place.id in moment.barred
    stand_in = f"It is no keyframe; in the map, {_name(place, frame)} stands for it."
    yield _line("Map", "It is a keyframe." if stored else stand_in)
    if barred:
        text = "That is in the recent past: the camera has not returned to it, or it is too young."
    else:
        tried = any(candidate.match.id == place.id for candidate in outcome.candidates)
        text = f"That keyframe was {'' if tried else 'not '}checked. {_rank(place, moment)}"
    yield _line("Retrieval", text)
    yield from _stages(pair.candidate, scales, config)
    if patches := pair.patches:
        yield _line(
            "Network",
            f"{patches.matches} patches match, with {patches.inliers} inliers. Their support is "
            f"{patches.support:.2f}; other places usually reach {patches.rival:.2f}.",
        )
    decision = pair.decision
    if decision and decision.refusal:
        yield _line("Verdict", f"By their corners the two are no loop. {decision.refusal.what}")
    elif decision and decision.loop:
        yield from _loop_lines(decision.loop) if stored else ()
        but = ", but a loop needs a return" * barred
        yield _line("Verdict", f"By their corners the two show one place{but}.")


def _stages(candidate: Candidate, scales: Scales, config: Config) -> Iterator[str]:
    refusal = candidate.refusal
    if refusal and refusal.stage == "matching":
        yield _line("Matching", refusal.what)
        return
    yield _line("Geometry", f"{counts_text(candidate)} A loop needs {config.min_inliers} inliers.")
    if refusal:
        yield _line("", refusal.what)
        return
    for model, (chances, values) in scales.weigh(candidate).items():
        yield _line("Evidence", f"{TITLES[model]}:")
        for explanation, weights in scales.models[model].items():
            sides = (
                (side, [f"{n} {values[n]:.3g}" for n in weights if weights[n] * sign > 0])
                for side, sign in (("For", 1), ("Against", -1))
            )
            terms = " ".join(f"{side}: {', '.join(own)}." for side, own in sides if own)
            chance = math.floor(chances[explanation] * 1e4) / 1e4
            rank = ", which is weak" * (chances[explanation] == min(chances.values()) < SURE)
            yield _line("", f'"{explanation}" is ruled out at {chance:.4f}{rank}. {terms}')
    yield _line(
        "Confidence", f"{candidate.confidence:.6f}; a loop needs {config.min_confidence:g}."
    )


def _loop_lines(loop: Loop) -> Iterator[str]:
    yield _line("Pose", f"{_pose_text(loop.pose)} {loop.pose.reason}")
    if loop.overrules:
        yield _line("Odometry", f"A long revisit overrules it. {loop.overrules}")


def _pose_text(pose: Pose) -> str:
    if pose.kind == "none":
        return "None."
    step = step_between(np.eye(4), pose.match_T_query)
    apart = f"{math.hypot(*step[:3]):.2f} m apart and " * (pose.kind == "metric")
    degrees = math.degrees(math.hypot(*step[3:]))
    return f"{pose.kind.capitalize()}: the views are {apart}turned by {degrees:.1f} degrees."


def _rank(keyframe: Frame, moment: Moment) -> str:
    rank, others = moment.ranks.get(keyframe.id), moment.keyframes - len(moment.barred)
    return f"By its words it ranks {rank} of {others}." if rank else "Its words give it no score."


def _name(other: Frame, query: Frame) -> str:
    session = f" of session {other.session}" * (other.session != query.session)
    return f"frame {other.position}{session}"


def _line(label: str, text: str) -> str:
    indents = {"initial_indent": label.ljust(LABEL), "subsequent_indent": " " * LABEL}
    return textwrap.fill(text, WIDTH, break_on_hyphens=False, **indents)  # type: ignore[arg-type]
