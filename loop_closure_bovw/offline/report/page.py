"""One HTML file that needs no network. Python gives the data, and scripts draw it."""

import base64
import gzip
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

# Pictures take the room that the other data leave. Those of 50,000 loops need 8 MB.
PAGE_BYTES, LEAST_PICTURE_BYTES = 12_000_000, 3_000_000
SIGNATURE = '<meta name="generator" content="bovw {}">'
_HERE = Path(__file__).parent
_SLOT = '(<script id="{}" type="application/gzip">)([^<]*)'


def packed(content: object) -> str:
    """As JSON, gzip and base64. So it is small, and no name in it can be taken for markup."""
    text = json.dumps(content, separators=(",", ":"), allow_nan=False)
    return encoded(gzip.compress(text.encode(), 5, mtime=0))


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def picture_room(taken: int) -> int:
    """Bytes of JPEG that fit beside so many others. Base64 adds a third."""
    return max(PAGE_BYTES - taken, LEAST_PICTURE_BYTES) * 3 // 4


def write_page(path: Path, name: str, scripts: tuple[str, ...], **slots: str) -> None:
    """The body `name`.html in the common frame, with `packed` data by the id of its slot."""

    def read(file: str) -> str:
        return (_HERE / file).read_text(encoding="utf-8")

    data = (f'<script id="{n}" type="application/gzip">{v}</script>\n' for n, v in slots.items())
    parts = {
        "signature": SIGNATURE.format(name),
        "css": read("page.css"),
        "body": read(f"{name}.html"),
        "data": "".join(data),
        "js": "".join(read(f"{script}.js") for script in ("page", "charts", *scripts)),
    }
    page = re.sub(r"/\*(\w+)\*/", lambda part: parts[part[1]], read("page.html"))
    path.write_text(page, encoding="utf-8")


def is_page(path: Path, name: str) -> bool:
    """Did `write_page` make this file?"""
    with path.open("rb") as file:
        return SIGNATURE.format(name).encode() in file.read(1000)


def read_slot(path: Path, slot: str) -> Any:
    found = re.search(_SLOT.format(slot), path.read_text(encoding="utf-8"))
    return json.loads(gzip.decompress(base64.b64decode(found[2]))) if found else None


def fill_slot(path: Path, slot: str, content: object) -> None:
    page = path.read_text(encoding="utf-8")
    page = re.sub(_SLOT.format(slot), lambda found: found[1] + packed(content), page, count=1)
    path.write_text(page, encoding="utf-8")


def columns(rows: list[Any], names: tuple[str, ...]) -> dict[str, list[Any]]:
    """A table by column, which packs far better than by row."""
    return {name: [row[n] for row in rows] for n, name in enumerate(names)}


def way(keys: list[Any], places: np.ndarray, pieces: list[Any], plane: list[int]) -> dict[str, Any]:
    """(N, 3) positions as seen from above. A line joins only neighbours of one piece."""
    x, y = np.reshape(places, (-1, 3))[:, plane].round(3).T.tolist()
    starts = [n for n, piece in enumerate(pieces) if n == 0 or piece != pieces[n - 1]]
    return {"keys": keys, "x": x, "y": y, "starts": starts, "axes": ["xyz"[n] for n in plane]}
