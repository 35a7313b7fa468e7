"""What a robot has to send. It is the robot's own map, so waiting costs next to no memory."""

import bisect
import logging
import threading
from array import array

from ..detector import LoopDetector
from ..errors import BovwError
from ..maps import format as fmt
from ..maps.keyframe import IDS_PER_SESSION, Keyframe
from ..maps.sessions import MAX_NUMBER, STALLED_STEP_NS
from ..maps.tables import Row
from ..outcome import Outcome
from .entries import Entry

# Frames between keyframes close loops too, but no map holds them. The latest are kept for a server
# that has missed them: five minutes' worth by default, in 30 MB.
MAX_VIEWS = 600
SWEEP_LOOPS = 1000  # that the robot's graph has dropped, after which they are dropped here

log = logging.getLogger(__name__)


class Outbox:
    """Frames by ascending id. `add` may be called on another thread than the rest."""

    def __init__(self, detector: LoopDetector) -> None:
        self._detector, self._store = detector, detector.store
        records, known = self._store.records, self._store.map
        self._lock = threading.Lock()
        self._keyframes = array("q", sorted({*known.keyframes, *self._store.forgotten_earlier}))
        self._loops = {loop.query: loop.id for loop in records.loops.values()}
        self._queries = sorted(self._loops)
        self._views: dict[int, Keyframe] = {}
        self._view_ids: list[int] = []
        self._last: dict[str, tuple[int, int]] = {}  # by camera: a stamp, and the time unsent
        self.lost = 0  # keyframes that were forgotten before they were sent

    def add(self, outcome: Outcome) -> None:
        """After the detector and the pose graph have had a frame, and before they get the next."""
        frame, held = outcome.frame, self._store.records.loops
        # Where stamps stand still, frames count as 10 Hz, as in the detector.
        last, waited_ns = self._last.get(frame.camera, (frame.stamp_ns, MAX_NUMBER))
        waited_ns += abs(frame.stamp_ns - last) or STALLED_STEP_NS
        due = waited_ns >= self._detector.config.publish_interval_seconds * 1e9
        view = self._detector.last_view() if due and not outcome.stored else None
        self._last[frame.camera] = frame.stamp_ns, 0 if view or outcome.stored else waited_ns
        with self._lock:
            if outcome.stored:
                self._keyframes.append(frame.id)
            elif view:
                self._views[frame.id] = view
                self._view_ids.append(frame.id)
                if len(self._views) > MAX_VIEWS:
                    del self._views[self._view_ids.pop(0)]
            if (loop := next(reversed(held.values()), None)) and loop.query == frame.id:
                self._loops[frame.id] = loop.id
                self._queries.append(frame.id)
            if len(self._loops) > len(held) + SWEEP_LOOPS:
                self._loops = {query: n for query, n in self._loops.items() if n in held}
                self._queries = sorted(self._loops)

    def keyframes_after(self, session: int, number: int) -> int:
        """How many a session has after this running number."""
        ids, first = self._keyframes, session * IDS_PER_SESSION
        return bisect.bisect_left(ids, first + IDS_PER_SESSION) - bisect.bisect(ids, first + number)

    def next_after(self, session: int, number: int) -> int | None:
        """The id of a session's next frame, if it has one."""
        first = session * IDS_PER_SESSION
        with self._lock:
            kinds = self._keyframes, self._view_ids, self._queries
            later = [
                ids[at] for ids in kinds if (at := bisect.bisect(ids, first + number)) < len(ids)
            ]
        return min((n for n in later if n < first + IDS_PER_SESSION), default=None)

    def entry(self, frame_id: int, robot: str) -> Entry | None:
        """None if the map has dropped all of it. `robot` owns sessions from before the fleet."""
        records = self._store.records
        origin, vertex = (
            records.origins[frame_id // IDS_PER_SESSION],
            records.vertices.get(frame_id),
        )
        with self._lock:
            view, loop = self._views.get(frame_id), records.loops.get(self._loops.get(frame_id, -1))
            at = bisect.bisect_left(self._keyframes, frame_id)
            stored = frame_id in self._keyframes[at : at + 1]
        view = self._keyframe(frame_id) if stored else view
        if not (view or (vertex and loop)):
            return None
        earlier = self._earlier_ranges(view, at) if view and stored else None
        other = records.origins.get(loop.match // IDS_PER_SESSION) if loop else None
        graph = vertex, loop, other.token if other else ""
        return Entry(origin.robot or robot, origin.session, view, stored, earlier, *graph)

    def _keyframe(self, keyframe_id: int) -> Keyframe | None:
        try:
            keyframe, why = self._store.recall(keyframe_id), "No map_file holds it."
        except BovwError as error:
            keyframe, why = None, f"{error}."
        if keyframe is None:
            self.lost += 1
            if self.lost == 1:
                log.error(
                    "The server never gets keyframe %d, which memory_limit_megabytes made the "
                    "robot forget. %s More are counted in /diagnostics.",
                    *(keyframe_id, why),
                )
        return keyframe

    def _earlier_ranges(self, keyframe: Keyframe, at: int) -> Row | None:
        """Odometry gives a keyframe ranges from the next one too, and a fault takes them away."""
        frame, known = keyframe.frame, self._store.map.keyframes
        for number in reversed(self._keyframes[max(at - 64, 0) : at]):
            before = known.get(number)
            if before and (before.frame.session, before.frame.camera) == (
                frame.session,
                frame.camera,
            ):
                changed = before.ranged_by_odometry or before.range_fault
                return fmt.ranges_row(before) if changed and before.ranges is not None else None
        return None
