"""The map file's format, as docs/maps.md describes it: objects to rows and back."""

import json
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..features.features import Features
from ..features.pattern import Pattern, load_pattern
from ..geometry.camera import Camera
from ..network.patches import Patches
from ..retrieval.vocabulary import BRANCHES, descriptor_type
from .covisibility import Links
from .keyframe import Frame, Keyframe
from .records import LoopEdge, Notice, Origin, Solution, Vertex
from .tables import Row, Schema

APPLICATION_ID = 0x426F5657  # "BoVW"
VERSION = 2
FORMAT_1_TABLES = ("settings", "sessions", "splits", "keyframes", "states", "ranges")


class Column(NamedTuple):
    """How an attribute is kept. None is NULL, and NULL is read as the attribute's default."""

    write: Callable[[Any], Any]  # gives an int, a float that is not NaN, a str or bytes
    read: Callable[[Any], Any]  # raises ValueError or TypeError for what `write` cannot give


def array(kind: type, *shape: int) -> Column:
    return Column(lambda a: np.asarray(a, kind).tobytes(), lambda blob: _array(blob, kind, *shape))


INTEGER, FLAG = Column(int, operator.index), Column(int, bool)
REAL = Column(lambda value: None if math.isnan(value) else float(value), float)
TEXT = Column(lambda text: str(text).encode(errors="backslashreplace").decode(), str)
BYTES = Column(bytes, lambda blob: bytes(memoryview(blob)))
POSE = array(np.float64, 4, 4)
CAMERA = Column(
    lru_cache(64)(lambda camera: json.dumps(asdict(camera))),
    lru_cache(64)(lambda text: Camera(**json.loads(text))),
)

Columns = Mapping[str, Column]  # by the name of both the column and the attribute
FRAME = {
    "id": INTEGER,
    "position": INTEGER,
    "stamp_ns": INTEGER,
    "camera": TEXT,
    "frame_id": TEXT,
    "robot": TEXT,
}
# A new attribute of Keyframe needs one line here, or in RANGES if `Map.update` may change it.
KEYFRAME = {
    "time_ns": INTEGER,
    "travelled": REAL,
    "turned": REAL,
    "image_pose": array(np.float64, 5),
    "picture": BYTES,
    "stretch": INTEGER,
    "calibration": CAMERA,
    "odom_T_body": POSE,
    "body_T_camera": POSE,
    "colour": array(np.uint32, -1, 2),
    "patches": Column(Patches.to_bytes, Patches.from_bytes),
}
RANGES = {
    "ranges": array(np.float16, -1, 2),
    "ranged_by_odometry": FLAG,
    "range_fault": TEXT,
}
FEATURES = ("width", "height", "pixel_size", "upright_count")
FEATURES_ARRAYS = ("points", "levels", "angles", "descriptors")
# The tables of Records, other than notes: the type of each, and its columns with the key first.
RECORDS: dict[str, tuple[Callable[..., Any], Columns]] = {
    "vertices": (
        Vertex,
        dict.fromkeys(("id", "stretch", "position", "stamp_ns"), INTEGER)
        | {"odom_T_body": POSE, "travelled": REAL, "turned": REAL},
    ),
    "loops": (
        LoopEdge,
        dict.fromkeys(("id", "match", "query", "kind", "inliers"), INTEGER)
        | dict.fromkeys(("match_T_query", "match_mounting", "query_mounting"), POSE)
        | {"covariance": array(np.float64, 6, 6), "confidence": REAL},
    ),
    "solutions": (
        Solution,
        {
            "id": INTEGER,
            "motion": TEXT,
            "vertices": array(np.int64, -1, 2),
            "poses": array(np.float64, -1, 3, 4),
            "loops": array(np.int64, -1, 3),
            "cuts": array(np.int64, -1, 2),
        },
    ),
    "origins": (
        Origin,
        dict.fromkeys(("id", "session", "taken", "heard", "anchor"), INTEGER)
        | {"token": TEXT, "robot": TEXT, "met": TEXT, "map_T_anchor": POSE},
    ),
    "notices": (Notice, {"id": INTEGER, "robot": TEXT, "content": BYTES}),
}
SCHEMA: Schema = {
    "settings": ("name", "value"),
    "notes": ("name", "value"),
    "sessions": ("number",),
    "splits": ("first", "words", "centres"),
    "keyframes": ("age", *FRAME, *FEATURES, *KEYFRAME, *FEATURES_ARRAYS),
    "states": ("id", "forgotten", "neighbours"),
    "ranges": ("id", *RANGES),
    **{table: tuple(columns) for table, (_, columns) in RECORDS.items()},
}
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


def from_format_1(table: str, number: int, row: Row) -> Row:
    """The row with this running number, as format 2 has it. In format 1, ids rose with age."""
    if table == "ranges":
        row["ranged_by_odometry"] = row.pop("by_odometry")
    if table == "keyframes":
        del row["words"]
        row["age"] = number
    return row


def keyframe_row(keyframe: Keyframe, age: int) -> Row:
    """Of a keyframe with its features."""
    corners = keyframe.features
    width, height = map(int, corners.image_size)
    sizes = width, height, float(corners.pixel_size), int(corners.upright_count)
    return {
        "age": age,
        **written_columns(keyframe.frame, FRAME),
        **written_columns(keyframe, KEYFRAME),
        **dict(zip(FEATURES, sizes, strict=True)),
        **{name: getattr(corners, name).tobytes() for name in FEATURES_ARRAYS},
    }


def ranges_row(keyframe: Keyframe) -> Row:
    return {"id": keyframe.id, **written_columns(keyframe, RANGES)}


def state_row(keyframe_id: int, links: Links | None) -> Row:
    """Without links, the keyframe is forgotten."""
    neighbours = json.dumps({int(other): float(part) for other, part in (links or {}).items()})
    return {"id": keyframe_id, "forgotten": int(links is None), "neighbours": neighbours}


def splits_row(first: int, splits: Splits) -> Row:
    return {"first": first, "words": splits[0].tobytes(), "centres": splits[1].tobytes()}


def record_row(table: str, key: Any, record: Any) -> Row:
    if table == "notes":
        return {"name": key, "value": TEXT.write(record)}
    return written_columns(record, RECORDS[table][1])


def read_record(table: str, row: Row) -> tuple[Any, Any]:
    """Its key, and the record."""
    if table == "notes":
        return row["name"], TEXT.read(row["value"])
    kind, columns = RECORDS[table]
    return row[SCHEMA[table][0]], kind(**read_columns(row, columns))


def read_keyframe(row: Row, ranges: Row, binary: bool) -> Keyframe:
    """From its rows in `keyframes` and `ranges`. Raises ValueError if it is unsound."""
    features = read_features(row, binary)
    values = read_columns(row, KEYFRAME) | read_columns(ranges, RANGES)
    if len(values.get("ranges", features)) != len(features):
        raise ValueError(f"the ranges of keyframe {row['id']} are unsound")
    return Keyframe(Frame(**read_columns(row, FRAME)), features, **values)


def read_features(row: Row, binary: bool) -> Features:
    width, height, upright = (INTEGER.read(row[n]) for n in ("width", "height", "upright_count"))
    pixel_size = REAL.read(row["pixel_size"])
    points = _array(row["points"], np.float32, -1, 2)
    levels, angles = (_array(row[name], np.uint8, len(points)) for name in ("levels", "angles"))
    row_width, kind = descriptor_type(binary)
    descriptors = _array(row["descriptors"], kind, -1, row_width)
    count = len(descriptors)
    fits = upright in (0, len(points)) and 0 < len(points) <= count <= upright + len(points)
    if not (fits and min(width, height, pixel_size) > 0 and np.abs(points).max() < 1e6):
        raise ValueError(f"keyframe {row['id']} is unsound")
    return Features(points, levels, angles, descriptors, upright, (width, height), pixel_size)


def read_links(state: Row) -> Links:
    return {int(other): float(part) for other, part in json.loads(state["neighbours"]).items()}


def read_splits(rows: list[Row], binary: bool) -> Splits:
    """The rows of `splits` as one. Raises ValueError unless they make a tree."""
    width, kind = descriptor_type(binary)
    words = _array(b"".join(row["words"] for row in rows), np.uint32, -1)
    centres = _array(b"".join(row["centres"] for row in rows), kind, len(words) * BRANCHES, width)
    if (words > np.arange(len(words)) * BRANCHES).any() or np.bincount(words).max(initial=0) > 1:
        raise ValueError("the vocabulary is not a tree")
    return words, centres


def written_columns(source: object, columns: Columns) -> Row:
    values = ((name, column, getattr(source, name)) for name, column in columns.items())
    return {name: column.write(value) for name, column, value in values if value is not None}


def read_columns(row: Row, columns: Columns) -> dict[str, Any]:
    return {n: column.read(row[n]) for n, column in columns.items() if row.get(n) is not None}


def _array(blob: bytes, kind: type, *shape: int) -> np.ndarray:
    """A copy, because numba would compile every kernel again for a read-only array."""
    return np.frombuffer(blob, kind).reshape(shape).copy()
