"""Which frames of a fast camera need no search, because they can show nothing new."""

from typing import NamedTuple

import numpy as np

from ..config import Config
from ..features.features import Features
from ..maps.selection import Lookup
from ..outcome import Outcome
from .following import Sighting

MARGIN = 0.1  # of overlap between two searched frames, above that at which one would be stored
HINT = 0.01  # confidence of a candidate from which a revisit may be about to begin
FOLLOWED = 0.9  # confidence from which a loop is followed; a weaker one may find a better next


class Pace(NamedTuple):
    """It goes by stamps and images, never by the processor's time."""

    view: Features | None = None  # of the last frame that was searched
    time_ns: int = 0
    stride: int = 0  # frames to skip after it
    skipped: int = 0
    sighting: Sighting | None = None

    def skipping(self, image: np.ndarray, time_ns: int, config: Config) -> "Pace | None":
        """After an image that shows nothing new; else None."""
        if not self.sighting or self.skipped >= self.stride or not self._is_soon(time_ns, config):
            return None
        sighting = self.sighting.into(image)
        if sighting is None or not sighting.meets(config):
            return None
        return self._replace(skipped=self.skipped + 1, sighting=sighting)

    def after(self, lookup: Lookup, outcome: Outcome, image: object, revisiting: bool) -> "Pace":
        """The stride grows while searched frames stay alike, unless a loop might be missed."""
        if not isinstance(image, np.ndarray):
            return Pace()
        query, config, loop, stride = lookup.query, lookup.config, outcome.loop, 0
        hinted = revisiting or any(c.confidence >= HINT for c in outcome.candidates)
        alert = loop.confidence < FOLLOWED if loop else hinted
        if self.view and not alert and (self.skipped or self._is_soon(query.time_ns, config)):
            overlap = lookup.matcher.overlap(query.features, self.view)
            alike = overlap >= config.max_keyframe_overlap + MARGIN
            stride = self.skipped + 1 if alike else self.skipped // 2
        sighting = (
            Sighting.of(outcome, query.features, image, config.min_inliers) if stride else None
        )
        return Pace(query.features, query.time_ns, stride, 0, sighting)

    def _is_soon(self, time_ns: int, config: Config) -> bool:
        return 0 <= time_ns - self.time_ns < config.max_skip_seconds * 1e9
