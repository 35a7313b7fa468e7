"""Which keyframes are worth the cost of geometry."""

from ..features.colour import fused_distance
from ..maps.selection import Lookup
from .state import State

RIVAL_VISIT = 0.5  # of the best similarity; an older visit this alike is checked too


def retrieve(lookup: Lookup, state: State) -> list[int]:
    """Keyframes outside the recent past, most promising first."""
    known, camera = lookup.map, lookup.query.frame.camera
    track, barred = state.track(camera), state.recent.barred
    scores = lookup.scores.without(barred)
    best = scores.best()
    rivals = [number for value, number in best if value >= RIVAL_VISIT * best[0][0]]
    visits = {number: known.visit(number) for number in rivals}
    first = min(visits.values(), default=None)
    oldest = [number for number in rivals if first and visits[number].near(first)][:1]
    older = [number for number in oldest if not visits[number].near(visits[rivals[0]])]
    # The keyframe nearest by the fused distance, among those of a like colour.
    by_colour: list[int] = []
    if lookup.config.use_colour:
        colours, weight = known.colours.search(lookup.query, barred), lookup.config.colour_weight
        by_colour = sorted(
            colours.ids.tolist(),
            key=lambda n: fused_distance(1 - colours.of(n), 1 - scores.of(n), weight),
        )
    near = sorted(track.revisit.near.keys() - barred, key=lambda n: (-scores.of(n), n))
    expected = track.revisit.expected()
    ahead = [*near[:1], *expected[:1], *near[1:2], *expected[1:]]
    chosen = ahead[:1] + older + rivals[:1] + ahead[1:] + by_colour[:1] + rivals[1:2]
    return [n for n in dict.fromkeys(chosen) if n not in barred and n in known.keyframes]
