"""What the benchmarks share. Import it first: it keeps every library on one thread."""

from loop_closure_bovw.process import prepare_process

prepare_process()

import time  # noqa: E402
from collections.abc import Sequence  # noqa: E402
from pathlib import Path  # noqa: E402

import cv2  # noqa: E402

from loop_closure_bovw import Config  # noqa: E402
from loop_closure_bovw.offline.truth import Limits, Truth, read_truth  # noqa: E402
from loop_closure_bovw.recordings.opening import open_recording  # noqa: E402
from loop_closure_bovw.recordings.recording import Loaded  # noqa: E402

SEQUENCES = (
    *("lip6_outdoor", "kitti00_third", "rtabmap_samples", "gardens_day", "gardens_night"),
    *("euroc_v101", "tum_rpy", "tum_cabinet"),
)


def load(folder: Path) -> list[Loaded]:
    """All frames, decoded, so that decoding is not timed."""
    recording = open_recording(folder, Config())
    return list(recording.frames(recording.depth_units_per_metre))


def truth_of(folder: Path) -> Truth:
    return read_truth(folder / "revisits.csv", Limits(), list)


def orb_seconds(frames: Sequence[Loaded]) -> float:
    """The unit of speed: CPU time of OpenCV's ORB with 1000 features on one such frame."""
    orb, sample = cv2.ORB.create(1000), frames[:: len(frames) // 150 + 1]
    start = time.process_time()
    for frame in sample:
        orb.detectAndCompute(frame.image, None)
    return (time.process_time() - start) / len(sample)
