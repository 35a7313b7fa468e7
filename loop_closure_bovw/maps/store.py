"""A map in memory, kept in step with its file."""

import logging
import math
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config import Config
from ..errors import BovwError
from ..network.patches import Identity
from . import writer
from .content import Content
from .covisibility import Links
from .fetcher import Fetcher
from .format import Settings, Splits
from .keyframe import Keyframe
from .map import Map, capacity, keyframe_bytes
from .reader import MapReader, read_map
from .records import Origin, Records

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class MapStatus:
    keyframes: int
    capacity: int  # keyframes that fit the memory limit
    forgotten: int
    words: int
    write_error: str | None  # why the map file is not growing, if so


class MapStore:
    """Opens, creates or does without a map file, as the parameters say.

    One thread at a time may change it. Any other may call `save_copy` meanwhile.
    """

    def __init__(self, config: Config, network: Identity | None = None) -> None:
        self.settings = Settings.of(config)
        # In a fleet: the number of an empty map's first session, and each new session's origin.
        self.first_session = 0
        self.origin_of: Callable[[int], Origin] | None = None
        self.forgotten_earlier: set[int] = set()  # ids, as the file had them when it was opened
        self._config, self._together = config, False
        self._writer: writer.MapWriter | None = None
        self._open = ExitStack()
        # Also runs when the interpreter exits, for a caller who forgot to close.
        self._finish = weakref.finalize(self, self._open.close)
        path = Path(config.map_file).expanduser() if config.map_file else None
        if config.localise_only and path is None:
            raise BovwError("localise_only needs a map_file")
        if path is None or not (path.exists() or config.localise_only):
            self._hold(Content(Map(config, self._starting_vocabulary())))
            self._record_network(network)
            if path is None:
                return
            self.save_copy(path.resolve())
        if not config.localise_only:
            self._writer = writer.MapWriter(path)
            self._open.callback(self._writer.close)
        try:
            with read_map(path) as file:
                self._load(file)
                outdated, version = file.outdated, file.version
            self._require_network(network)
            if self._writer:
                if outdated:
                    self._writer.upgrade(self.settings)
                self._writer.start(self._content)
            by_age = version > 1 or self._writer is not None
            self._fetcher = Fetcher(path, config.features != "sift", by_age, bool(self._writer))
            self._open.callback(self._fetcher.close)
            self.map.shelf.read = self._fetcher.features
            self._record_network(network)
        except BaseException:
            self.close()
            raise

    @property
    def status(self) -> MapStatus:
        known = self.map
        sizes = len(known), known.capacity, known.forgotten_count, known.vocabulary.word_count
        return MapStatus(*sizes, self._writer.error if self._writer else None)

    @property
    def records(self) -> Records:
        """To read. `record` changes them."""
        return self._content.records

    def begin_session(self) -> int:
        """A number no session of this map has had. It is on disk before any id is made from it."""
        content = self._changing()
        with content.lock:
            used = *content.sessions, *content.records.origins
            content.sessions.append(number := max(used, default=self.first_session - 1) + 1)
            content.mark("sessions", number)
            if self.origin_of:
                self.record(origins={number: self.origin_of(number)})
        self._keep_up(at_once=True)
        return number

    @contextmanager
    def together(self) -> Iterator[None]:
        """All that the block changes reaches the file in one commit, new sessions included."""
        with self._changing().lock:
            self._together = True
            try:
                yield
            finally:
                self._together = False
        self._keep_up()

    def recall(self, keyframe_id: int) -> Keyframe | None:
        """A keyframe with its descriptors, from the file if it is forgotten. For any thread."""
        with self._content.lock:
            keyframe = self.map.described(keyframe_id)
        if keyframe or not self._writer:
            return keyframe
        self._writer.keep_up(at_once=True)
        return self._fetcher.keyframe(keyframe_id)

    def update(self, ranged: Keyframe) -> None:
        """Change the ranges of a keyframe."""
        content = self._changing()
        with content.lock:
            self.map.update(ranged)
            content.mark("ranges", ranged.id)

    def add(self, keyframe: Keyframe, links: Links, ranged: Keyframe | None) -> None:
        """Add a keyframe; `ranged` is another whose ranges changed."""
        content = self._changing()
        with content.lock:
            if ranged:
                self.update(ranged)
            change = self.map.add(keyframe, links, content.forgetting)
            lost = [] if change.forgotten is None else [change.forgotten]
            content.mark("keyframes", keyframe.id)
            content.mark("ranges", keyframe.id)
            content.mark("states", *change.relinked, *lost)
        self._keep_up()
        if lost and self.map.forgotten_count == 1:
            log.warning(
                "memory_limit_megabytes %g is reached at %d keyframes: from now on the most "
                "redundant are forgotten.",
                self._config.memory_limit_megabytes,
                len(self.map),
            )

    def record(self, **tables: Mapping[Any, Any]) -> None:
        """Set records by table and key; None removes one. They reach the file together."""
        content = self._changing()
        with content.lock:
            for table, records in tables.items():
                held = content.records.table(table)
                for key, record in records.items():
                    if record is None:
                        held.pop(key, None)
                    else:
                        held[key] = record
                content.mark(table, *records)

    def save_copy(self, path: Path) -> None:
        """Write the map, as it is when the copy ends, to a new file."""
        writer.save(path.expanduser(), self.settings, self._content)

    def close(self) -> None:
        if self._finish.alive:
            self._finish()
            if self._writer and self._writer.error:
                raise BovwError(f"{self._writer.error}. It lacks the latest keyframes.")

    def take_patches_of(self, network: Identity) -> None:
        """For keyframes from elsewhere. A map holds the patches of one network."""
        self._require_network(network)
        if "deep_fingerprint" not in self.records.notes:
            self._record_network(network)
            fitting = capacity(self._config.updated({"deep_model": network.name}))
            self.map.capacity = max(min(fitting, self.map.capacity), len(self.map))

    def _keep_up(self, at_once: bool = False) -> None:
        if self._writer and not self._together:  # the writer would wait for our lock
            self._writer.keep_up(at_once)

    def _changing(self) -> Content:
        if self._writer and not self._finish.alive:
            raise BovwError(f"the map {self._writer.path} is closed, and can store nothing more")
        return self._content

    def _hold(self, content: Content) -> None:
        self._content, self.map = content, content.map

    def _require_network(self, network: Identity | None) -> None:
        notes = self.records.notes
        if network and notes.get("deep_fingerprint", network.fingerprint) != network.fingerprint:
            raise BovwError(
                f"{self._config.map_file or 'The map'} was made with deep_model "
                f"{notes.get('deep_model')}, and {network.name} has other weights. Use that model, "
                "or leave deep_model empty."
            )

    def _record_network(self, network: Identity | None) -> None:
        if network and "deep_fingerprint" not in self.records.notes:
            self.record(notes={"deep_model": network.name, "deep_fingerprint": network.fingerprint})

    def _adopt_settings(self, file: MapReader) -> None:
        """A file brings its own descriptor, so that it outlives a change of the shipped one."""
        file.settings.require(self.settings, file.path, bool(self._config.descriptor_file))
        self.settings = file.settings

    def _starting_vocabulary(self) -> Splits | None:
        if not self._config.vocabulary_file:
            if self._config.freeze_vocabulary:
                raise BovwError("freeze_vocabulary needs a vocabulary_file or an existing map_file")
            return None
        with read_map(Path(self._config.vocabulary_file).expanduser(), whole=False) as file:
            self._adopt_settings(file)
            return file.splits()

    def _load(self, file: MapReader) -> None:
        self._adopt_settings(file)
        # The keyframes' patches take memory even if the network is now off.
        model = self._config.deep_model or file.records.notes.get("deep_model", "")
        config = self._config.updated({"deep_model": model})
        known = Map(config, file.splits())
        if file.keyframe_count > known.capacity:
            needed = math.ceil(file.keyframe_count * keyframe_bytes(config) / 1e6)
            raise BovwError(f"{file.path} needs memory_limit_megabytes of at least {needed}")
        known.restore(file.keyframes())
        self.forgotten_earlier = file.forgotten_ids
        used = {keyframe.frame.session for keyframe in known.keyframes.values()}
        self._hold(Content(known, sorted({*file.sessions, *used}), file.records))
