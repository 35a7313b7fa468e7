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
_DIGEST_BYTES = 32


class Cache:
    def __init__(
        self, recording: Recording, folder: Path | None = None, with_odometry: bool = True
    ) -> None:
        """Odometry that stands in for the truth must be kept from the detector."""
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._folder = folder or home / "loop_closure_bovw"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._recording = recording
        package = Path(__file__).parents[1]
        code = sorted(p for p in package.rglob("*") if p.suffix in (".py", ".json"))
        self._sensors = [
            replace(s, fault="", odom_T_body=s.odom_T_body if with_odometry else None)
            for s in (encoded.sensors for encoded in recording.encoded_frames())
        ]
        self._sensors_key = hashlib.sha256(b"".join(map(_bytes_of, self._sensors))).hexdigest()
        self._identity = recording.topic, _stats([*recording.files, *code])
        self._checked: set[Path] = set()

    def stamps(self, config: Config) -> list[int]:
        return [stamp for stamp, _ in self._views(config)]

    def claims(self, config: Config) -> list[Claim]:
        """Each frame's best verified candidate, whatever its confidence."""
        config = replace(config.without_map(), min_confidence=0.0)
        path = self._path(config, tuple(PARAMETERS), f".{self._sensors_key[:16]}.json")
        if not self._is_whole(path):
            detector, claims = LoopDetector(config), []
            detector.wants_poses = False
            index: dict[int, int] = {}
            for (stamp, view), sensors in zip(self._views(config), self._sensors, strict=True):
                outcome = detector.process(view or BovwError("unusable"), stamp, sensors)
                index[outcome.frame.id] = len(index)
                if loop := outcome.loop:
                    claims.append((index[loop.query.id], index[loop.match.id], loop.confidence))
            with self._writing(path) as file:
                file.write(json.dumps(claims).encode())
        stored = json.loads(path.read_bytes()[:-_DIGEST_BYTES])
        return [(query, match, confidence) for query, match, confidence in stored]

    def _views(self, config: Config) -> Iterator[tuple[int, FrameFeatures | None]]:
        path = self._path(config, (*FRONT_END_PARAMETERS, "max_rate_hz"), ".views")
        if not self._is_whole(path):
            front_end = FrontEnd(config, make_extractor(config))
            with self._writing(path) as file:
                for frame in frames_of(self._recording):
                    image, view = frame.image, None
                    if not isinstance(image, BovwError) and not image_fault(image):
                        view = front_end.extract(image, frame.stamp_ns)
                    _save(file, frame.stamp_ns, view)
        path.touch()
        with path.open("rb") as file:
            end = os.fstat(file.fileno()).st_size - _DIGEST_BYTES
            while file.tell() < end:
                yield _load(file)

    def _is_whole(self, path: Path) -> bool:
        """An entry ends with its checksum. One that a crash has damaged is made again."""
        if path not in self._checked and path.exists():
            with path.open("rb") as file:
                if _digest(file, path.stat().st_size - _DIGEST_BYTES) != file.read():
                    return False
            self._checked.add(path)
        return path.exists()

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
            with scratch.open("w+b") as file:
                yield file
                file.write(_digest(file, file.tell()))
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def _stats(paths: list[Path]) -> str:
    """Links are followed. The change time also shows a copy that kept the old date."""
    stats = ((path.resolve(), path.stat()) for path in paths if path.is_file())
    facts = [(path, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _bytes_of(sensors: Sensors) -> bytes:
    poses = (
        b"" if p is None else p.tobytes() for p in (sensors.odom_T_body, sensors.body_T_camera)
    )
    return b"|".join([repr(sensors.calibration).encode(), *poses])


def _digest(file: BinaryIO, size: int) -> bytes:
    """Of the file's first bytes, after which it then stands."""
    file.seek(0)
    digest = hashlib.sha256()
    for start in range(0, size, 1 << 20):
        digest.update(file.read(min(1 << 20, size - start)))
    return digest.digest()


def _save(file: BinaryIO, stamp_ns: int, view: FrameFeatures | None) -> None:
    arrays, about = [], None
    if view:
        f = view.features
        arrays = [
            f.points,
            f.levels,
            f.angles,
            f.descriptors,
            view.colour,
            view.image,
            view.allowed,
        ]
        about = f.upright_count, f.image_size, f.pixel_size, view.moved
    layouts = [None if a is None else (a.dtype.str, a.shape) for a in arrays]
    file.write(json.dumps([stamp_ns, about, layouts]).encode() + b"\n")
    file.writelines(array.tobytes() for array in arrays if array is not None)


def _load(file: BinaryIO) -> tuple[int, FrameFeatures | None]:
    stamp_ns, about, layouts = json.loads(file.readline())
    if about is None:
        return stamp_ns, None

    def array(kind: str, shape: list[int]) -> np.ndarray:
        size = np.dtype(kind).itemsize * int(np.prod(shape))
        return np.frombuffer(bytearray(file.read(size)), kind).reshape(shape)

    points, levels, angles, descriptors, *rest = (layout and array(*layout) for layout in layouts)
    upright, (width, height), pixel_size, moved = about
    features = Features(points, levels, angles, descriptors, upright, (width, height), pixel_size)
    return stamp_ns, FrameFeatures(features, moved, *rest)
