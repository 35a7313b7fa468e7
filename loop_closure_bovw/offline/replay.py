"""`bovw replay`: recordings in, a folder of results out."""

import csv
import json
import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ..config import Config
from ..config.files import params_text
from ..detector import LoopDetector
from ..errors import BovwError
from ..graph import open_graph
from ..maps.files import COMPANIONS, PARTIAL
from ..outcome import STAGES, Outcome
from ..recordings.recording import DecodedFrame, Recording
from ..warmup import warm_up
from .history import History
from .output import LoopTable, check_folder, claim_folder, stamp_text
from .playback import gentle_interrupt, note_unused, play
from .pose_graph import CorrectedTrajectory, PoseGraph
from .report import write_report
from .thumbnails import Thumbnails

RESULTS = (
    *("loops.csv", "frames.csv", "summary.json", "params.yaml", "report.html"),
    *("graph.g2o", "odometry.txt", "optimized.txt", "optimized.png", "corrected.txt"),
)
FRAME_COLUMNS = (
    "index",
    "session",
    "frame",
    "stamp",
    "stored",
    "stage",
    "value",
    "best_index",
    "confidence",
)
log = logging.getLogger(__name__)


def replay(
    recordings: Sequence[Recording], config: Config, out: Path, keep: Sequence[Path] = ()
) -> dict[str, Any]:
    """Write the results into `out` and return the summary. Ctrl-C ends the run early.

    `keep` names other files that may lie in `out`.
    """
    map_files = (Path(config.map_file + end).expanduser() for end in ("", *COMPANIONS, PARTIAL))
    keep = [*keep, *(map_files if config.map_file else ())]
    if config.map_file and Path(config.map_file).resolve() in [
        (out / n).resolve() for n in RESULTS
    ]:
        raise BovwError(f"replay writes its results to {config.map_file}; choose another map file")
    note_unused(config, "replay")
    check_folder(out, "replay", RESULTS, keep)
    reasons: Counter[str] = Counter()
    with LoopDetector(config) as detector, ExitStack() as stack:
        live = stack.enter_context(closing(open_graph(detector)))
        graph, corrected = PoseGraph(detector.store), CorrectedTrajectory()
        claim_folder(out, "replay", RESULTS, keep)
        (out / "params.yaml").write_text(params_text(config), encoding="utf-8")
        warm_up(config)
        thumbnails = stack.enter_context(closing(Thumbnails(out)))
        stop = stack.enter_context(gentle_interrupt())
        history, started = History(), time.perf_counter()
        detector.on_stage = history.lap
        with (
            (out / "loops.csv").open("w") as loop_file,
            (out / "frames.csv").open("w") as frame_file,
        ):
            loops, frames = LoopTable(loop_file), csv.writer(frame_file, lineterminator="\n")
            frames.writerow(FRAME_COLUMNS)

            def rate_limited(frame: DecodedFrame) -> None:
                row = None, None, frame.position, stamp_text(frame.stamp_ns), 0, "rate"
                frames.writerow((*row, None, None, None))

            for frame, outcome in play(detector, recordings, rate_limited):
                if history.add(outcome, detector.keyframe_count) and not isinstance(
                    frame.image, BovwError
                ):
                    thumbnails.add(history.frames - 1, frame.image)
                frames.writerow(_frame_row(outcome, history))
                if loop := outcome.loop:
                    loops.add(loop, history.frames - 1, history.index(loop.match.id))
                    reasons.update(filter(None, [loop.pose.reason]))
                history.lap("writing")
                graph.add(history.frames - 1, outcome, frame.sensors)
                corrected.add(live.add(outcome, frame.sensors))
                history.lap("graph")
                if stop.is_set():
                    break
        summary = _summary(recordings, history, detector)
        summary |= {
            "pose_reasons": dict(reasons.most_common()),
            "seconds": round(time.perf_counter() - started, 3),
            "interrupted": stop.is_set(),
        }
        if config.correct_drift:
            summary["localised_frames"] = corrected.write(out / "corrected.txt")
            if live.lost:
                log.warning("At the end the robot is lost. %s", live.lost)
        if graph.vertices:
            graph.write(out)
        elif any(recording.has_odometry for recording in recordings):
            log.warning("No image has odometry at its stamp, so there is no pose graph.")
        (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
        write_report(out / "report.html", summary, history, thumbnails, graph.positions(), config)
    if history.frames == history.stages["image"] and not stop.is_set():
        raise BovwError(f"none of the {history.frames} frames could be used")
    return summary


def _frame_row(outcome: Outcome, history: History) -> list[Any]:
    frame, refusal = outcome.frame, outcome.refusal
    row = [
        history.frames - 1,
        frame.session,
        frame.position,
        stamp_text(frame.stamp_ns),
        int(outcome.stored),
    ]
    value = refusal.value if refusal else None
    row += [refusal.stage if refusal else "loop", None if value is None else f"{value:.4g}"]
    best = outcome.loop or next((c for c in outcome.candidates if not c.refusal), None)
    return row + (
        [history.index(best.match.id), f"{best.confidence:.6f}"] if best else [None, None]
    )


def _summary(
    recordings: Sequence[Recording], history: History, detector: LoopDetector
) -> dict[str, Any]:
    per_frame = 1000 / max(history.frames, 1)
    return {
        "inputs": [{"path": str(r.path), "kind": r.kind, "topic": r.topic} for r in recordings],
        "map_file": detector.config.map_file,
        "frames": history.frames,
        "sessions": list(history.session_starts),
        "keyframes": detector.keyframe_count,
        "forgotten_keyframes": detector.map_status.forgotten,
        "words": detector.map_status.words,
        "loops": history.stages[""],
        "published_loops": history.published,
        "pose_kinds": dict(history.pose_kinds),
        "recognisers": dict(history.recognisers),
        "refused": {stage: history.stages[stage] for stage in STAGES if history.stages[stage]},
        "milliseconds_per_frame": {k: round(s * per_frame, 3) for k, s in history.seconds.items()},
    }
