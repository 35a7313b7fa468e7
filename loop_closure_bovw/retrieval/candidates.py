"""Which keyframes are worth the cost of geometry."""

from collections.abc import Callable, Iterable

import numpy as np

from ..compiled import kernel

RIVAL_VISIT = 0.5  # of the best similarity; an older visit this alike is checked too
SHORTLIST = 16


class Scores:
    """The similarities of one frame to the keyframes that share any of its words."""

    def __init__(self, ids: np.ndarray, values: np.ndarray) -> None:
        self.ids, self.values = ids, values

    def of(self, keyframe_id: int) -> float:
        return float(self.values @ (self.ids == keyframe_id))

    def without(self, ids: Iterable[int]) -> "Scores":
        kept = _others(self.ids, np.array(sorted(ids), np.int64)) & (self.values > 0)
        return Scores(self.ids[kept], self.values[kept])

    def best(self, count: int = SHORTLIST) -> list[tuple[float, int]]:
        """The highest similarities with their ids, highest first."""
        rows = self.values.argpartition(-count)[-count:] if len(self.ids) > count else slice(None)
        return sorted(zip(self.values[rows].tolist(), self.ids[rows].tolist(), strict=True))[::-1]


def propose(scores: Scores, peak: int | None, same_visit: Callable[[int, int], bool]) -> list[int]:
    """The sequence's peak, the oldest visit about as alike as the best keyframe, and that one."""
    best = scores.best()
    rivals = [number for value, number in best if value >= RIVAL_VISIT * best[0][0]]
    oldest = [number for number in rivals if same_visit(number, min(rivals))]
    older = oldest[:1] if oldest and not same_visit(oldest[0], rivals[0]) else []
    return ([] if peak is None else [peak]) + older + rivals[:1]


@kernel
def _others(ids: np.ndarray, barred: np.ndarray) -> np.ndarray:
    """`barred` is ascending and holds recent keyframes, so one comparison clears most ids."""
    kept = np.ones(len(ids), np.bool_)
    for row in range(len(ids)):
        if len(barred) and ids[row] >= barred[0]:
            kept[row] = barred[np.searchsorted(barred, ids[row], "right") - 1] != ids[row]
    return kept
