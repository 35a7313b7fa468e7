"""What a run's summary and report need to know, gathered frame by frame.

A frame's index counts through all the recordings of the run. The keyframes that the map had before
the run come before them, at negative indices.
"""

import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..geometry.pose import to_numbers
from ..maps.keyframe import IDS_PER_SESSION, Keyframe
from ..maps.pictures import few_lines
from ..outcome import Candidate, Outcome, best_candidate
from ..retrieval.retriever import Scores
from .output import stamp_text
from .trials import Rescue
from .weighing import Scales, counts_text

MATRIX = 512  # cells across, at most
NEAR_MISS = 0.02  # confidence
MAX_PICTURED = 400  # frames of each kind, which are loops, near misses and all others


class Record(NamedTuple):
    """One frame, as the report shows it."""

    session: int
    position: int
    stamp: str
    frame_id: str
    stretch: int
    stored: bool
    corners: int
    stage: str  # that refused it, or "loop"
    parameter: str = ""
    refusal: str = ""
    rescue: tuple[tuple[str, ...], int] | None = None  # see trials.Rescue; the match as an index
    # Of the loop, or else of the best candidate
    match: int | None = None
    confidence: float | None = None
    inliers: int | None = None
    recogniser: str = ""
    counts: str = ""
    weighings: dict[str, list[float]] | None = None  # by model: the values, and then the chances
    # Of a loop
    published: bool = False
    followed: bool = False
    pose_kind: str = ""
    pose: list[float] | None = None  # x y z qx qy qz qw
    pose_frame: str = ""
    pose_reason: str = ""
    overrules: str = ""


class History:
    def __init__(self, scales: Scales, earlier: Iterable[Keyframe] = ()) -> None:
        self.scales, self.earlier = scales, list(earlier)
        self.records: list[Record] = []
        self.keyframe_counts: list[int] = []
        self.seconds: Counter[str] = Counter()
        self.session_starts: dict[int, int] = {}
        self.similarities = Similarities(len(self.earlier))
        self._earlier = {k.id: n for n, k in enumerate(self.earlier, -len(self.earlier))}
        self._samples = Sample(), Sample(), Sample()
        self._lap = time.perf_counter()

    @property
    def frames(self) -> int:
        return len(self.records)

    @property
    def pictured(self) -> dict[int, np.ndarray]:
        """An even sample of the frames by index, each with (M, 4) points of its best candidate."""
        return {index: points for sample in self._samples for index, points in sample.kept}

    def lap(self, stage: str) -> None:
        """Count the time since the last call towards this stage."""
        before, self._lap = self._lap, time.perf_counter()
        self.seconds[stage] += self._lap - before  # type: ignore[assignment]

    def index(self, keyframe_id: int) -> int:
        session, number = divmod(keyframe_id, IDS_PER_SESSION)
        known = self._earlier.get(keyframe_id)
        return self.session_starts[session] + number if known is None else known

    def add(self, outcome: Outcome, keyframe_count: int, rescue: Rescue | None = None) -> bool:
        """Returns whether the report may want a picture of this frame."""
        index, best = self.frames, best_candidate(outcome)
        self.session_starts.setdefault(outcome.frame.session, index)
        alike = Scores(*outcome.similar).best(32)
        self.similarities.add([(value, self.index(number)) for value, number in alike])
        self.keyframe_counts.append(keyframe_count)
        self.records.append(self._record(outcome, best, rescue))
        kind = 0 if outcome.loop else 1 if best and best.confidence >= NEAR_MISS else 2
        points = best.points if best else np.empty((0, 4))
        return self._samples[kind].offer(index, points) or outcome.stored

    def _record(self, outcome: Outcome, best: Candidate | None, rescue: Rescue | None) -> Record:
        frame, loop, refusal = outcome.frame, outcome.loop, outcome.refusal
        record = Record(
            *(frame.session, frame.position, stamp_text(frame.stamp_ns), frame.frame_id),
            *(outcome.stretch, outcome.stored, outcome.feature_count),
            *((refusal.stage, refusal.parameter, refusal.what) if refusal else ("loop", "", "")),
            rescue=(rescue.names, self.index(rescue.match.id)) if rescue else None,
        )
        if best:
            weighings = {
                model: [float(f"{n:.3g}") for n in values.values()]
                + [round(chance, 6) for chance in chances.values()]
                for model, (chances, values) in self.scales.weigh(best).items()
            }
            record = record._replace(
                match=self.index(best.match.id),
                confidence=round(best.confidence, 6),
                inliers=best.evidence.inliers,
                recogniser=best.recogniser,
                counts=counts_text(best),
                weighings=weighings or None,
            )
        if loop:
            pose, known = loop.pose, loop.pose.kind != "none"
            record = record._replace(
                published=loop.published,
                followed=loop.followed,
                pose_kind=pose.kind,
                pose=to_numbers(pose.match_T_query).round(4).tolist() if known else None,
                pose_frame="body" if pose.in_body_frame else "camera",
                pose_reason=pose.reason,
                overrules=loop.overrules,
            )
        return record


class Sample:
    """Every nth of the frames offered, where n doubles to keep them within MAX_PICTURED."""

    def __init__(self) -> None:
        self.kept: list[tuple[int, np.ndarray]] = []
        self._offered, self._step = 0, 1

    def offer(self, index: int, points: np.ndarray) -> bool:
        taken, self._offered = self._offered % self._step == 0, self._offered + 1
        if taken:
            self.kept.append((index, few_lines(points).copy()))
        if len(self.kept) > MAX_PICTURED:
            self.kept, self._step = self.kept[::2], 2 * self._step
        return taken


class Similarities:
    """Of each frame to the frames before it and to the map's keyframes, in a bounded grid."""

    def __init__(self, earlier: int) -> None:
        self._earlier, self._frames, self.frames_per_cell = earlier, 0, 1
        self._own = np.zeros((MATRIX, MATRIX), np.float32)
        self._of_map = np.zeros((MATRIX, min(earlier, MATRIX)), np.float32)

    def add(self, alike: list[tuple[float, int]]) -> None:
        """The next frame's similarities, each with an index."""
        if self._frames == MATRIX * self.frames_per_cell:
            half = MATRIX // 2
            self._own = np.pad(self._own.reshape(half, 2, half, 2).max(axis=(1, 3)), (0, half))
            halved = np.maximum(self._of_map[::2], self._of_map[1::2])
            self._of_map = np.pad(halved, ((0, half), (0, 0)))
            self.frames_per_cell *= 2
        own, of_map = (m[self._frames // self.frames_per_cell] for m in (self._own, self._of_map))
        for similarity, index in alike:
            if index >= 0:
                row, cell = own, index // self.frames_per_cell
            else:
                row, cell = of_map, (index + self._earlier) * len(of_map) // self._earlier
            row[cell] = max(row[cell], similarity)
        self._frames += 1

    def matrices(self) -> tuple[np.ndarray, np.ndarray]:
        """Each has a row for every `frames_per_cell` frames: within the run, and to the map."""
        cells = max(-(-self._frames // self.frames_per_cell), 1)
        own = self._own[:cells, :cells]
        # Only keyframes are scored, so each stands for the frames up to the next.
        own = np.tril(own[:, np.maximum.accumulate(own.any(axis=0) * np.arange(cells))])
        return own, self._of_map[:cells]
