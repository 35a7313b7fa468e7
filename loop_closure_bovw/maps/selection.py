"""A query held against the map, and whether it shows enough that is new to be a keyframe."""

from dataclasses import replace

from ..config import Config
from ..features.features import Features
from ..geometry.matching import Matcher
from .keyframe import Keyframe
from .map import Map


class Lookup:
    """Scores a query against the map when made, and compares it with each keyframe only once."""

    def __init__(self, query: Keyframe, known: Map, config: Config) -> None:
        self.query, self.map, self.config, self.matcher = query, known, config, Matcher.of(config)
        self.searchable = len(query.features) >= config.min_inliers
        self.scores = known.words.search(self.query)
        self._overlaps: dict[int, float] = {}

    def features(self, keyframe_id: int) -> Features:
        return self.map.features(keyframe_id)

    def keyframe(self, keyframe_id: int) -> Keyframe:
        """With its features."""
        return replace(self.map.keyframes[keyframe_id], features=self.features(keyframe_id))

    def overlap(self, keyframe_id: int) -> float:
        """The part of the query's features that a keyframe shows too."""
        if keyframe_id not in self._overlaps:
            shown = self.features(keyframe_id)
            self._overlaps[keyframe_id] = self.matcher.overlap(self.query.features, shown)
        return self._overlaps[keyframe_id]


def select(lookup: Lookup, *nearby: int | None) -> tuple[dict[int, float], int | None]:
    """The query's overlap with the keyframes at its place, and one that shows enough of it."""
    known = lookup.map
    there = sorted({n for n in nearby if n in known.keyframes and n is not None}, key=known.age)
    links = {number: lookup.overlap(number) for number in there}
    covered = max(links.values(), default=0) >= lookup.config.max_keyframe_overlap
    return links, max(links, key=links.__getitem__) if covered else None
