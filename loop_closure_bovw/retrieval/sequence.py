"""The sequence filter: a revisit shows in frame after frame, at neighbouring keyframes."""

import math
from collections.abc import Callable, Container

from .candidates import Scores

HYPOTHESES = 3  # peaks carried to the next frame
CONFIRMED = 16.0  # standard deviations
DECAY = 0.7  # per frame
SPREAD = (0.9, 1.0, 0.85, 0.7)  # by links from a peak; the camera has probably moved on

Around = Callable[[int, int], list[tuple[int, int]]]  # see Map.around


class SequenceFilter:
    """One camera's belief about where in the map it is. Its cost does not grow with the map."""

    def __init__(self, around: Around) -> None:
        self._around = around
        self._prior: dict[int, float] = {}

    def update(self, scores: Scores, keyframes: int, barred: Container[int]) -> int | None:
        """Add a frame's standardised scores, out of `keyframes`; returns the belief's peak."""
        belief = {number: h for number, h in self._prior.items() if number not in barred}
        mean = float(scores.values.sum()) / keyframes
        variance = float(scores.values @ scores.values) / keyframes - mean**2
        deviation = math.sqrt(max(variance, 0)) or mean
        for score, number in scores.best():
            belief[number] = belief.get(number, 0.0) + max(score - mean, 0) / deviation
        peaks: list[int] = []
        self._prior = {}
        for number, height in sorted(belief.items(), key=lambda item: (-item[1], item[0])):
            if number not in self._prior and len(peaks) < HYPOTHESES:
                peaks.append(number)
                self._expect(number, DECAY * height)
        return peaks[0] if peaks else None

    def confirm(self, keyframe_id: int) -> None:
        """Geometry has shown that the camera is here, which outweighs all scores so far."""
        self._prior = {number: min(h, CONFIRMED / 2) for number, h in self._prior.items()}
        self._expect(keyframe_id, CONFIRMED)

    def _expect(self, keyframe_id: int, height: float) -> None:
        for near, hops in self._around(keyframe_id, len(SPREAD) - 1):
            self._prior[near] = max(self._prior.get(near, 0.0), SPREAD[hops] * height)
