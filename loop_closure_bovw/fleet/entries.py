"""What a robot sends of one frame. Kernels check no bounds, so `decode` checks everything."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..config import Config
from ..features.features import Features
from ..features.front_end import MAX_ASPECT, MAX_PIXELS, MIN_SIDE, max_descriptors
from ..geometry.sensors import Sensors, usable
from ..maps import format as fmt
from ..maps.keyframe import IDS_PER_SESSION, Frame, Keyframe
from ..maps.records import MAX_VALUE, LoopEdge, Records, Vertex
from ..maps.tables import Row
from .messages import check_name
from .packing import checking, pack, unpack

# Corners travel in these parts of a working pixel, far finer than they are found. As floats they
# would take a keyframe past 50 kB.
STEPS_PER_PIXEL = 16
WORKING_SIDES = 16, 4000  # pixels
MAX_LEVEL = 31
MAX_METRES = 1e8
MAX_TEXT = 1000  # characters
MAX_STAMP_NS, MAX_SESSION = 2**31 * 10**9, 2**32  # as messages hold them


class Entry(NamedTuple):
    """It has features or a vertex. Of the ids in it, only the running numbers count."""

    robot: str
    session: int  # as the robot numbers it
    view: Keyframe | None = None
    stored: bool = False  # the view is a keyframe
    earlier: Row | None = None  # the ranges of the keyframe before, which this one has changed
    vertex: Vertex | None = None
    loop: LoopEdge | None = None  # that the robot has closed here by itself
    match_token: str = ""  # of that loop's other session


def encode(entry: Entry) -> bytes:
    """The picture stays on the robot."""
    plain = "robot", "session", "stored", "match_token"
    rows = {"entry": {name: getattr(entry, name) for name in plain}}
    if view := entry.view:
        steps = np.round((view.features.working_points + 1) * STEPS_PER_PIXEL)
        rows["view"] = fmt.keyframe_row(replace(view, picture=None), 0)
        del rows["view"]["points"]
        rows["view"] |= _split("points", steps.clip(0, 2**16 - 1).astype(np.uint16))
        rows["ranges"] = _with_split_ranges(fmt.ranges_row(view))
    if entry.earlier:
        rows["earlier"] = _with_split_ranges(entry.earlier)
    for table, record in (("vertices", entry.vertex), ("loops", entry.loop)):
        if record:
            rows[table] = fmt.record_row(table, record.id, record)
    return pack(rows)


def decode(data: bytes, config: Config) -> Entry:
    """Raises BovwError unless a detector with these settings could have made it."""
    with checking("The frame"):
        rows = unpack(data)
        head = rows["entry"]
        robot, session = fmt.TEXT.read(head["robot"]), fmt.INTEGER.read(head["session"])
        check_name(robot)
        _need(0 <= session < MAX_SESSION, "its session's number is out of range")
        view = _view(rows["view"], rows["ranges"], config) if "view" in rows else None
        records = Records()
        for table in rows.keys() & {"vertices", "loops"}:
            records.table(table)[0] = fmt.read_record(table, rows[table])[1]
        records.check()
        vertex, loop = records.vertices.get(0), records.loops.get(0)
        _need(bool(view or vertex), "it has neither features nor a pose")
        _need(not vertex or abs(vertex.stamp_ns) < MAX_STAMP_NS, "its stamp is out of range")
        odometry = (source.odom_T_body for source in (view, vertex) if source)
        far = (np.abs(pose).max() for pose in odometry if pose is not None)
        _need(max(far, default=0) < MAX_METRES, "its odometry is further out than the Earth's size")
        _need(not loop or 0 <= loop.confidence <= 1, "its loop's confidence is out of range")
        earlier = _with_whole_ranges(rows["earlier"]) if "earlier" in rows else None
        stored = bool(view and head["stored"])
        return Entry(robot, session, view, stored, earlier, vertex, loop, str(head["match_token"]))


def with_ranges(keyframe: Keyframe, row: Row) -> Keyframe:
    """With the checked values of an entry's `earlier`."""
    with checking("The frame"):
        ranged = replace(keyframe, **fmt.read_columns(row, fmt.RANGES))
        _check_ranges(ranged)
        return ranged


def running(frame_id: int) -> int:
    return frame_id % IDS_PER_SESSION


def check_frame(frame: Frame) -> None:
    """Raises ValueError for what no message can carry."""
    _need(0 <= frame.session < MAX_SESSION, "its id is out of range")
    _need(abs(frame.stamp_ns) < MAX_STAMP_NS, "its stamp is out of range")
    for text in (frame.camera, frame.frame_id, frame.robot):
        check_text(text)


def check_text(text: str) -> None:
    _need(len(text.encode()) <= MAX_TEXT, f"it has a text of more than {MAX_TEXT} bytes")


def _view(row: Row, ranges: Row, config: Config) -> Keyframe:
    binary, (least, most) = config.features != "sift", WORKING_SIDES
    size, pixel_size = (row["width"], row["height"]), row["pixel_size"]
    fits = min(size) >= max(MIN_SIDE, max(size) / MAX_ASPECT) and size[0] * size[1] <= MAX_PIXELS
    _need(fits and all(least <= side / pixel_size <= most for side in size), "its size is unsound")
    steps = np.frombuffer(_joined("points", row), np.uint16)
    points = ((steps / STEPS_PER_PIXEL - 1) * pixel_size).astype(np.float32)
    row = row | {"points": points.tobytes(), "picture": None}
    view = fmt.read_keyframe(row, _with_whole_ranges(ranges), binary)
    check_frame(view.frame)
    _check_corners(view.features, config)
    _check_ranges(view)
    poses = {"odom_T_body": view.odom_T_body, "body_T_camera": view.body_T_camera}
    sensors = usable(Sensors(view.calibration, **poses), size)  # type: ignore[arg-type]
    _need(not sensors.fault, sensors.fault)
    way = view.travelled, view.turned, view.stretch
    _need(all(0 <= value < MAX_VALUE for value in way), "its odometry is out of range")
    _need(abs(view.time_ns) < 2 * MAX_STAMP_NS, "its time is out of range")
    pose = view.image_pose
    _need(pose is None or np.abs(pose).max() < MAX_VALUE, "its image_pose is out of range")
    if view.colour is not None:
        bins, counts = view.colour.astype(np.int64).T
        _need(len(bins) and counts.min() > 0 and (np.diff(bins) > 0).all(), "its colour is unsound")
    if view.patches:
        _need((np.diff(view.patches.cells.astype(int)) > 0).all(), "its patches are out of order")
    return view


def _check_corners(corners: Features, config: Config) -> None:
    count, most = len(corners.descriptors), max_descriptors(config)
    _need(count <= most, f"it has {count} descriptors, and max_features allows {most}")
    _need(len(corners) <= config.max_features, "it has more corners than max_features")
    inside = corners.points <= np.add(corners.image_size, corners.pixel_size)
    _need(inside.all() and corners.levels.max() <= MAX_LEVEL, "it has a corner outside its image")


def _check_ranges(keyframe: Keyframe) -> None:
    check_text(keyframe.range_fault)
    if (ranges := keyframe.ranges) is not None:
        _need(len(ranges) == len(keyframe.features), "its ranges do not fit its corners")
        _need(not (ranges < 0).any(), "it has a negative range")


def _need(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _split(name: str, values: np.ndarray) -> Row:
    """Pairs of 16-bit values as four planes of bytes, of which the high ones deflate well."""
    planes = np.ascontiguousarray(values).view(np.uint8).reshape(-1, 4).T
    return {f"{name}_{number}": plane.tobytes() for number, plane in enumerate(planes)}


def _joined(name: str, row: Row) -> bytes:
    planes = [np.frombuffer(row[f"{name}_{number}"], np.uint8) for number in range(4)]
    return np.stack(planes, axis=1).tobytes()


def _with_split_ranges(row: Row) -> Row:
    """A range stays as it is, and its deviation within 3%."""
    if "ranges" not in row:
        return row
    bits = np.frombuffer(row["ranges"], np.uint16).reshape(-1, 2).copy()
    bits[:, 1] = bits[:, 1] & 0xFFC0 | 0x20 * (bits[:, 1] < 0x7C00)  # infinity and NaN stay
    return {name: row[name] for name in row if name != "ranges"} | _split("ranges", bits)


def _with_whole_ranges(row: Row) -> Row:
    whole = _joined("ranges", row) if "ranges_0" in row else None
    return row | {"id": fmt.INTEGER.read(row["id"]), "ranges": whole}
