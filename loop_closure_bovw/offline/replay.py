"""`bovw replay`: recordings in, a folder of results out."""

import csv
import json
import logging
import shlex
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
from ..features.front_end import image_fault
from ..graph import open_graph
from ..graph.recorder import stored_graph
from ..maps.files import COMPANIONS, PARTIAL
from ..outcome import STAGES, Outcome, best_candidate
from ..recordings.recording import DecodedFrame, Recording
from ..warmup import warm_up
from .history import History
from .map_graph import solved
from .output import LoopTable, check_folder, claim_folder, stamp_text
from .playback import gentle_interrupt, note_unused, play
from .pose_graph import CorrectedTrajectory, PoseGraph
from .report import write_report
from .report.ways import Ways
from .thumbnails import Thumbnails
from .trials import TrialDetector
from .weighing import Scales

RESULTS = (
    *("loops.csv", "frames.csv", "summary.json", "params.yaml", "report.html"),
    *("graph.g2o", "odometry.txt", "optimized.txt", "optimized.png", "corrected.txt"),
)
FRAME_COLUMNS = (
    *("index", "session", "frame", "stamp", "stored", "stage", "value", "best_index"),
    *("confidence", "parameter", "best_session", "best_frame", "inliers"),
)
log = logging.getLogger(__name__)


def replay(
    recordings: Sequence[Recording],
    config: Config,
    out: Path,
    keep: Sequence[Path] = (),
    input_options: Sequence[str] = (),
) -> dict[str, Any]:
    """Write the results into `out` and return the summary. Ctrl-C ends the run early.

    `keep` names other files that may lie in `out`. `input_options` are those of the command line
    with which the recordings were opened, for the report to pass on to `bovw explain`.
    """
    map_files = (Path(config.map_file + end).expanduser() for end in ("", *COMPANIONS, PARTIAL))
    keep = [*keep, *(map_files if config.map_file else ())]
    if config.map_file and Path(config.map_file).resolve() in [
        (out / n).resolve() for n in RESULTS
    ]:
        raise BovwError(f"replay writes its results to {config.map_file}; choose another map file")
    note_unused(config, "replay")
    check_folder(out, "replay", RESULTS, keep)
    detector = TrialDetector(config)
    with detector, ExitStack() as stack:
        live = stack.enter_context(closing(open_graph(detector)))
        graph, corrected = PoseGraph(detector.store), CorrectedTrajectory()
        claim_folder(out, "replay", RESULTS, keep)
        (out / "params.yaml").write_text(params_text(config), encoding="utf-8")
        warm_up(config)
        thumbnails = stack.enter_context(closing(Thumbnails(out)))
        stop = stack.enter_context(gentle_interrupt())
        earlier = detector.store.map.keyframes.values()
        mapped, located = stored_graph(detector.store.records, earlier), {}
        mapped = solved(mapped) if config.correct_drift else mapped
        begun, inputs = 0, {}  # recordings so far, and by session
        history = History(Scales(detector.weights, detector.patch_weights), earlier)
        started = time.perf_counter()
        detector.on_stage = history.lap
        with (
            (out / "loops.csv").open("w") as loop_file,
            (out / "frames.csv").open("w") as frame_file,
        ):
            loops, frames = LoopTable(loop_file), csv.writer(frame_file, lineterminator="\n")
            frames.writerow(FRAME_COLUMNS)

            def rate_limited(frame: DecodedFrame) -> None:
                row = None, None, frame.position, stamp_text(frame.stamp_ns), 0, "rate"
                frames.writerow(row + (None,) * (len(FRAME_COLUMNS) - len(row)))

            for frame, outcome in play(detector, recordings, rate_limited):
                begun += frame.position == 0
                index, inputs[outcome.frame.session] = history.frames, begun
                pictured = history.add(outcome, detector.keyframe_count, detector.rescue)
                if pictured and not (
                    isinstance(frame.image, BovwError) or image_fault(frame.image)
                ):
                    thumbnails.add(index, frame.image)
                frames.writerow(_frame_row(outcome, history))
                if outcome.loop:
                    loops.add(outcome.loop, index, _own(history.records[-1].match))
                history.lap("writing")
                graph.add(index, outcome, frame.sensors)
                corrected.add(fix := live.add(outcome, frame.sensors))
                if fix:
                    located[index] = fix.map_T_body[:3, 3]
                history.lap("graph")
                if stop.is_set():
                    break
        summary = summary_of(recordings, history, detector)
        summary |= {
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
        explain = {
            session: _explain_command(recordings[:count], config, out, history, input_options)
            for session, count in inputs.items()
        }
        ways = Ways(graph.positions(), located, mapped)
        write_report(out / "report.html", summary, history, thumbnails, ways, config, explain)
    if history.frames == summary["refused"].get("image", 0) and not stop.is_set():
        raise BovwError(f"none of the {history.frames} frames could be used")
    return summary


def _own(index: int | None) -> int | None:
    """The tables have no index for a keyframe of an earlier run."""
    return None if index is None or index < 0 else index


def _frame_row(outcome: Outcome, history: History) -> list[Any]:
    record, best = history.records[-1], best_candidate(outcome)
    value = outcome.refusal.value if outcome.refusal else None
    return [
        *(history.frames - 1, record.session, record.position, record.stamp, int(record.stored)),
        *(record.stage, None if value is None else f"{value:.6g}", _own(record.match)),
        *(best and f"{best.confidence:.6f}", record.parameter),
        *((best.match.session, best.match.position) if best else (None, None)),
        record.inliers,
    ]


def _explain_command(
    recordings: Sequence[Recording],
    config: Config,
    out: Path,
    history: History,
    input_options: Sequence[str],
) -> list[str]:
    """What comes before and after a frame's number, to judge it again in the last recording."""
    options = ["--out", "why", "--params", str(out / "params.yaml"), *input_options]
    for recording in recordings[:-1]:
        options += ["--after", str(recording.path)]
    if history.earlier:
        options += ["--map", config.map_file]
        first = ["--before-session", str(min(history.session_starts))]
        options += ["--set", "localise_only=true"] if config.localise_only else first
    return [shlex.join(["bovw", "explain", str(recordings[-1].path)]), shlex.join(options)]


def summary_of(
    recordings: Sequence[Recording], history: History, detector: LoopDetector
) -> dict[str, Any]:
    per_frame, stages = 1000 / max(history.frames, 1), Counter(r.stage for r in history.records)
    loops = [record for record in history.records if record.stage == "loop"]
    searched = [loop for loop in loops if not loop.followed]
    reasons = Counter(loop.pose_reason for loop in searched if loop.pose_reason)
    return {
        "inputs": [{"path": str(r.path), "kind": r.kind, "topic": r.topic} for r in recordings],
        "map_file": detector.config.map_file,
        "frames": history.frames,
        "sessions": list(history.session_starts),
        "keyframes": detector.keyframe_count,
        "forgotten_keyframes": detector.map_status.forgotten,
        "words": detector.map_status.words,
        "loops": len(loops),
        "published_loops": sum(loop.published for loop in loops),
        "followed_loops": len(loops) - len(searched),
        "pose_kinds": dict(Counter(loop.pose_kind for loop in searched)),
        "recognisers": dict(Counter(loop.recogniser for loop in loops)),
        "refused": {stage: stages[stage] for stage in STAGES if stages[stage]},
        "milliseconds_per_frame": {k: round(s * per_frame, 3) for k, s in history.seconds.items()},
        "pose_reasons": dict(reasons.most_common()),
    }
