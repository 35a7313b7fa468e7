"""report.html: what became of each frame of a run."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...config import Config
from ...inputs.tables import read_table
from ...outcome import STAGES
from ..evaluation import Score
from ..history import NEAR_MISS, History, Record
from ..output import stamp_text
from ..thumbnails import Thumbnails
from ..trials import DEFAULTS
from ..truth import Truth
from ..weighing import SURE, TITLES
from .advice import advise, advise_by_truth, judged
from .page import columns, encoded, fill_slot, is_page, packed, picture_room, read_slot, write_page
from .ways import Ways, run_way, true_way

MAX_POINTS = 1500  # of a curve
_EARLIER = "session", "position", "stamp", "robot", "frame_id"
log = logging.getLogger(__name__)


def write_report(
    path: Path,
    summary: dict[str, Any],
    history: History,
    thumbnails: Thumbnails,
    ways: Ways,
    config: Config,
    explain: dict[int, list[str]],
) -> None:
    """`explain` has, by session, the words of a shell command before and after a frame's number."""
    parameters = vars(config)
    frames, scales = (keyframe.frame for keyframe in history.earlier), history.scales
    earlier = [(f.session, f.position, stamp_text(f.stamp_ns), f.robot, f.frame_id) for f in frames]
    own, of_map = history.similarities.matrices()
    run = {
        "summary": summary,
        "parameters": parameters,
        "defaults": {name: getattr(DEFAULTS, name) for name in config.changed()},
        "stages": list(STAGES),
        "nearMiss": NEAR_MISS,
        "sure": SURE,
        "models": {
            model: {"title": TITLES[model], "terms": scales.terms(model), "weights": weights}
            for model, weights in scales.models.items()
        },
        "frames": columns(history.records, Record._fields),
        "earlier": columns(earlier, _EARLIER),
        "advice": [advice._asdict() for advice in advise(history.records, parameters)],
        "matrices": {
            "own": _shades(own),
            "map": _shades(of_map),
            "frames": len(own) * history.similarities.frames_per_cell,
        },
        "growth": _thinned(list(enumerate(history.keyframe_counts))),
        "ways": ways.drawn(history),
        "explain": explain,
    }
    slots = {"run": packed(run), "truth": packed(None), "optimized": packed(None)}
    slots["pictures"] = packed(_pictures(history, thumbnails, picture_room(len(slots["run"]))))
    write_page(path, "report", ("frame", "overview", "report"), **slots)


def add_truth(path: Path, truth: Truth, score: Score) -> None:
    """Put an evaluation into a report, in place of any earlier one."""
    if not (run := _read_run(path)):
        return
    records = _records(run)
    advice = advise_by_truth(records, run["parameters"], truth, score)
    content = {
        "figures": score.figures(),
        "curve": np.round(_thinned(score.curve), 4).tolist(),
        "right": [judged(truth, index, record.match) for index, record in enumerate(records)],
        "missed": score.missed,
        "advice": [piece._asdict() for piece in advice],
        "way": true_way(truth.positions or {}, records),
    }
    fill_slot(path, "truth", content)


def add_optimized(path: Path, trajectory: Path) -> None:
    """Put a TUM file with a row for each frame that has odometry into a report."""
    if not (run := _read_run(path)):
        return
    odometry, places = run["ways"]["odometry"], read_table(trajectory).numbers(range(1, 4))
    if len(places) != len(odometry["keys"]):
        log.warning("%s is left as it is, because it has other frames than %s.", path, trajectory)
        return
    plane = ["xyz".index(axis) for axis in odometry["axes"]]
    by_frame = dict(zip(odometry["keys"], places, strict=True))
    fill_slot(path, "optimized", run_way(by_frame, _records(run), plane))


def _read_run(path: Path) -> Any:
    if is_page(path, "report"):
        return read_slot(path, "run")
    log.warning("%s is left as it is, because another release wrote it. Replay again.", path)
    return None


def _records(run: dict[str, Any]) -> list[Record]:
    return list(map(Record, *(run["frames"][name] for name in Record._fields)))


def _thinned(points: Sequence[Any]) -> list[Any]:
    return [*points[:: len(points) // MAX_POINTS + 1], *points[-1:]]


def _shades(matrix: np.ndarray) -> str | None:
    """As a PNG, if there is anything to show."""
    if not matrix.any():
        return None
    top = np.percentile(matrix[matrix > 0], 98)
    shades = (255 - 255 * np.sqrt(matrix / top).clip(0, 1)).astype(np.uint8)
    return encoded(cv2.imencode(".png", shades)[1].tobytes())


def _pictures(history: History, thumbnails: Thumbnails, room: int) -> dict[str, Any]:
    """JPEGs with their images' widths, and matched points, by index and for as many as fit."""

    def picture(index: int) -> tuple[bytes, float] | None:
        if index < 0:
            keyframe = history.earlier[index]
            return (keyframe.picture, keyframe.features.image_size[0]) if keyframe.picture else None
        return (t.jpeg, widths[index]) if (t := thumbnails.get(index)) else None

    held: dict[int, tuple[str, float]] = {}
    lines, pictured, widths = {}, history.pictured, thumbnails.widths
    for index in np.random.default_rng(0).permutation(list(pictured)).tolist():
        wanted = (n for n in (index, history.records[index].match) if n is not None)
        new = {n: found for n in wanted if n not in held and (found := picture(n))}
        points = pictured[index].round().astype(int).ravel().tolist()
        room -= sum(len(jpeg) for jpeg, _ in new.values()) + 2 * len(points)
        if room < 0:
            break
        held |= {n: (encoded(jpeg), width) for n, (jpeg, width) in new.items()}
        lines[index] = points
    return {"jpegs": held, "lines": lines}
