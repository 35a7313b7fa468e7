"""A recording's features and evidence, cached on disk for tuning.

Keys are made of everything that the content depends on: the files of the recording, the settings,
and this package's own code.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..config import PARAMETERS, Config
from ..detector import LoopDetector
from ..errors import BovwError
from ..features.features import Features
from ..features.front_end import (
    FRONT_END_PARAMETERS,
    FrameFeatures,
    FrontEnd,
    image_fault,
    make_extractor,
)
from ..geometry.sensors import Sensors
from ..recordings.recording import Recording
from .evaluation import Claim
from .playback import frames_of

MAX_BYTES = 4 * 10**9  # past it, the least recently used entries go


class Cache:
    def __init__(self, recording: Recording, folder: Path | None = None) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._folder = folder or home / "loop_closure_bovw"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._recording = recording
        code = [p for p in Path(__file__).parents[1].rglob("*") if p.suffix in (".py", ".json")]
        self._identity = [
            recording.topic,
            _stats([recording.path, *recording.path.rglob("*"), *code]),
        ]
        self._calibration = next(
            (encoded.sensors.calibration for encoded in recording.encoded_frames()), None
        )

    def stamps(self, config: Config) -> list[int]:
        return [stamp for stamp, _ in self._views(config)]

    def claims(self, config: Config) -> list[Claim]:
        """Each frame's best verified candidate, whatever its confidence."""
        config = replace(config, min_confidence=0.0, map_file="", localise_only=False)
        path = self._path(config, tuple(PARAMETERS), ".json")
        if not path.exists():
            detector, sensors, claims = LoopDetector(config), Sensors(self._calibration), []
            index: dict[int, int] = {}
            for stamp, view in self._views(config):
                outcome = detector.process(view or BovwError("unusable"), stamp, sensors)
                index[outcome.frame.id] = len(index)
                if loop := outcome.loop:
                    claims.append((index[loop.query.id], index[loop.match.id], loop.confidence))
            with self._writing(path) as file:
                file.write(json.dumps(claims).encode())
        return [
            (query, match, confidence) for query, match, confidence in json.loads(path.read_text())
        ]

    def _views(self, config: Config) -> Iterator[tuple[int, FrameFeatures | None]]:
        path = self._path(config, FRONT_END_PARAMETERS, ".views")
        if not path.exists():
            front_end = FrontEnd(config, make_extractor(config))
            with self._writing(path) as file:
                for frame in frames_of(self._recording, config):
                    image, view = frame.image, None
                    if not isinstance(image, BovwError) and not image_fault(image):
                        view = front_end.extract(image, frame.stamp_ns)
                    _save(file, frame.stamp_ns, view)
        path.touch()
        with path.open("rb") as file:
            while file.peek(1):
                yield _load(file)

    def _path(self, config: Config, names: tuple[str, ...], suffix: str) -> Path:
        values = {name: getattr(config, name) for name in names}
        named = [v.replace("{camera}", "") for n, v in values.items() if n.endswith("_file") and v]
        key = repr((self._identity, values, _stats([Path(path).expanduser() for path in named])))
        return self._folder / (hashlib.sha256(key.encode()).hexdigest()[:32] + suffix)

    @contextmanager
    def _writing(self, path: Path) -> Iterator[BinaryIO]:
        """An entry appears whole or not at all."""
        room = MAX_BYTES
        for entry in sorted(self._folder.glob("*.views"), key=lambda p: -p.stat().st_mtime)[1:]:
            if (room := room - entry.stat().st_size) < 0:
                entry.unlink()
        scratch = path.with_suffix(f".{os.getpid()}")
        try:
            with scratch.open("wb") as file:
                yield file
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def _stats(paths: list[Path]) -> str:
    files = sorted(path.resolve() for path in paths if path.is_file())
    return hashlib.sha256(
        repr([(p, p.stat().st_size, p.stat().st_mtime_ns) for p in files]).encode()
    ).hexdigest()


def _save(file: BinaryIO, stamp_ns: int, view: FrameFeatures | None) -> None:
    arrays, about = [], None
    if view:
        f = view.features
        arrays = [f.points, f.levels, f.angles, f.descriptors] + (
            [] if view.colour is None else [view.colour]
        )
        about = f.upright_count, f.image_size, f.pixel_size, view.moved
    file.write(
        json.dumps([stamp_ns, about, [(a.dtype.str, a.shape) for a in arrays]]).encode() + b"\n"
    )
    file.writelines(array.tobytes() for array in arrays)


def _load(file: BinaryIO) -> tuple[int, FrameFeatures | None]:
    stamp_ns, about, layouts = json.loads(file.readline())
    if about is None:
        return stamp_ns, None
    points, levels, angles, descriptors, *colour = (
        np.frombuffer(
            bytearray(file.read(np.dtype(kind).itemsize * int(np.prod(shape)))), kind
        ).reshape(shape)
        for kind, shape in layouts
    )
    upright, (width, height), pixel_size, moved = about
    features = Features(points, levels, angles, descriptors, upright, (width, height), pixel_size)
    return stamp_ns, FrameFeatures(features, moved, *colour)
