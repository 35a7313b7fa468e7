"""What a run's summary and report need to know, gathered frame by frame.

A frame's index counts through all the recordings of the run.
"""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..maps.keyframe import IDS_PER_SESSION, Frame
from ..maps.pictures import few_lines
from ..network.evidence import PatchEvidence
from ..outcome import Outcome
from ..retrieval.retriever import Scores

MATRIX = 512  # cells across, at most
NEAR_MISS = 0.02  # confidence
MAX_PICTURED = 400  # pairs of each kind whose matched points are kept


@dataclass(slots=True)
class Pair:
    """A loop, or the best candidate of a frame that came near to one."""

    query: int
    match: int | None  # None for a keyframe of an earlier run
    loop: bool
    facts: list[Any]  # see report.js
    points: np.ndarray | None


class History:
    def __init__(self) -> None:
        self.frames = 0
        self.stages: Counter[str] = Counter()  # frames that ended in each; "" is a loop
        self.parameters: dict[str, str] = {}  # that governs each of them
        self.seconds: Counter[str] = Counter()
        self.pose_kinds: Counter[str] = Counter()
        self.recognisers: Counter[str] = Counter()  # loops that each has found
        self.published = 0
        self.pairs: list[Pair] = []
        self.keyframe_counts: list[int] = []
        self.matrix = np.zeros((MATRIX, MATRIX), np.float32)
        self.frames_per_cell = 1
        self.session_starts: dict[int, int] = {}
        self._kinds: tuple[list[Pair], list[Pair]] = [], []
        self._steps = [1, 1]
        self._lap = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Count the time since the last call towards this stage."""
        before, self._lap = self._lap, time.perf_counter()
        self.seconds[stage] += self._lap - before  # type: ignore[assignment]

    def index(self, keyframe_id: int) -> int | None:
        session, number = divmod(keyframe_id, IDS_PER_SESSION)
        return self.session_starts[session] + number if session in self.session_starts else None

    def add(self, outcome: Outcome, keyframe_count: int) -> bool:
        """Returns whether the report may want a picture of this frame."""
        self.session_starts.setdefault(outcome.frame.session, self.frames)
        self._add_similarities(Scores(*outcome.similar))
        self.frames += 1
        self.keyframe_counts.append(keyframe_count)
        loop, refusal = outcome.loop, outcome.refusal
        self.stages[refusal.stage if refusal else ""] += 1
        if refusal:
            self.parameters[refusal.stage] = refusal.parameter
        if loop:
            self.pose_kinds[loop.pose.kind] += 1
            self.recognisers[loop.recogniser] += 1
            self.published += loop.published
        near = any(candidate.confidence >= NEAR_MISS for candidate in outcome.candidates)
        return ((loop is not None or near) and self._add_pair(outcome)) or outcome.stored

    def _add_similarities(self, scores: Scores) -> None:
        if self.frames == MATRIX * self.frames_per_cell:
            half = MATRIX // 2
            halved = self.matrix.reshape(half, 2, half, 2).max(axis=(1, 3))
            self.matrix = np.pad(halved, (0, half))
            self.frames_per_cell *= 2
        row = self.matrix[self.frames // self.frames_per_cell]
        for similarity, number in scores.best(32):
            if (index := self.index(number)) is not None:
                cell = index // self.frames_per_cell
                row[cell] = max(row[cell], similarity)

    def _add_pair(self, outcome: Outcome) -> bool:
        loop = outcome.loop
        best = next(c for c in outcome.candidates if not loop or c.evidence is loop.evidence)
        evidence, kind = best.evidence, int(loop is not None)
        measured = best.confidence, best.similarity, evidence.rarity, evidence.area
        ends: tuple[Frame, Frame] = outcome.frame, best.match
        facts = [
            *(number for end in ends for number in (end.session, end.position)),
            *(evidence.matches, evidence.inliers, evidence.model),
            *(float(f"{value:.3g}") for value in measured),
            loop.pose.kind if loop else outcome.refusal and outcome.refusal.stage,
            best.recogniser,
        ]
        if isinstance(evidence, PatchEvidence):
            facts += [
                round(evidence.support / evidence.rival, 2),
                round(evidence.change, 3),
                evidence.run,
            ]
        pairs = self._kinds[kind]
        pictured = len(pairs) % self._steps[kind] == 0
        points = few_lines(best.points).copy() if pictured else None
        pairs.append(Pair(self.frames - 1, self.index(best.match.id), bool(loop), facts, points))
        self.pairs.append(pairs[-1])
        if len(pairs) > MAX_PICTURED * self._steps[kind]:  # thin them evenly
            for pair in pairs[self._steps[kind] :: 2 * self._steps[kind]]:
                pair.points = None
            self._steps[kind] *= 2
        return pictured
