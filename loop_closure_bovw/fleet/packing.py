"""Rows as the map file has them, packed into bytes and back."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..errors import BovwError
from ..maps.tables import Row

MAX_BYTES = 1_000_000  # packed or not; 5,000 SIFT features take 700 kB


def pack(rows: Mapping[str, Row]) -> bytes:
    """A line of JSON in which each blob is a list of its length, and then the blobs; deflated."""
    outline = json.dumps(rows, separators=(",", ":"), default=lambda blob: [len(blob)])
    blobs = [value for row in rows.values() for value in row.values() if type(value) is bytes]
    # A block each, so that each has a code of its own. Few of their bytes repeat.
    deflater = zlib.compressobj(1)
    blocks = [
        deflater.compress(part) + (deflater.flush(zlib.Z_BLOCK) if len(part) > 500 else b"")
        for part in (outline.encode() + b"\n", *blobs)
    ]
    return b"".join(blocks) + deflater.flush()


def unpack(data: bytes) -> dict[str, Row]:
    """Call it within `checking`."""
    inflater = zlib.decompressobj()
    if len(data) > MAX_BYTES or len(plain := inflater.decompress(data, MAX_BYTES + 1)) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES // 1000} kB")
    if not inflater.eof or inflater.unused_data:
        raise ValueError("it is cut short, or has more after its end")
    outline, _, blobs = plain.partition(b"\n")
    rows, start = json.loads(outline), 0
    for row in rows.values():
        for name, value in row.items():
            if type(value) is list:
                (length,) = value
                if not 0 <= length <= len(blobs) - start:
                    raise ValueError(f"its {name:.40} do not fit into it")
                row[name], start = blobs[start : start + length], start + length
            elif type(value) is dict or (type(value) is int and abs(value) >= 2**63):
                raise ValueError(f"its {name:.40} is no value that a map can hold")
    if start != len(blobs):
        raise ValueError("it has more after its end")
    return rows


@contextmanager
def checking(what: str) -> Iterator[None]:
    """Whatever shows that these bytes are not what `pack` was given becomes one line."""
    try:
        yield
    except KeyError as error:
        raise BovwError(f"{what} is malformed: it lacks {error}") from None
    except (
        *(BovwError, ValueError, TypeError, AttributeError, IndexError),
        *(ArithmeticError, RecursionError, zlib.error),
    ) as error:
        raise BovwError(f"{what} is malformed: {error!s:.200}") from None
