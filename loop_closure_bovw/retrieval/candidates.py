"""Which keyframes are worth the cost of geometry."""

from collections.abc import Callable, Iterable

import numpy as np

from ..kernels.compiling import kernel

RIVAL_VISIT = 0.5  # of the best similarity; an older visit this alike is checked too
SHORTLIST = 16


class Scores:
    """The similarities of one frame to the keyframes that share any of its words."""

    def __init__(self, ids: np.ndarray, values: np.ndarray) -> None:
        self.ids, self.values = ids, values

    def of(self, keyframe_id: int) -> float:
        return _value_of(self.ids, self.values, keyframe_id)

    def without(self, ids: Iterable[int]) -> "Scores":
        return Scores(*_others(self.ids, self.values, np.array(sorted(ids), np.int64)))

    def best(self, count: int = SHORTLIST) -> list[tuple[float, int]]:
        """The highest similarities with their ids, highest first."""
        rows = self.values.argpartition(-count)[-count:] if len(self.ids) > count else slice(None)
        return sorted(zip(self.values[rows].tolist(), self.ids[rows].tolist(), strict=True))[::-1]


def propose(scores: Scores, peak: int | None, same_visit: Callable[[int, int], bool]) -> list[int]:
    """The sequence's peak, the oldest visit about as alike as the best keyframe, and that one."""
    best = scores.best()
    rivals = [number for value, number in best if value >= RIVAL_VISIT * best[0][0]]
    oldest = next((number for number in rivals if same_visit(number, min(rivals))), None)
    older = [] if oldest is None or same_visit(oldest, rivals[0]) else [oldest]
    return ([] if peak is None else [peak]) + older + rivals[:1]


@kernel
def _value_of(ids: np.ndarray, values: np.ndarray, wanted: int) -> float:
    for row in range(len(ids)):
        if ids[row] == wanted:
            return values[row]
    return 0.0


@kernel
def _others(ids: np.ndarray, values: np.ndarray, barred: np.ndarray) -> tuple[np.ndarray, ...]:
    """`barred` is ascending and holds recent keyframes, so one comparison clears most ids."""
    kept_ids, kept_values, kept = np.empty_like(ids), np.empty_like(values), 0
    for row in range(len(ids)):
        kept_ids[kept], kept_values[kept] = ids[row], values[row]
        free = len(barred) == 0 or ids[row] < barred[0]
        free = free or barred[np.searchsorted(barred, ids[row], "right") - 1] != ids[row]
        kept += free and values[row] > 0
    return kept_ids[:kept], kept_values[:kept]
