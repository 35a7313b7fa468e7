"""The recent past: keyframes that must not close a loop yet."""

from collections.abc import Mapping
from typing import NamedTuple

from ..geometry.evidence import prefilter
from ..maps.keyframe import Keyframe
from ..maps.selection import Lookup

FADED = 0.7  # of the best older keyframe's similarity; above it, it would still be proposed
LEFT_BELOW = 0.05  # overlap with the current view under which a keyframe has been left
LINGER = 2  # latest keyframes of a camera; an older one needs proof that it is still in view
CHECKS_PER_FRAME = 3


class RecentPast(NamedTuple):
    """Keyframes of this session that are too young, or whose view their camera has not left."""

    born: Mapping[int, int] = {}  # id to time
    in_view: Mapping[int, str] = {}  # id to camera, oldest first

    def adding(self, keyframe: Keyframe) -> "RecentPast":
        born = {**self.born, keyframe.id: keyframe.time_ns}
        return RecentPast(born, {**self.in_view, keyframe.id: keyframe.frame.camera})

    def without_ages(self) -> "RecentPast":
        return RecentPast(dict.fromkeys(self.in_view, -(2**63)), self.in_view)

    def released(self, lookup: Lookup) -> "RecentPast":
        """Without the keyframes that the query's camera has left, once they are old enough."""
        query, scores, held = lookup.query, lookup.scores, lookup.map.keyframes
        in_view = {number: camera for number, camera in self.in_view.items() if number in held}
        faded = FADED * scores.without(self.born).values.max(initial=0) or float("inf")
        own = [number for number, camera in in_view.items() if camera == query.frame.camera]
        for similarity, number in sorted((scores.of(n), n) for n in own)[:CHECKS_PER_FRAME]:
            latest = number in own[-LINGER:]
            if latest and similarity > faded:
                break
            # Plain corners overlap by chance, so an older keyframe needs matches that agree.
            if lookup.overlap(number) >= LEFT_BELOW and (
                latest or prefilter(query.features, lookup.features(number), lookup.matcher)[1]
            ):
                break
            del in_view[number]
        born_by = query.time_ns - round(lookup.config.min_loop_age_seconds * 1e9)
        # No keyframe is from the future, whatever its stamp said.
        born = {
            n: min(t, query.time_ns)
            for n, t in self.born.items()
            if n in in_view or (t > born_by and n in held)
        }
        return RecentPast(born, in_view)
