"""The map file's format, as docs/maps.md describes it: rows to objects and back."""

import json
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..features.features import Features
from ..features.pattern import Pattern, load_pattern
from ..geometry.camera import Camera
from ..retrieval.vocabulary import BRANCHES, descriptor_type
from .covisibility import Links
from .keyframe import Frame, Keyframe

APPLICATION_ID = 0x426F5657  # "BoVW"
VERSION = 1
SCHEMA = f"""
PRAGMA page_size = 16384;
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE sessions (number INTEGER PRIMARY KEY);
CREATE TABLE splits (first INTEGER PRIMARY KEY, words BLOB NOT NULL, centres BLOB NOT NULL);
CREATE TABLE keyframes (
    id INTEGER PRIMARY KEY, position INTEGER, stamp_ns INTEGER, camera TEXT, frame_id TEXT,
    time_ns INTEGER, travelled REAL, width INTEGER, height INTEGER, pixel_size REAL,
    upright_count INTEGER, calibration TEXT, odom_T_body BLOB, body_T_camera BLOB, colour BLOB,
    points BLOB, levels BLOB, angles BLOB, words BLOB, descriptors BLOB
);
CREATE TABLE states (id INTEGER PRIMARY KEY, forgotten INTEGER NOT NULL, neighbours TEXT NOT NULL);
CREATE TABLE ranges (id INTEGER PRIMARY KEY, by_odometry INTEGER NOT NULL, ranges BLOB NOT NULL);
COMMIT;
"""
INSERT_KEYFRAME = f"INSERT INTO keyframes VALUES ({', '.join('?' * 20)})"
SELECT_KEYFRAMES = """
SELECT neighbours, by_odometry, ranges, keyframes.* FROM states JOIN keyframes USING (id)
LEFT JOIN ranges USING (id) WHERE NOT forgotten ORDER BY states.id
"""
# What the stored features depend on.
FIXED: tuple[str, ...] = ("features", "max_features", "sift_distance")
FIXED += ("colour_brightness_bins", "colour_chroma_bins", "colour_bands")

Splits = tuple[np.ndarray, np.ndarray]  # see Vocabulary.splits


@dataclass(frozen=True)
class Settings:
    values: dict[str, Any]  # of the FIXED parameters
    pattern: Pattern | None  # for learned features

    @classmethod
    def of(cls, config: Config) -> "Settings":
        pattern = load_pattern(config.descriptor_file) if config.features == "learned" else None
        return cls({name: getattr(config, name) for name in FIXED}, pattern)

    @classmethod
    def from_rows(cls, rows: dict[str, str], source: object) -> "Settings":
        checked = Config().updated({name: json.loads(rows[name]) for name in FIXED})
        learned, name = checked.features == "learned", f"the descriptor in {source}"
        pattern = Pattern.from_json(rows["descriptor"], name) if learned else None
        return cls({name: getattr(checked, name) for name in FIXED}, pattern)

    def rows(self) -> dict[str, str]:
        rows = {name: json.dumps(value) for name, value in self.values.items()}
        return rows | ({"descriptor": self.pattern.to_json()} if self.pattern else {})

    def require(self, other: "Settings", source: object, descriptor_too: bool = True) -> None:
        """Refuse other settings than these, which `source` was made with."""
        for name, value in self.values.items():
            if other.values[name] != value:
                raise BovwError(f"{source} was made with {name} {value}, not {other.values[name]}")
        if descriptor_too and self.rows() != other.rows():
            raise BovwError(f"{source} was made with another descriptor_file")


def keyframe_row(keyframe: Keyframe) -> tuple[Any, ...]:
    frame, corners, camera = keyframe.frame, keyframe.features, keyframe.calibration
    arrays = (keyframe.odom_T_body, keyframe.body_T_camera, keyframe.colour)
    arrays_too = (
        corners.points,
        corners.levels,
        corners.angles,
        keyframe.words,
        corners.descriptors,
    )
    return (
        *(frame.id, frame.position, frame.stamp_ns, frame.camera, frame.frame_id),
        *(keyframe.time_ns, keyframe.travelled),
        *(*corners.image_size, corners.pixel_size, corners.upright_count),
        camera and _camera_text(camera),
        *(None if array is None else array.tobytes() for array in (*arrays, *arrays_too)),
    )


def read_keyframe(row: tuple[Any, ...], binary: bool) -> tuple[Keyframe, Links]:
    """A row of SELECT_KEYFRAMES as a keyframe and its links. Raises ValueError if unsound."""
    links, by_odometry, ranges, *rest = row
    number, position, stamp, camera, frame_id, time, travelled, *rest = rest
    width, height, pixel_size, upright, calibration, odometry, mounting, colour, *rest = rest
    width_of, kind = descriptor_type(binary)
    points = _array(rest[0], np.float32, -1, 2)
    levels, angles = (_array(blob, np.uint8, len(points)) for blob in rest[1:3])
    words = _array(rest[3], np.uint32, -1)
    descriptors = _array(rest[4], kind, len(words), width_of)
    fits = upright in (0, len(points)) and 0 < len(points) <= len(words) <= upright + len(points)
    if not (fits and min(width, height, pixel_size) > 0 and np.abs(points).max() < 1e6):
        raise ValueError(f"keyframe {number} is unsound")
    keyframe = Keyframe(
        Frame(number, int(position), int(stamp), str(camera), str(frame_id)),
        Features(points, levels, angles, descriptors, upright, (width, height), pixel_size),
        int(time),
        None if calibration is None else _camera(calibration),
        None if ranges is None else _array(ranges, np.float16, len(points), 2),
        None if odometry is None else _array(odometry, np.float64, 4, 4),
        None if mounting is None else _array(mounting, np.float64, 4, 4),
        float(travelled),
        None if colour is None else _array(colour, np.uint32, -1, 2),
        bool(by_odometry),
        words,
    )
    return keyframe, {int(other): float(shared) for other, shared in json.loads(links).items()}


def read_splits(rows: list[tuple[bytes, bytes]], binary: bool) -> Splits:
    """The rows of `splits` as one. Raises ValueError unless they make a tree."""
    width, kind = descriptor_type(binary)
    words = _array(b"".join(row[0] for row in rows), np.uint32, -1)
    centres = _array(b"".join(row[1] for row in rows), kind, len(words) * BRANCHES, width)
    if (words > np.arange(len(words)) * BRANCHES).any() or np.bincount(words).max(initial=0) > 1:
        raise ValueError("the vocabulary is not a tree")
    return words, centres


def _array(blob: bytes, kind: type, *shape: int) -> np.ndarray:
    """A copy, because numba would compile every kernel again for a read-only array."""
    return np.frombuffer(blob, kind).reshape(shape).copy()


@lru_cache(64)
def _camera_text(camera: Camera) -> str:
    return json.dumps(asdict(camera))


@lru_cache(64)
def _camera(text: str) -> Camera:
    return Camera(**json.loads(text))
