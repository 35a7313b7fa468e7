"""Following a revisit by the network's patches.

At night the right place stands out only a little, as some wrong one does in any view. So no view
is proof: log-odds add up along keyframes in the order in which they were stored.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..maps.map import Map

MOST = 2.0  # log-odds that one keyframe can add
PROOF = 6.0  # their sum at a confidence of 0.5, so it takes four keyframes at least
LEAST = -0.5  # log-odds of a view on its own, under which no sum makes it a loop
DECAY = 0.9  # of the sum, per keyframe
MISS = 1.5  # taken from the sum by a new view that does not continue it
STRIDE = 3  # keyframes that one view may advance, and one more for each that was missed
PATHS = 8
LEFT_BEHIND = 0.4  # of the most support that a keyframe has had; patches see a place from far off
# The usual support of the best rival: before any was seen, and at the least.
FIRST_LEVEL, LEAST_LEVEL = 1.4, 0.5
RISE, FALL = 0.4, 0.15  # per new view; a building that repeats does not do so in every view


class Path(NamedTuple):
    """The likeliest run of matches that ends at one keyframe."""

    ahead: tuple[int, ...]  # that keyframe, and those that the next view may reach
    before: float  # the sum up to it
    last: float  # what it adds. Lingering adds nothing, so the frame rate does not matter.
    length: int = 1  # keyframes
    missed: int = 0  # new views

    @property
    def total(self) -> float:
        return self.before + self.last


class PatchRevisit(NamedTuple):
    paths: tuple[Path, ...] = ()  # the likeliest first
    level: float = FIRST_LEVEL
    peaks: Mapping[int, float] = {}  # the most support of each keyframe at which a path ends

    @property
    def under_way(self) -> bool:
        return bool(self.paths) and self.paths[0].total > PROOF / 2

    def reaching(self, keyframe_id: int, alone: float) -> Path:
        """The best path with one more match, which has these log-odds on its own."""
        here, gain = (keyframe_id,), min(alone, MOST)
        ways = [Path(here, 0.0, gain)]
        for ahead, before, last, length, _ in self.paths:
            if keyframe_id == ahead[0]:
                ways.append(Path(here, before + min(gain, 0), max(last, gain), length))
            elif keyframe_id in ahead:
                ways.append(Path(here, DECAY * min(before + last, 2 * PROOF), gain, length + 1))
        return max(ways, key=lambda path: path.total)

    def log_odds(self, keyframe_id: int, alone: float) -> float:
        """Of a loop. It needs both the way so far and the view itself."""
        return min(self.reaching(keyframe_id, alone).total - PROOF, 2 * (alone - LEAST))

    def following(
        self, matches: Iterable[tuple[int, float]], known: Map, new: bool
    ) -> "PatchRevisit":
        """After a view, perhaps a `new` one, that gave these keyframes these log-odds."""
        paths = [self.reaching(*match) for match in matches]
        paths += [
            p._replace(before=p.before - MISS * new, missed=p.missed + new) for p in self.paths
        ]
        kept: dict[int, Path] = {}
        for path in sorted(paths, key=lambda path: -path.total):
            at = path.ahead[0]
            if path.total > 0 and len(kept) < PATHS and at not in kept and at in known.keyframes:
                kept[at] = path._replace(ahead=tuple(known.along(at, 0, STRIDE + path.missed)))
        return self._replace(paths=tuple(kept.values()))

    def has_left(self, keyframe_id: int, support: float) -> bool:
        """Has the camera been much nearer to this keyframe?"""
        return support < LEFT_BEHIND * self.peaks.get(keyframe_id, 0)

    def with_support(self, support: Mapping[int, float]) -> "PatchRevisit":
        ends = (path.ahead[0] for path in self.paths)
        return self._replace(peaks={n: max(self.peaks.get(n, 0), support.get(n, 0)) for n in ends})

    def with_rival(self, support: float) -> "PatchRevisit":
        """After a new view that another place has matched so well."""
        ratio = max(support, LEAST_LEVEL) / self.level
        return self._replace(level=self.level * ratio ** (RISE if ratio > 1 else FALL))
