"""A searched frame's view, and its loop, followed by optical flow through the next frames."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ..config import Config
from ..features.features import Features
from ..features.flow import flow
from ..geometry.evidence import FLOW
from ..geometry.pose import Pose
from ..maps.keyframe import Frame
from ..outcome import Candidate, Loop, Outcome, Refusal, best_candidate

AREA = 24_000  # pixels, roughly, of the small image in which points are followed
WINDOW, ROUND_TRIP, MOVED = 8, 0.5, 0.5  # pixels of that image
POINTS = 24
KEPT = 0.6  # of those; with fewer, the frame is searched
MAX_MOVE = 0.1  # of the image's length, so that one searched frame still leads on to the next
COARSE = 2  # the pyramid level from which a corner shows in the small image
NO_POSE = Pose(reason="The loop was followed from the last frame, and only repeats it.")
SKIPPED = Refusal(
    "skipped",
    "The view has barely moved and no revisit is in sight, so this frame was not searched.",
    parameter="max_skip_seconds",
)


class Sighting(NamedTuple):
    """Where the last image showed some points of a searched frame: with a loop, its inliers."""

    loop: Loop | None
    image: np.ndarray  # small and grey
    shape: tuple[int, ...]  # of the image as it was given
    start: np.ndarray  # (M, 2) float32 in the searched frame; with a loop as Candidate.points
    now: np.ndarray  # (M, 2) float32 pixels of the small image
    sampled: int

    @classmethod
    def of(
        cls, outcome: Outcome, features: Features, image: np.ndarray, min_inliers: int
    ) -> "Sighting | None":
        """None if there is too little to follow."""
        if (loop := outcome.loop) and (closing := best_candidate(outcome)):
            points = closing.points
            count = min(max(POINTS, 2 * min_inliers), len(points))
            sample = points[np.arange(count) * len(points) // count].astype(np.float32)
        else:
            sample = features.points[features.levels >= COARSE][:POINTS]
        now = sample[:, :2] / _shrinking(image.shape)
        enough = len(sample) > POINTS // 2
        return cls(loop, _small(image), image.shape, sample, now, len(sample)) if enough else None

    def into(self, image: np.ndarray) -> "Sighting | None":
        """In the next image, unless too few of the points are still near where they were."""
        if image.shape != self.shape:
            return None
        small = _small(image)
        ahead = flow(self.image, small, self.now, WINDOW, ROUND_TRIP)
        kept = self._moves(ahead) < MAX_MOVE * max(small.shape)
        if np.count_nonzero(kept) < KEPT * self.sampled:
            return None
        return self._replace(image=small, start=self.start[kept], now=ahead[kept])

    @property
    def moved(self) -> bool:
        """Since the frame that was searched."""
        return self._moves(self.now).mean() > MOVED

    def meets(self, config: Config) -> bool:
        """Is its loop, if it has one, still within the thresholds?"""
        return self.loop is None or (
            len(self.now) >= config.min_inliers and self.loop.confidence >= config.min_confidence
        )

    def outcome(self, frame: Frame, stretch: int) -> Outcome:
        """A loop is never published, since it has been verified only at second hand."""
        if self.loop is None:
            return Outcome(frame, refusal=SKIPPED, stretch=stretch)
        evidence = type(self.loop.evidence)(self.sampled, len(self.now), FLOW)
        loop = replace(self.loop, query=frame, evidence=evidence, pose=NO_POSE, published=False)
        points = np.hstack([self.now * _shrinking(self.shape), self.start[:, 2:]])
        candidate = Candidate(loop.match, loop.similarity, evidence, loop.confidence, None, points)
        return Outcome(frame, loop, candidates=(candidate,), stretch=stretch)

    def _moves(self, places: np.ndarray) -> np.ndarray:
        return np.hypot(*(places - self.start[:, :2] / _shrinking(self.shape)).T)


def _shrinking(shape: tuple[int, ...]) -> int:
    """The factor by which `_small` shrinks an image of this shape: an even number."""
    return 2 * max(round(math.sqrt(shape[0] * shape[1] / AREA) / 2), 1)


def _small(image: np.ndarray) -> np.ndarray:
    """From samples of the green channel, so that most of a large image is never read."""
    step, channels = _shrinking(image.shape) // 2, np.atleast_3d(image)
    samples = channels[::step, ::step, min(channels.shape[2] - 1, 1)]
    return cv2.pyrDown(np.ascontiguousarray(samples))
