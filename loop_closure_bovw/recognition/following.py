"""A loop followed by optical flow, through frames that are not searched."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..features.flow import flow, shrinking, small_image
from ..geometry.evidence import FLOW
from ..geometry.pose import Pose
from ..maps.keyframe import Frame
from ..outcome import Candidate, Loop, Outcome

POINTS = 24  # of the loop's inliers
KEPT = 0.6  # of those; with fewer, the frame is searched
MOVED = 0.5  # pixels
NO_POSE = Pose(reason="the loop was followed from the last frame, and only repeats it")


class Sighting(NamedTuple):
    """A loop, and where the last image showed some of its inliers."""

    loop: Loop
    image: np.ndarray  # small and grey
    size: tuple[int, ...]  # of the image as it was given
    start: np.ndarray  # (M, 4) float32, as Candidate.points of the frame that was searched
    now: np.ndarray  # (M, 2) float32 pixels of the small image
    sampled: int

    @classmethod
    def of(cls, outcome: Outcome, image: np.ndarray) -> "Sighting":
        assert outcome.loop
        points = next(c.points for c in outcome.candidates if c.evidence is outcome.loop.evidence)
        sample = points[:: math.ceil(len(points) / POINTS)].astype(np.float32)
        now = sample[:, :2] / shrinking(image.shape)
        return cls(outcome.loop, small_image(image), image.shape, sample, now, len(sample))

    def into(self, image: np.ndarray) -> "Sighting | None":
        """In the next image, unless that shows too few of the points."""
        if image.shape != self.size:
            return None
        small = small_image(image)
        ahead = flow(self.image, small, self.now)
        kept = np.isfinite(ahead[:, 0])
        if np.count_nonzero(kept) < KEPT * self.sampled:
            return None
        return self._replace(image=small, start=self.start[kept], now=ahead[kept])

    @property
    def moved(self) -> bool:
        """Since the frame that was searched."""
        return np.abs(self.now - self.start[:, :2] / shrinking(self.size)).mean() > MOVED

    def outcome(self, frame: Frame, stretch: int) -> Outcome:
        """With a loop that is never published, since it has been verified only at second hand."""
        evidence = type(self.loop.evidence)(self.sampled, len(self.now), FLOW)
        loop = replace(self.loop, query=frame, evidence=evidence, pose=NO_POSE, published=False)
        points = np.hstack([self.now * shrinking(self.size), self.start[:, 2:]])
        candidate = Candidate(loop.match, loop.similarity, evidence, loop.confidence, None, points)
        return Outcome(frame, loop, candidates=(candidate,), stretch=stretch)
