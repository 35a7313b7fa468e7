"""What the detector keeps of a frame: where it was, and a keyframe if it showed something new."""

import numpy as np

from . import locator
from .confidence import support
from .geometry.sensors import Sensors
from .maps.store import MapStore
from .outcome import Candidate
from .search import Search


def note_place(search: Search, candidates: tuple[Candidate, ...]) -> None:
    """Link the query to the keyframes at this place: the last one, and one that was recognised.

    This does not heed `min_confidence`, so that the threshold never changes the map.
    """
    query, stream = search.query, search.stream
    near = {stream.anchor} if stream.anchor in search.map.keyframes else set()
    if candidates and candidates[0].confidence >= 0.5:
        match = candidates[0].match.id
        stream.trail.follow(query.id, match, max(support(c.evidence) for c in candidates))
        stream.sequence.confirm(match)
        near.add(match)
    query.neighbours = {number: search.overlap(number) for number in sorted(near)}


def is_new_view(search: Search) -> bool:
    """Has the camera moved to where no linked keyframe shows enough? Ask once per frame."""
    neighbours, stream = search.query.neighbours, search.stream
    if max(neighbours.values(), default=0) >= search.config.max_keyframe_overlap:
        stream.anchor = max(neighbours, key=neighbours.__getitem__)
        return False
    moved, stream.moved_since_anchor = stream.moved_since_anchor, False
    if moved:
        stream.trail.age()
    return moved


def store(
    search: Search, atlas: MapStore, image: np.ndarray | None = None, sensors: Sensors | None = None
) -> None:
    """Make the query a keyframe, with the ranges of its corners if `sensors` give any."""
    keyframe, stream, recent, gained = search.query, search.stream, search.session.recent, None
    if sensors:
        previous = atlas.map.keyframes.get(stream.last_stored)
        gained = locator.survey(keyframe, image, sensors, previous, atlas, search.config)
    forgotten = atlas.store(keyframe, search.words, gained)
    recent.add(keyframe.id, keyframe.frame.camera, keyframe.time_ns)
    if forgotten is not None:
        recent.drop(forgotten)
    stream.anchor = stream.last_stored = keyframe.id
