"""The recent past: keyframes that must not close a loop yet."""

from collections.abc import Callable

from .candidates import Scores

FADED = 0.7  # of the best older keyframe's similarity; above it, it would still be proposed
LINGER = 2  # latest keyframes of a camera; an older one needs proof that it is still in view
CHECKS_PER_FRAME = 3


class RecentPast:
    """Keyframes of this session that are too young, or whose view their camera has not left."""

    def __init__(self) -> None:
        self.keyframes: dict[int, int] = {}  # id to time
        self._in_view: dict[int, str] = {}  # id to camera

    def add(self, keyframe_id: int, camera: str, time_ns: int) -> None:
        self.keyframes[keyframe_id] = time_ns
        self._in_view[keyframe_id] = camera

    def drop(self, keyframe_id: int) -> None:
        self.keyframes.pop(keyframe_id, None)
        self._in_view.pop(keyframe_id, None)

    def release(
        self, camera: str, born_by_ns: int, scores: Scores, in_view: Callable[[int, bool], bool]
    ) -> None:
        """Note which of its keyframes a camera no longer sees; let go of those old enough."""
        faded = FADED * scores.without(self.keyframes).values.max(initial=0) or float("inf")
        own = sorted((scores.of(n), n) for n, by in self._in_view.items() if by == camera)
        lingering = set(sorted(number for _, number in own)[:-LINGER])
        for similarity, number in own[:CHECKS_PER_FRAME]:
            strictly = number in lingering
            if (similarity > faded and not strictly) or in_view(number, strictly):
                break
            del self._in_view[number]
        for number, born in list(self.keyframes.items()):
            if born <= born_by_ns and number not in self._in_view:
                del self.keyframes[number]
