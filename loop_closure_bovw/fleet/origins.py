"""Tokens, by which a session is known in every map that has it."""

import hashlib
import secrets

from ..maps.keyframe import IDS_PER_SESSION
from ..maps.records import Origin
from ..maps.store import MapStore

# A robot with a new map cannot know which numbers it has used, and may not wait for the server to
# tell it. So it starts at a random one, low enough for its ids to be exact as doubles.
FIRST_SESSIONS = range(100_000, 8_000_000)


def new_token() -> str:
    return secrets.token_hex(8)


def begin_own_sessions(store: MapStore, robot: str) -> None:
    """From now on, each session of this map gets a token as it begins."""
    store.first_session = secrets.choice(FIRST_SESSIONS)
    store.origin_of = lambda number: Origin(number, new_token(), robot, number)


def trace_old_sessions(store: MapStore) -> None:
    """Sessions from before the fleet get a token from their first frame.

    So the copies of one map, on several robots and on the server, agree on it.
    """
    records, keyframes = store.records, store.map.keyframes
    firsts: dict[int, int] = {}
    for number in sorted(keyframes) + sorted(records.vertices):
        if (session := number // IDS_PER_SESSION) not in records.origins:
            firsts.setdefault(session, number)
    for session, first in firsts.items():
        if keyframe := keyframes.get(first):
            robot, stamp_ns = keyframe.frame.robot, keyframe.frame.stamp_ns
            content = store.map.features(first).angles
        else:
            vertex = records.vertices[first]
            robot, stamp_ns, content = "", vertex.stamp_ns, vertex.odom_T_body
        token = hashlib.sha256(f"{first} {stamp_ns} {robot}".encode() + content.tobytes())
        store.record(origins={session: Origin(session, token.hexdigest()[:16], robot, session)})


def count_as_taken(store: MapStore) -> None:
    """All that a server's map holds, which may have been a robot's own."""
    origins = store.records.origins
    held = *store.map.keyframes, *store.forgotten_earlier, *store.records.vertices
    for session, last in dict(divmod(number, IDS_PER_SESSION) for number in sorted(held)).items():
        if session in origins and origins[session].taken < last:
            store.record(origins={session: origins[session]._replace(taken=last)})
