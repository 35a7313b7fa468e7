"""What recognition remembers of a session. It is immutable: each step gives the next state."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..config import Config
from ..features.front_end import FrontEnd
from ..geometry.agreement import passing
from ..maps.keyframe import Keyframe
from ..maps.map import Map
from ..maps.selection import Lookup
from ..network.patches import Background
from ..outcome import Outcome
from .pace import Pace
from .patch_revisit import PatchRevisit
from .recent import RecentPast
from .revisit import HOPS, Revisit

if TYPE_CHECKING:
    from .decision import Decision
    from .verification import Verified


class Track(NamedTuple):
    """One camera's way through the map."""

    front_end: FrontEnd | None = None
    revisit: Revisit = Revisit()
    reference: int | None = None  # the keyframe that it last stored or was covered by
    last_stored: int | None = None
    agreement: Any = None  # between its sensors; see geometry.relative_pose
    passed: tuple[Keyframe, ...] = ()  # frames of the way just driven; see geometry.agreement
    moved_since_reference: bool = True
    moved_since_published: bool = True
    background: Background = Background()
    patch_revisit: PatchRevisit = PatchRevisit()
    patches_ns: int | None = None  # when the network last looked
    pace: Pace = Pace()


class State(NamedTuple):
    tracks: Mapping[str, Track] = {}  # by camera
    recent: RecentPast = RecentPast()
    published_ns: int | None = None  # the time of the last published loop

    @classmethod
    def after(cls, cut_off: "State | None") -> "State":
        """For a new session. If only the clock has jumped, the last places may still be in view."""
        return cls() if cut_off is None else cls(recent=RecentPast(cut_off.recent.ways))

    def track(self, camera: str) -> Track:
        return self.tracks.get(camera) or Track()

    def with_track(self, camera: str, track: Track) -> "State":
        return State({**self.tracks, camera: track}, self.recent, self.published_ns)

    def back_at(self, keyframe: Keyframe, barred: list[int]) -> "State":
        """To look at a keyframe of the map again, without finding it or these."""
        camera, young = keyframe.frame.camera, dict.fromkeys(barred, keyframe.time_ns + 1)
        state = self.with_track(camera, self.track(camera)._replace(reference=keyframe.id))
        return state._replace(recent=self.recent._replace(young=young))

    def seeing(self, lookup: Lookup, front_end: FrontEnd | None, moved: bool) -> "State":
        """After a camera's next image."""
        camera = lookup.query.frame.camera
        track = self.track(camera)._replace(front_end=front_end)
        if moved:
            track = track._replace(moved_since_reference=True, moved_since_published=True)
        return self._replace(recent=self.recent.after(lookup, moved)).with_track(camera, track)

    def following(
        self, query: Keyframe, decision: "Decision", known: Map, covered_by: int | None, new: bool
    ) -> "State":
        """After the decision on a query, which a keyframe covers or which may be a `new` view."""
        state, track = self, self.track(query.frame.camera)
        revisit = track.revisit
        at = decision.revisited
        if at and at.evidence.recogniser == "corners" and not _just_passed(query, at, track, known):
            revisit = revisit.following(query, at.keyframe, at.evidence, at.log_odds, known)
        published = decision.loop is not None and decision.loop.published
        track = track._replace(
            passed=passing(track.passed, query),
            revisit=revisit.aged() if new else revisit,
            reference=track.reference if covered_by is None else covered_by,
            moved_since_reference=track.moved_since_reference and covered_by is not None,
            moved_since_published=track.moved_since_published and not published,
        )
        state = self._replace(published_ns=query.time_ns) if published else self
        return state.with_track(query.frame.camera, track)

    def paced(self, lookup: Lookup, outcome: Outcome, image: object) -> "State":
        """After all else that follows from a searched image."""
        track = self.track(camera := outcome.frame.camera)
        revisiting = bool(track.revisit.near) or track.patch_revisit.under_way
        return self.with_pace(camera, track.pace.after(lookup, outcome, image, revisiting))

    def skipping(self, camera: str, image: Any, time_ns: int, config: Config) -> Pace | None:
        """The pace after an image that needs no search. A loop that is to be published does."""
        track = self.track(camera)
        pace = track.pace.skipping(image, time_ns, config)
        if pace and pace.sighting and pace.sighting.loop and self.may_publish(time_ns, config):
            return None if track.moved_since_published or pace.sighting.moved else pace
        return pace

    def with_pace(self, camera: str, pace: Pace) -> "State":
        return self.with_track(camera, self.track(camera)._replace(pace=pace))

    def may_publish(self, time_ns: int, config: Config) -> bool:
        """Is the last published loop long enough ago?"""
        last = self.published_ns
        return last is None or abs(time_ns - last) >= config.publish_interval_seconds * 1e9

    def storing(self, keyframe: Keyframe, agreement: Any) -> "State":
        """After a query has become a keyframe."""
        camera, recent = keyframe.frame.camera, self.recent.adding(keyframe)
        track = self.track(camera)._replace(reference=keyframe.id, last_stored=keyframe.id)
        return self._replace(recent=recent).with_track(camera, track._replace(agreement=agreement))


def _just_passed(query: Keyframe, at: "Verified", track: Track, known: Map) -> bool:
    """Is it one of the camera's last keyframes, open only because its motion was lost since?

    That starts no revisit, which would then vouch for look-alikes further on.
    """
    if track.last_stored is None or at.keyframe.id in track.revisit.near:
        return False
    now, then = query.image_pose, at.keyframe.image_pose
    tracked = now is not None and then is not None and now[0] == then[0]
    return not tracked and at.keyframe.id in known.along(track.last_stored, HOPS, 0)
