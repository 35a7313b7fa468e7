"""A map in memory, kept in step with its file."""

import logging
import math
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..config import Config
from ..errors import BovwError
from . import writer
from .covisibility import Links
from .format import Settings, Splits
from .keyframe import Keyframe
from .map import Change, Map, keyframe_bytes
from .reader import MapReader, read_map

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class MapStatus:
    keyframes: int
    capacity: int  # keyframes that fit the memory limit
    forgotten: int
    words: int
    write_error: str | None  # why the map file is not growing, if so


class MapStore:
    """Opens, creates or does without a map file, as the parameters say."""

    def __init__(self, config: Config) -> None:
        self.settings = Settings.of(config)
        self._config = config
        self._sessions: list[int] = []
        self._writer: writer.MapWriter | None = None
        path = Path(config.map_file).expanduser() if config.map_file else None
        if config.localise_only and path is None:
            raise BovwError("localise_only needs a map_file")
        if path is None or not (path.exists() or config.localise_only):
            self.map = Map(config, self._starting_vocabulary())
            if path is None:
                return
            writer.create_map(path, self.settings, self._content())
        if not config.localise_only:
            self._writer = writer.MapWriter(path)
            # Also runs when the interpreter exits, for a caller who forgot to close.
            self._finish = weakref.finalize(self, self._writer.close)
        try:
            with read_map(path) as file:
                self._load(file)
        except BaseException:
            self.close()
            raise

    @property
    def status(self) -> MapStatus:
        known = self.map
        sizes = len(known), known.capacity, known.forgotten_count, known.vocabulary.word_count
        return MapStatus(*sizes, self._writer.error if self._writer else None)

    def begin_session(self) -> int:
        """A number no session of this map has had. It is on disk before any id is made from it."""
        self._sessions.append(max(self._sessions, default=-1) + 1)
        if self._writer:
            self._writer.write(writer.session_statements(self._sessions[-1]))
            self._writer.flush()
        return self._sessions[-1]

    def add(self, keyframe: Keyframe, links: Links, ranged: Keyframe | None) -> None:
        """Add a keyframe; `ranged` is another whose ranges changed."""
        splits = self.map.vocabulary.split_count
        if ranged:
            self.map.update(ranged)
        change = self.map.add(keyframe, links)
        if self._writer:
            grown = writer.split_statements(splits, self.map.vocabulary.splits(splits))
            stored = writer.change_statements(change) + writer.range_statements(ranged)
            self._writer.write(grown + stored)
        if change.forgotten is not None and self.map.forgotten_count == 1:
            log.warning(
                "memory_limit_megabytes %g is reached at %d keyframes: from now on the most "
                "redundant are forgotten.",
                self._config.memory_limit_megabytes,
                len(self.map),
            )

    def save_copy(self, path: Path) -> None:
        if self._writer:
            self._writer.flush()
        if self._writer and self._finish.alive and not self._writer.error:
            self._writer.copy_to(path.expanduser())
        else:
            writer.create_map(path.expanduser(), self.settings, self._content())

    def close(self) -> None:
        if self._writer and self._finish.alive:
            self._finish()
            if self._writer.error:
                raise BovwError(self._writer.error)

    def _adopt_settings(self, file: MapReader) -> None:
        """A file brings its own descriptor, so that it outlives a change of the shipped one."""
        file.settings.require(self.settings, file.path, bool(self._config.descriptor_file))
        self.settings = file.settings

    def _starting_vocabulary(self) -> Splits | None:
        if not self._config.vocabulary_file:
            if self._config.freeze_vocabulary:
                raise BovwError("freeze_vocabulary needs a vocabulary_file or an existing map_file")
            return None
        with read_map(Path(self._config.vocabulary_file).expanduser()) as file:
            self._adopt_settings(file)
            return file.splits()

    def _load(self, file: MapReader) -> None:
        self._adopt_settings(file)
        self.map = Map(self._config, file.splits())
        if file.keyframe_count > self.map.capacity:
            needed = math.ceil(file.keyframe_count * keyframe_bytes(self._config) / 1e6)
            raise BovwError(f"{file.path} needs memory_limit_megabytes of at least {needed}")
        self.map.restore(file.keyframes())
        used = {keyframe.frame.session for keyframe in self.map.keyframes.values()}
        self._sessions = sorted({*file.sessions, *used})

    def _content(self) -> Iterator[list[writer.Statement]]:
        yield from map(writer.session_statements, self._sessions)
        yield writer.split_statements(0, self.map.vocabulary.splits())
        for number, keyframe in self.map.keyframes.items():
            features, links = self.map.features(number), {number: self.map.links[number]}
            words = self.map.vocabulary.words(features.descriptors)
            whole = replace(keyframe, features=features, words=words)
            yield writer.change_statements(Change(whole, None, links))
