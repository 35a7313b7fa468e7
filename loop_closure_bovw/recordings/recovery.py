"""The messages of bag files that rosbags refuses: those cut off by a crash, and ROS 1 in MCAP."""

import bz2
import io
import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

import lz4.frame
import zstandard

MAX_RECORD = 2**30  # bytes; a longer one is damage
_MCAP = b"\x89MCAP0\r\n"

Message = tuple[str, str, bytes]  # topic, type, serialised content

_UNPACK: dict[bytes, Callable[[IO[bytes]], IO[bytes]]] = {
    b"": lambda stream: stream,
    b"none": lambda stream: stream,
    b"bz2": bz2.open,
    b"lz4": lz4.frame.open,
    b"zstd": lambda stream: zstandard.ZstdDecompressor().stream_reader(stream),
}
_DAMAGE = (EOFError, OSError, KeyError, ValueError, RuntimeError, struct.error, sqlite3.Error)


def is_ros1(path: Path) -> bool:
    """Does the file hold ROS 1 messages, as a .bag does and an MCAP file converted from one?"""
    with path.open("rb") as file:
        start = file.read(25)
    return start.startswith(b"#ROSBAG") or (start.startswith(_MCAP) and start[21:] == b"ros1")


def is_whole_mcap(path: Path) -> bool:
    """Such a file ends as it starts."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_MCAP), 0))
        return file.read() == _MCAP


def recovered(path: Path) -> Iterator[Message]:
    """Everything before the first damage, in the order of the file."""
    with suppress(*_DAMAGE, zstandard.ZstdError):
        if path.suffix.lower() == ".db3":
            yield from _sqlite(path)
            return
        with path.open("rb") as file:
            start = file.read(13)
            if start == b"#ROSBAG V2.0\n":
                yield from _ros1(file, {})
            elif start.startswith(_MCAP):
                file.seek(8)
                yield from _mcap(file, {}, {})


def _sqlite(path: Path) -> Iterator[Message]:
    with closing(
        sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)
    ) as db:
        db.execute("PRAGMA writable_schema = ON")  # else SQLite refuses a file that is too short
        topics = {
            n: (name, kind) for n, name, kind in db.execute("SELECT id, name, type FROM topics")
        }
        # Row by row through the tree: its last pages may be the ones that are missing.
        query, last = "SELECT id, topic_id, data FROM messages WHERE id > ? ORDER BY id LIMIT 1", -1
        while row := db.execute(query, (last,)).fetchone():
            last = row[0]
            yield *topics[row[1]], row[2]


def _type_name(name: bytes) -> str:
    """As ROS 2 spells it."""
    return name.decode().replace("/msg/", "/").replace("/", "/msg/")


def _number(stream: IO[bytes], layout: str) -> int:
    return int(struct.unpack(layout, stream.read(struct.calcsize(layout)))[0])


def _sized(stream: IO[bytes], layout: str = "<I", whole: bool = True) -> bytes:
    size = _number(stream, layout)
    data = stream.read(min(size, MAX_RECORD))
    if whole and len(data) < size:
        raise EOFError
    return data


def _mcap(
    stream: IO[bytes], schemas: dict[int, str], channels: dict[int, tuple[str, str]]
) -> Iterator[Message]:
    while (code := stream.read(1)) not in (b"", b"\x0f"):  # up to the end of the data
        record = io.BytesIO(_sized(stream, "<Q", whole=code != b"\x06"))
        if code == b"\x03":
            number = _number(record, "<H")
            schemas[number] = _type_name(_sized(record))
        elif code == b"\x04":
            number, schema = _number(record, "<H"), _number(record, "<H")
            channels[number] = _sized(record).decode(), schemas.get(schema, "")
        elif code == b"\x05":
            yield *channels[_number(record, "<H")], record.read()[20:]
        elif code == b"\x06":
            record.seek(28)
            unpack = _UNPACK[_sized(record)]
            yield from _mcap(
                unpack(io.BytesIO(_sized(record, "<Q", whole=False))), schemas, channels
            )


def _ros1_fields(data: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(data), {}
    while stream.tell() < len(data):
        name, _, value = _sized(stream).partition(b"=")
        fields[name] = value
    return fields


def _ros1(stream: IO[bytes], connections: dict[bytes, tuple[str, str]]) -> Iterator[Message]:
    while size := stream.read(4):
        header = _ros1_fields(stream.read(min(struct.unpack("<I", size)[0], MAX_RECORD)))
        data = _sized(stream, whole=header[b"op"] != b"\x05")
        if header[b"op"] == b"\x05":  # a chunk; one that was never closed claims to be empty
            yield from _ros1(
                _UNPACK[header[b"compression"]](io.BytesIO(data) if data else stream), connections
            )
        elif header[b"op"] == b"\x07":
            kind = _type_name(_ros1_fields(data)[b"type"])
            connections[header[b"conn"]] = header[b"topic"].decode(), kind
        elif header[b"op"] == b"\x02":
            yield *connections[header[b"conn"]], data
