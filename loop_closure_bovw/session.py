"""One unbroken stretch of time in which the cameras feed the map."""

from collections.abc import Callable

from .config import Config
from .features.front_end import FrontEnd
from .maps.keyframe import IDS_PER_SESSION, Frame
from .maps.store import MapStore
from .retrieval.recent import RecentPast
from .stream import Stream


class Session:
    def __init__(self, number: int, make_stream: Callable[[str], Stream]) -> None:
        self.number = number
        self.recent = RecentPast()
        self.streams: dict[str, Stream] = {}
        self.frames = 0
        # Cameras whose stamps have yet to follow the jump back that began this session.
        self.behind: set[str] = set()
        self._make_stream = make_stream
        self._published_ns: int | None = None

    def stream(self, camera: str) -> Stream:
        if camera not in self.streams:
            self.streams[camera] = self._make_stream(camera)
        return self.streams[camera]

    def next_frame(self, stamp_ns: int, camera: str, frame_id: str, position: int | None) -> Frame:
        stream, number = self.stream(camera), self.number * IDS_PER_SESSION + self.frames
        frame = Frame(
            number, stream.frames if position is None else position, stamp_ns, camera, frame_id
        )
        self.frames += 1
        stream.frames += 1
        return frame

    def publishes(self, stream: Stream, interval_seconds: float) -> bool:
        """Is a loop from this camera now due on the topic? Saying yes starts a new interval."""
        last = self._published_ns
        soon = last is not None and abs(stream.time_ns - last) < interval_seconds * 1e9
        if soon or not stream.moved_since_published:
            return False
        self._published_ns, stream.moved_since_published = stream.time_ns, False
        return True


class Sessions:
    """Begins a session for the first frame, and whenever time starts over."""

    def __init__(self, atlas: MapStore, config: Config) -> None:
        self._atlas, self._config = atlas, config
        self._current: Session | None = None

    def current(self) -> Session:
        if self._current is None:
            self._current = Session(self._atlas.begin_session(), self._new_stream)
        return self._current

    def at(self, camera: str, stamp_ns: int, jump_seconds: float) -> Session:
        """The session of a camera's next frame."""
        session = self.current()
        if not session.stream(camera).jumped_back(stamp_ns, jump_seconds):
            return session
        if camera in session.behind:
            session.behind.remove(camera)
            del session.streams[camera]
            return session
        self.end()
        self.current().behind = session.streams.keys() - {camera}
        return self.current()

    def end(self) -> None:
        self._current = None

    def _new_stream(self, camera: str) -> Stream:
        return Stream(FrontEnd(self._config, self._atlas.extractor, camera), self._atlas.map.around)
