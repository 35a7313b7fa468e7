"""Fits the network's weights, and scores each place with weights that were fitted without it."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import changed_light
import click
import numpy as np
import places
from fit import Sample
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from loop_closure_bovw import Config, LoopDetector, Outcome
from loop_closure_bovw.offline.evaluation import Score, score
from loop_closure_bovw.recognition import patch_verification
from loop_closure_bovw.recognition.confidence import Terms

# While pairs are gathered, this follows whatever stands out, so that no fit depends on the last.
GUIDE = {"margin": 4.0, "repetition": -4.0, "change": 4.0, "bias": 1.0}
FEW = 50  # pairs; a place with more weighs no more
MASS = 5000.0  # of all true pairs, and of all false ones, against the squared weights

_tokens: dict[int, np.ndarray] = {}  # by the id of an image, which its trial keeps alive


def run(trial: places.Trial, weights: Terms | None) -> list[Outcome]:
    """Without weights, by corners alone."""
    finder = LoopDetector(Config(deep_model=changed_light.MODEL if weights else ""))
    if weights:
        compute = finder.network.tokens

        def tokens(image: np.ndarray) -> np.ndarray:
            if id(image) not in _tokens:
                _tokens[id(image)] = compute(image)
            return _tokens[id(image)]

        finder.patch_weights, finder.network.tokens = weights, tokens
    return [finder.process(*frame) for frame in trial.frames]


def samples(trial: places.Trial) -> list[Sample]:
    """Each frame's best match. True ones in like light are left to corners, and left out."""
    rows = []
    for outcome in run(trial, GUIDE):
        fitted = [c for c in outcome.candidates if c.recogniser == "network" and not c.refusal]
        if best := max(fitted, key=lambda c: c.evidence.support, default=None):
            true = trial.truth.judge(outcome.frame.position, best.match.position)
            if true is False or (true and trial.name in changed_light.REVISITS):
                rows.append(Sample(trial.place, patch_verification.terms_of(best.evidence), true))
    return rows


def fit(rows: Sequence[Sample], without: str = "") -> Terms:
    """True and false pairs weigh the same in all, and so do the places among either."""
    rows = [row for row in rows if row.place != without]
    counts = Counter((row.place, row.true) for row in rows)
    true = np.array([row.true for row in rows])
    mass = np.array([1 / max(counts[row.place, row.true], FEW) for row in rows])
    mass *= MASS / np.where(true, mass[true].sum(), mass[~true].sum())
    model = LogisticRegression(max_iter=1000).fit([[*r.terms.values()] for r in rows], true, mass)
    numbers = np.append(model.coef_, model.intercept_).round(2).tolist()
    return dict(zip([*rows[0].terms, "bias"], numbers, strict=True))


def scored(trial: places.Trial, weights: Terms | None) -> tuple[Score, int]:
    """Also gives how many of the false loops are the network's."""
    loops = [outcome.loop for outcome in run(trial, weights) if outcome.loop]
    claims = {(lp.query.position, lp.match.position, lp.confidence): lp.recogniser for lp in loops}
    result = score(trial.truth, claims)
    return result, sum(claims[claim] == "network" for claim in result.false)


def main(data: Path, write: bool) -> None:
    trials = list(changed_light.trials(data, Config(deep_model=changed_light.MODEL)))
    rows = [row for trial in tqdm(trials, "gathering", mininterval=10) for row in samples(trial)]
    weights = fit(rows)
    if write:
        patch_verification.WEIGHTS_FILE.write_text(json.dumps(weights, indent=2) + "\n")
    held_out = {place: fit(rows, place) for place in {trial.place for trial in trials}}
    kinds = defaultdict(list)
    for trial in tqdm(trials, "scoring", mininterval=10):
        kinds[trial.kind].append([scored(trial, w) for w in (None, weights, held_out[trial.place])])
    print("| Routes | Corners alone | With the network | With the place held out |")
    print("|---" * 4 + "|")
    for kind, runs in kinds.items():
        cells = [kind]
        for column in zip(*runs, strict=True):
            some, by_network = zip(*column, strict=True)
            required, missed = sum(s.required for s in some), sum(len(s.missed) for s in some)
            recall = f"{1 - missed / required:.1%}, " if required else ""
            whose = f" ({sum(by_network)} by the network)" if any(by_network) else ""
            cells.append(f"{recall}{sum(len(s.false) for s in some)} false{whose}")
        print("| " + " | ".join(cells) + " |")


if __name__ == "__main__":
    options = [click.Argument(["data"], type=Path), click.Option(["--write"], is_flag=True)]
    click.Command("fit_network", callback=main, params=options, help=__doc__)()
