"""The recent past: keyframes that must not close a loop yet."""

from collections.abc import Callable

from .candidates import Scores

LEFT_BELOW = 0.05  # overlap with the current view under which a keyframe has been left
FADED = 0.7  # of the best older keyframe's similarity; above it, it would still be proposed
CHECKS_PER_FRAME = 3


class RecentPast:
    """Keyframes of this session that are too young, or whose view their camera has not left."""

    def __init__(self) -> None:
        self.keyframes: dict[int, tuple[str, int]] = {}  # id to camera and time

    def release(
        self, camera: str, born_by_ns: int, scores: Scores, overlap: Callable[[int], float]
    ) -> None:
        """Let go of this camera's old keyframes that it no longer sees, least similar first."""
        old = [n for n, (by, born) in self.keyframes.items() if by == camera and born <= born_by_ns]
        if not old:
            return
        faded = FADED * scores.without(self.keyframes).values.max(initial=0) or float("inf")
        for similarity, number in sorted((scores.of(n), n) for n in old)[:CHECKS_PER_FRAME]:
            if similarity > faded or overlap(number) >= LEFT_BELOW:
                return
            del self.keyframes[number]
