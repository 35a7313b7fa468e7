"""`bovw demo`: one rendered drive is corrected as it goes, and another finds itself in its map."""

import importlib.util
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..geometry.pose import inverse
from ..inputs.odometry import read_trajectory
from ..maps.files import COMPANIONS, PARTIAL
from ..recordings.opening import open_recording
from .evaluation import csv_rows
from .optimize import optimize
from .output import check_folder, claim_folder
from .pose_graph import write_trajectory
from .rendering import drive
from .replay import RESULTS, replay
from .report import add_optimized

BAG, TRUTH, MAP, PICTURE = "drive", "groundtruth.txt", "demo.map", "corrected.png"
SECOND = "second"  # a folder like the first, for the second drive
SECOND_FRAMES, NEXT_DAY_NS = slice(155, 205), 86_400 * 10**9
_OWN = (BAG, TRUTH, PICTURE, SECOND, *(MAP + ending for ending in ("", *COMPANIONS, PARTIAL)))


def demo(out: Path) -> Iterator[str]:
    """Does the work, and yields the lines to print."""
    _clear(out)
    has_gtsam = importlib.util.find_spec("gtsam") is not None
    config, truth = Config(map_file=str(out / MAP), correct_drift=has_gtsam), drive.laps(1.4)
    summary = _driven(out, config, truth, drive.drifted(truth), drive.START_NS)
    yield f"Rendered {len(truth)} frames of a drive around a block into the bag {out / BAG}"
    yield f"Found {summary['loops']} loops; a node would have published these:"
    for row in csv_rows(out / "loops.csv"):
        if row["published"] == "true":
            yield (
                f"  frame {row['query_frame']:>3} is back at frame {row['match_frame']:>2}: "
                f"confidence {float(row['confidence']):.2f}, {row['inliers']:>3} inliers, "
                f"{row['pose_kind']} pose"
            )
    if not has_gtsam:
        yield "To see the drift corrected, install GTSAM (docs/install.md) and run this again."
    elif not summary["interrupted"]:
        optimize(out)
        add_optimized(out / "report.html", out / "optimized.txt")
        believed, live, final = (_errors(out, n) for n in ("odometry", "corrected", "optimized"))
        yield f"At the end odometry was {believed[-1]:.2f} m off, the live pose {live[-1]:.2f} m"
        before, after = (np.sqrt(np.mean(errors**2)) for errors in (believed, final))
        yield f"Odometry was {before:.2f} m off (RMS); with the loops it is {after:.2f} m off"
        yield from _second_drive(out, replace(config, localise_only=True))
        _plot(out)
        yield f"Both drives: {out / PICTURE}"
    yield f"Report: {(out / 'report.html').resolve()}"


def _second_drive(out: Path, config: Config) -> Iterator[str]:
    truth = drive.laps(3)[SECOND_FRAMES]
    odometry = [inverse(truth[0]) @ pose for pose in drive.drifted(truth, seed=1)]
    summary = _driven(out / SECOND, config, truth, odometry, drive.START_NS + NEXT_DAY_NS)
    yield f"A second drive starts across the block, with its odometry at zero, in {out / MAP}"
    if found := summary["localised_frames"]:
        yield (
            f"It knows where it is from frame {summary['frames'] - found} on, to a median of "
            f"{np.median(_errors(out / SECOND, 'corrected')):.2f} m"
        )


def _driven(
    out: Path, config: Config, truth: list[np.ndarray], odometry: list[np.ndarray], start_ns: int
) -> dict[str, Any]:
    claim_folder(out, "replay", RESULTS)
    drive.write_bag(out / BAG, drive.block(), truth, odometry, start_ns)
    write_trajectory(
        out / TRUTH, [start_ns + n * drive.PERIOD_NS for n in range(len(truth))], truth
    )
    recording = open_recording(out / BAG, config, odometry="/odom")
    return replay([recording], config, out, keep=(out / BAG, out / TRUTH))


def _clear(out: Path) -> None:
    """Remove what an earlier demo has left, after making sure that there is nothing else."""
    folders = [folder for folder in (out / SECOND, out) if (folder / BAG / "drive.db3").is_file()]
    for folder in folders:
        check_folder(folder, "replay", RESULTS, [folder / name for name in _OWN])
        if {path.name for path in (folder / BAG).iterdir()} - {"drive.db3", "metadata.yaml"}:
            raise BovwError(f"{folder / BAG} holds other files; choose another --out")
    if out in folders:
        for name in _OWN:
            if (path := out / name).is_file():
                path.unlink()
            elif path in (out / BAG, *folders):
                shutil.rmtree(path)


def _places(folder: Path, name: str) -> dict[int, np.ndarray]:
    """By stamp."""
    if not (folder / f"{name}.txt").stat().st_size:
        return {}
    poses = read_trajectory(folder / f"{name}.txt")
    return {stamp: row[:3] for stamp, row in zip(poses.stamps, poses.numbers, strict=True)}


def _errors(folder: Path, name: str) -> np.ndarray:
    truth, places = _places(folder, "groundtruth"), _places(folder, name)
    return np.linalg.norm([place - truth[stamp] for stamp, place in places.items()], axis=1)


def _plot(out: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 5), layout="constrained")
    first, over_time, second = figure.subplots(1, 3)
    styles: dict[str, dict[str, Any]] = {
        "groundtruth": {"label": "truth", "color": "0.8", "linewidth": 6},
        "odometry": {"label": "odometry", "color": "tab:red", "linestyle": ":"},
        "corrected": {"label": "published pose", "color": "tab:blue"},
    }
    for axes, folder, title in (
        (first, out, "A first drive, corrected as it goes"),
        (second, out / SECOND, "A second drive, localised in that map"),
    ):
        for name, style in styles.items():
            x, y, _ = np.reshape([*_places(folder, name).values()], (-1, 3)).T
            axes.plot(x, y, marker="o", markevery=len(x) + 1, **style)
        axes.set(title=title, aspect="equal", xlabel="x (m)", ylabel="y (m)")
    for name in ("odometry", "corrected"):
        over_time.plot(_errors(out, name), **styles[name])
    over_time.set(title="Its distance from the truth", xlabel="frame", ylabel="metres")
    first.legend(loc="center")
    figure.savefig(out / PICTURE)
