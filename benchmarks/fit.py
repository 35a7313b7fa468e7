"""Fits the decision's weights, and scores each place with weights that were fitted without it."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import click
import common  # noqa: F401
import numpy as np
import places
from scipy.optimize import minimize
from tqdm import tqdm

from loop_closure_bovw import Config, LoopDetector, detector
from loop_closure_bovw.offline.evaluation import Score, score
from loop_closure_bovw.recognition import confidence
from loop_closure_bovw.recognition.confidence import TERMS, Terms, Weights
from loop_closure_bovw.recognition.decision import decide

# The innocent explanations of a match, and whether a term may speak for (1) or against (-1) a loop.
ALONE = {
    "chance": {"inliers": 1, "agreement": 1, "coherence": 1},
    "look-alike": {"rarity": 1, "confirmed": 1, "distance": 1, "patchiness": -1},
    "picture": {"relief": 1, "span": 1, "overlap": 1, "patchiness": -1},
}
ALONG = {
    "chance": {"inliers": 1}
    | dict.fromkeys(("fall", "decline", "lingering", "dead end", "lost"), -1),
    "elsewhere": {"look-alike": 1} | dict.fromkeys(("leap", "contradiction", "untracked"), -1),
    "another way": {"agreement": 1, "coherence": 1, "lost": -1},
}
ALONE_COST, ALONG_COST = 40.0, 6.0  # of a false pair, in true ones that are missed
# While pairs are gathered, these follow every true revisit, so that no fit depends on the last.
GUIDE = {"bias": -2.45, "inliers": 1.0}
FIRST_GUIDE = {"bias": -12.0, "inliers": 4.0}
SHRINKAGE = 0.15  # of the squared weights of standardised terms


class Sample(NamedTuple):
    place: str
    terms: dict[str, float]
    true: bool


def samples(trial: places.Trial, alone: Mapping[str, Terms]) -> tuple[list[Sample], list[Sample]]:
    """Pairs on their own and pairs along a revisit, from a run that takes no false loop."""
    weights, pairs, along = {"alone": alone, "along": {"guide": GUIDE}}, [], []

    def guided(query, verified, state, *rest):
        judged = [
            (trial.truth.judge(query.frame.position, v.keyframe.frame.position), v)
            for v in verified
        ]
        fitted = [(true, v) for true, v in judged if true is not None and v.log_odds > -np.inf]
        true_ones = sorted((j for j in fitted if j[0]), key=lambda j: -j[1].evidence.inliers)
        false_ones = [j for j in fitted if not j[0]]
        for true, one in true_ones[:1] + false_ones:  # one loop a frame will do
            pairs.append(
                Sample(trial.place, {n: term(one.evidence) for n, term in TERMS.items()}, true)
            )
            if terms := state.track("").revisit.terms(query, one.keyframe, one.evidence, weights):
                along.append(Sample(trial.place, terms, true))
        return decide(query, [v for true, v in judged if true is not False], state, *rest)

    with mock.patch.object(detector, "decide", guided):
        run(trial, weights)
    return pairs, along


def run(trial: places.Trial, weights: Weights) -> Score:
    finder, loops, refused = LoopDetector(Config()), [], []
    finder.weights = weights
    for number, frame in enumerate(trial.frames):
        if number in trial.cuts:
            finder.new_session()
        outcome = finder.process(*frame, position=number)
        if best := outcome.loop or next((c for c in outcome.candidates if not c.refusal), None):
            claim = outcome.frame.position, best.match.position, best.confidence
            (loops if outcome.loop else refused).append(claim)
    return score(trial.truth, loops, refused)


def fitted(rows: Sequence[Sample], parts: dict[str, dict[str, int]], cost: float) -> Weights:
    """A product of logistic models, one for each part. No place weighs more than 100 true pairs."""
    true, names = np.array([row.true for row in rows]), np.array([row.place for row in rows])
    counts = {name: np.count_nonzero(true & (names == name)) for name in set(names)}
    mass = np.where(true, [min(100 / max(counts[name], 1), 1) for name in names], cost)
    raw = [
        np.array([[row.terms[name] for name in part] for row in rows]) for part in parts.values()
    ]
    tables = [np.c_[(x - x.mean(0)) / (x.std(0) + 1e-9), np.ones(len(x))] for x in raw]
    signs = np.concatenate([[*part.values(), 0] for part in parts.values()])
    cuts = np.cumsum([table.shape[1] for table in tables])[:-1]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        odds = [table @ own for table, own in zip(tables, np.split(values, cuts), strict=True)]
        log_p = -sum(np.logaddexp(0, -z) for z in odds) - 1e-9
        each = np.where(true, -log_p, -np.log(-np.expm1(log_p)))
        slope = mass * np.where(true, -1, np.exp(log_p) / -np.expm1(log_p))
        slopes = [
            t.T @ (slope * np.exp(-np.logaddexp(0, z))) for t, z in zip(tables, odds, strict=True)
        ]
        shrunk = SHRINKAGE * values * (signs != 0)
        return mass @ each + shrunk @ values, np.concatenate(slopes) + 2 * shrunk

    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]
    values = minimize(
        loss, np.where(signs, signs, 1.0), jac=True, bounds=bounds, method="L-BFGS-B"
    ).x
    weights = {}
    for (name, part), x, own in zip(parts.items(), raw, np.split(values, cuts), strict=True):
        slopes = own[:-1] / (x.std(0) + 1e-9)
        numbers = np.append(slopes, own[-1] - slopes @ x.mean(0)).round(3).tolist()
        weights[name] = dict(zip([*part, "bias"], numbers, strict=True))
    return weights


def gathered(trials: Sequence[places.Trial], alone: Mapping[str, Terms]) -> list[list[Sample]]:
    found = [samples(trial, alone) for trial in tqdm(trials, "gathering", mininterval=10)]
    return [[row for rows in kind for row in rows] for kind in zip(*found, strict=True)]


def fit(pairs: Sequence[Sample], along: Sequence[Sample], without: str = "") -> Weights:
    pairs, along = ([row for row in rows if row.place != without] for rows in (pairs, along))
    return {"alone": fitted(pairs, ALONE, ALONE_COST), "along": fitted(along, ALONG, ALONG_COST)}


@click.command()
@click.argument("data", type=Path)
@click.option("--write", is_flag=True, help="Replace the shipped weights.")
def main(data: Path, write: bool) -> None:
    trials = list(places.trials(data, Config()))
    pairs, _ = gathered(trials, dict.fromkeys(ALONE, FIRST_GUIDE))
    rows = gathered(trials, fitted(pairs, ALONE, ALONE_COST))
    weights = fit(*rows)
    if write:
        confidence.WEIGHTS_FILE.write_text(json.dumps(weights, indent=2) + "\n")
    held_out = {place: fit(*rows, place) for place in {trial.place for trial in trials}}
    kinds = defaultdict(list)
    for trial in tqdm(trials, "scoring", mininterval=10):
        kinds[trial.kind].append((run(trial, weights), run(trial, held_out[trial.place])))
    print("| Routes | Recall | False | Surest false | Held out: recall | False | Surest false |")
    print("|---" * 7 + "|")
    for kind, scores in kinds.items():
        cells = [kind]
        for some in zip(*scores, strict=True):
            required, missed = sum(s.required for s in some), sum(len(s.missed) for s in some)
            cells += [f"{1 - missed / required:.1%}" if required else ""]
            cells += [
                sum(len(s.false) for s in some),
                f"{max(s.strongest_false for s in some):.2f}",
            ]
        print("| " + " | ".join(map(str, cells)) + " |")


if __name__ == "__main__":
    main()
