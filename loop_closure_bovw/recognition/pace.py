"""Which frames of a fast camera need no search, because they can show nothing new."""

from typing import NamedTuple

from ..config import Config
from ..features.features import Features
from ..maps.selection import Lookup
from ..outcome import Refusal

MARGIN = 0.1  # of overlap between two searched frames, above that at which one would be stored
HINT = 0.01  # confidence of a candidate from which a revisit may be about to begin
SKIPPED = Refusal(
    "skipped",
    "The view changes slowly and no revisit is in sight, so this frame was not searched.",
    parameter="max_skip_seconds",
)


class Pace(NamedTuple):
    """It goes by stamps and images, never by the processor's time."""

    view: Features | None = None  # of the last frame that was searched
    time_ns: int = 0
    stride: int = 0  # frames to skip after it
    skipped: int = 0

    def skips(self, time_ns: int, config: Config) -> bool:
        return self.skipped < self.stride and self._is_soon(time_ns, config)

    def skipping(self) -> "Pace":
        return self._replace(skipped=self.skipped + 1)

    def after(self, lookup: Lookup, alert: bool) -> "Pace":
        """The stride grows while searched frames stay alike. An `alert` camera skips none."""
        query, config, stride = lookup.query, lookup.config, 0
        if self.view and not alert and (self.skipped or self._is_soon(query.time_ns, config)):
            overlap = lookup.matcher.overlap(query.features, self.view)
            alike = overlap >= config.max_keyframe_overlap + MARGIN
            stride = self.skipped + 1 if alike else self.skipped // 2
        return Pace(query.features, query.time_ns, stride)

    def _is_soon(self, time_ns: int, config: Config) -> bool:
        return 0 <= time_ns - self.time_ns < config.max_skip_seconds * 1e9
