"""report.html: one file that needs no network. Python gives the data, and report.js draws it."""

import base64
import json
import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...config import Config
from ...outcome import STAGES
from ..evaluation import Score
from ..history import History, Pair
from ..optimize import ground_plane
from ..thumbnails import Thumbnails

MAX_PICTURE_BYTES = 8_000_000  # before base64
MAX_POINTS = 1500  # of a curve
_HERE = Path(__file__).parent


def write_report(
    path: Path,
    summary: dict[str, Any],
    history: History,
    thumbnails: Thumbnails,
    positions: dict[int, np.ndarray],
    config: Config,
) -> None:
    pictures, lines = _pictures(history.pairs, thumbnails)
    funnel = [
        (stage, history.stages[stage], name, getattr(config, name, None))
        for stage in STAGES
        if (name := history.parameters.get(stage)) is not None
    ]
    run = {
        "summary": summary,
        "changed": config.changed(),
        "minConfidence": config.min_confidence,
        "funnel": funnel,
        "matrix": _matrix(history),
        "growth": _thinned(list(enumerate(history.keyframe_counts))),
        "pairs": [(pair.query, pair.match, int(pair.loop), *pair.facts) for pair in history.pairs],
        "pictures": pictures,
        "lines": lines,
        "places": _places(positions),
    }
    parts = {name: (_HERE / f"report.{name}").read_text(encoding="utf-8") for name in ("css", "js")}
    parts["run"] = _json(run)
    page = (_HERE / "report.html").read_text(encoding="utf-8")
    page = re.sub(r"/\*(css|js|run)\*/", lambda slot: parts[slot[1]], page)
    path.write_text(page, encoding="utf-8")


def add_truth(path: Path, score: Score, positions: dict[int, np.ndarray] | None) -> None:
    """Put an evaluation into a report, in place of any earlier one."""
    truth = {
        "figures": score.figures(),
        "curve": np.round(_thinned(score.curve), 4).tolist(),
        "false": [query for query, _, _ in score.false],
        "missed": score.missed,
        "places": _places(positions or {}),
    }
    slot = r'(<script id="truth" type="application/json">)[^<]*'
    page = path.read_text(encoding="utf-8")
    page = re.sub(slot, lambda found: found[1] + _json(truth), page, count=1)
    path.write_text(page, encoding="utf-8")


def _json(content: object) -> str:
    """Without any "<", so that no name can end the script element."""
    return json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")


def _thinned(points: list[Any]) -> list[Any]:
    return points[:: len(points) // MAX_POINTS + 1] + points[-1:]


def _places(positions: dict[int, np.ndarray]) -> dict[int, list[float]]:
    points = np.array(list(positions.values())).reshape(-1, 3)
    flat = points[:, ground_plane(points)].round(2).tolist() if positions else []
    return dict(zip(positions, flat, strict=True))


def _matrix(history: History) -> dict[str, Any]:
    cells = max(-(-history.frames // history.frames_per_cell), 1)
    matrix = history.matrix[:cells, :cells]
    # Only keyframes are scored, so each stands for the frames up to the next.
    matrix = np.tril(matrix[:, np.maximum.accumulate(matrix.any(axis=0) * np.arange(cells))])
    top = np.percentile(matrix[matrix > 0], 98) if matrix.any() else 1
    shades = (255 - 255 * np.sqrt(matrix / top).clip(0, 1)).astype(np.uint8)
    png = base64.b64encode(cv2.imencode(".png", shades)[1].tobytes()).decode()
    return {"png": png, "frames": cells * history.frames_per_cell}


def _pictures(
    pairs: list[Pair], thumbnails: Thumbnails
) -> tuple[dict[int, str], dict[int, list[int]]]:
    """JPEGs by frame index, and matched points by query, for as many pairs as fit."""
    pictures: dict[int, str] = {}
    lines, room = {}, MAX_PICTURE_BYTES
    kept = [pair for pair in pairs if pair.points is not None]
    for row in np.random.default_rng(0).permutation(len(kept)):
        pair = kept[row]
        frames = (n for n in (pair.query, pair.match) if n is not None)
        ends = {n: thumbnail for n in frames if (thumbnail := thumbnails.get(n))}
        room -= sum(len(thumbnail.jpeg) for n, thumbnail in ends.items() if n not in pictures)
        if room < 0:
            break
        pictures |= {n: base64.b64encode(thumbnail.jpeg).decode() for n, thumbnail in ends.items()}
        if len(ends) == 2:
            scales = np.repeat([thumbnail.scale for thumbnail in ends.values()], 2)
            lines[pair.query] = (pair.points * scales).round().astype(int).ravel().tolist()
    return pictures, lines
