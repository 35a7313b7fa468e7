"""`bovw demo`: a rendered drive, recorded as a bag, replayed and corrected."""

import importlib.util
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..inputs.odometry import read_trajectory
from ..recordings.opening import open_recording
from .evaluation import csv_rows
from .optimize import optimize
from .output import claim_folder
from .pose_graph import write_trajectory
from .rendering import drive
from .replay import RESULTS, replay

BAG, TRUTH = "drive", "groundtruth.txt"


def demo(out: Path) -> Iterator[str]:
    """Does the work, and yields the lines to print."""
    config, bag = Config(), out / BAG
    claim_folder(
        out, "replay", RESULTS, keep=(bag, out / TRUTH) if (bag / "drive.db3").is_file() else ()
    )
    if bag.exists():
        if {path.name for path in bag.iterdir()} != {"drive.db3", "metadata.yaml"}:
            raise BovwError(f"{bag} holds other files; choose another --out")
        shutil.rmtree(bag)
    truth = drive.laps(1.4)
    drive.write_bag(bag, drive.block(), truth, drive.drifted(truth))
    write_trajectory(
        out / TRUTH, [drive.START_NS + n * drive.PERIOD_NS for n in range(len(truth))], truth
    )
    yield f"Rendered {len(truth)} frames of a drive around a block into the bag {bag}"
    summary = replay(
        [open_recording(bag, config, odometry="/odom")], config, out, keep=(bag, out / TRUTH)
    )
    yield f"Found {summary['loops']} loops; a node would have published these:"
    for row in csv_rows(out / "loops.csv"):
        if row["published"] == "true":
            yield (
                f"  frame {row['query_frame']:>3} is back at frame {row['match_frame']:>2}: "
                f"confidence {float(row['confidence']):.2f}, {row['inliers']:>3} inliers, "
                f"{row['pose_kind']} pose"
            )
    if importlib.util.find_spec("gtsam") is None:
        yield f"To correct the drift, install GTSAM (docs/install.md) and run: bovw optimize {out}"
    elif not summary["interrupted"]:
        optimize(out)
        before, after = (_error(out / name, truth) for name in ("odometry.txt", "optimized.txt"))
        yield f"Odometry was {before:.2f} m off (RMS); with the loops it is {after:.2f} m off"
        yield f"Before and after: {out / 'optimized.png'}"
    yield f"Report: {(out / 'report.html').resolve()}"


def _error(path: Path, truth: list[np.ndarray]) -> float:
    misses = np.array(read_trajectory(path).numbers)[:, :3] - np.array(truth)[:, :3, 3]
    return float(np.sqrt((misses**2).sum(axis=1).mean()))
