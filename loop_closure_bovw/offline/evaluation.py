"""Loops scored against ground truth."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from ..config.text import read_text
from ..errors import BovwError
from .truth import Limits, Truth, read_truth

Claim = tuple[int, int, float]  # query index, match index and confidence
SAFETY = 4.0  # a threshold's odds over those of the strongest false candidate
LOWEST_CONFIDENCE = 0.1  # one recording cannot show that less is safe


@dataclass(frozen=True)
class Score:
    correct: int
    false: list[Claim]
    missed: list[int]
    required: int
    left_out: int
    curve: list[tuple[float, float, float]]  # confidence, precision and recall, surest first
    strongest_false: float  # confidence of the surest false candidate, reported or not

    @property
    def recall(self) -> float:
        return (self.required - len(self.missed)) / max(self.required, 1)

    @property
    def safe_confidence(self) -> float:
        """The lowest `min_confidence` that keeps a margin above every false candidate."""
        strongest = min(self.strongest_false, 1 - 1e-9)
        odds = SAFETY * strongest / (1 - strongest)
        return min(max(round(odds / (1 + odds) + 5e-5, 4), LOWEST_CONFIDENCE), 1.0)

    def figures(self) -> dict[str, Any]:
        steps = zip(self.curve, [0.0, *(recall for *_, recall in self.curve)], strict=False)
        return {
            "precision": self.correct / (self.correct + len(self.false)) if self.false else 1.0,
            "recall": self.recall,
            "recall_at_full_precision": max((r for _, p, r in self.curve if p == 1), default=0.0),
            "average_precision": sum((p * (r - before) for (_, p, r), before in steps), 0.0),
            "correct_loops": self.correct,
            "false_loops": len(self.false),
            "left_out_loops": self.left_out,
            "required_queries": self.required,
            "strongest_false_confidence": self.strongest_false,
        }


def score(truth: Truth, loops: Iterable[Claim], refused: Iterable[Claim] = ()) -> Score:
    """`refused` are candidates that lacked only confidence. They extend the curve."""
    reported = [(claim, truth.judge(*claim[:2])) for claim in loops]
    everything = reported + [(claim, truth.judge(*claim[:2])) for claim in refused]
    ranked = sorted(
        ((c[2], c[0], right) for c, right in everything if right is not None), reverse=True
    )
    points, found, good = {}, set(), 0
    for count, (confidence, query, right) in enumerate(ranked, 1):
        good += right
        found |= {query} & truth.required if right else set()
        points[confidence] = confidence, good / count, len(found) / max(len(truth.required), 1)
    return Score(
        correct=sum(right is True for _, right in reported),
        false=[claim for claim, right in reported if right is False],
        missed=sorted(truth.required - {claim[0] for claim, right in reported if right}),
        required=len(truth.required),
        left_out=sum(right is None for _, right in reported),
        curve=list(points.values()),
        strongest_false=next((confidence for confidence, _, right in ranked if not right), 0.0),
    )


def score_run(run: Path, truth: Truth) -> Score:
    """A loop into an earlier run's map has no index there, and is left out."""
    loops, refused = [], []
    try:
        for row in csv_rows(run / "loops.csv"):
            query, match = (
                row.get(f"{end}_index", row[f"{end}_frame"]) for end in ("query", "match")
            )
            loops.append(
                (int(query), int(match or int(query) + 1), float(row.get("confidence", 1)))
            )
        for row in _frame_rows(run):
            if row["stage"] == "confidence" and row["best_index"]:
                refused.append(
                    (int(row["index"]), int(row["best_index"]), float(row["confidence"]))
                )
    except (KeyError, ValueError, TypeError, csv.Error) as error:
        raise BovwError(f"the tables in {run} are not as replay writes them: {error!r}") from None
    return score(truth, loops, refused)


def run_stamps(run: Path) -> list[int]:
    """The stamp of each recorded frame of a run, in nanoseconds."""
    try:
        return [int(Decimal(row["stamp"]) * 10**9) for row in _frame_rows(run)]
    except (KeyError, ArithmeticError, TypeError, ValueError, csv.Error):
        raise BovwError(f"{run / 'frames.csv'} has no column of stamps") from None


def read_run_truth(run: Path, path: Path, limits: Limits) -> Truth:
    """The truth counts all recorded frames, and a run only those that max_rate_hz let through."""
    if not (run / "loops.csv").is_file():
        raise BovwError(f"{run} has no loops.csv; name the --out folder of a replay")
    truth = read_truth(path, limits, lambda: run_stamps(run))
    taken = [row.get("stage") != "rate" for row in _frame_rows(run)]
    return truth if all(taken) else truth.of_frames([n for n, kept in enumerate(taken) if kept])


def _frame_rows(run: Path) -> Iterable[dict[str, str]]:
    return csv_rows(run / "frames.csv") if (run / "frames.csv").is_file() else ()


def csv_rows(path: Path) -> Iterable[dict[str, str]]:
    """The rows of a table that replay wrote."""
    return csv.DictReader(read_text(path).splitlines())
