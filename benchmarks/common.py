"""What the benchmarks share. Import it first: it keeps every library on one thread."""

# ruff: noqa: E402
from loop_closure_bovw.process import prepare_process

prepare_process()

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from loop_closure_bovw import Config, LoopDetector, Outcome
from loop_closure_bovw.features.pyramid import pyramid, working_image
from loop_closure_bovw.maps.keyframe import IDS_PER_SESSION, Frame, Keyframe
from loop_closure_bovw.network.patches import Background
from loop_closure_bovw.offline.evaluation import Score, score
from loop_closure_bovw.offline.truth import Limits, Truth, read_truth
from loop_closure_bovw.recordings.opening import open_recording
from loop_closure_bovw.recordings.recording import DecodedFrame

# With the place that each shows.
SEQUENCES = {
    **{name: name for name in ("lip6_outdoor", "kitti00_third", "rtabmap_samples")},
    **dict.fromkeys(("gardens_day", "gardens_night", "gardens_left_night"), "gardens"),
    **{name: name for name in ("alberta_dusk", "corridor_one_way", "euroc_v101")},
    **dict.fromkeys(("tum_rpy", "tum_cabinet"), "tum"),
}


def load(folder: Path) -> list[DecodedFrame]:
    """All frames, decoded, so that decoding is not timed."""
    recording = open_recording(folder, Config())
    return list(recording.frames(recording.depth_units_per_metre))


def truth_of(folder: Path) -> Truth:
    return read_truth(folder / "revisits.csv", Limits(), list)


def orb_seconds(frames: Sequence[DecodedFrame]) -> float:
    """The unit of speed: CPU time of OpenCV's ORB with 1000 features on one such frame."""
    orb, sample = cv2.ORB.create(1000), frames[:: len(frames) // 150 + 1]
    start = time.process_time()
    for frame in sample:
        orb.detectAndCompute(frame.image, None)
    return (time.process_time() - start) / len(sample)


@dataclass
class Run:
    """What a detector made of some frames, and the CPU seconds that each frame took."""

    outcomes: list[Outcome]
    seconds: np.ndarray
    stages: Counter[str]

    def score(self, truth: Truth) -> Score:
        """A loop into another session counts as false."""
        loops, refused = [], []
        for outcome in self.outcomes:
            best = outcome.loop or next((c for c in outcome.candidates if not c.refusal), None)
            if best:
                match = best.match.position if best.match.session == outcome.frame.session else -999
                claim = outcome.frame.position, match, best.confidence
                (loops if outcome.loop else refused).append(claim)
        return score(truth, loops, refused)


def play(detector: LoopDetector, frames: Iterable[DecodedFrame], sensors: bool = True) -> Run:
    """As a new session. Time is counted over all threads."""
    outcomes, seconds, stages, marks = [], [], Counter(), [0.0]

    def lap(stage: str) -> None:
        marks.append(time.process_time())
        stages[stage] += marks[-1] - marks[-2]

    detector.on_stage = lap
    detector.new_session()
    for frame in frames:
        marks[:] = [time.process_time()]
        known = frame.sensors if sensors else None
        outcome = detector.process(frame.image, frame.stamp_ns, known, position=frame.position)
        seconds.append(time.process_time() - marks[0])
        outcomes.append(replace(outcome, similar=()))
    return Run(outcomes, np.array(seconds), stages)


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(process: int | str = "self") -> int:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def collages(data: Path, seed: int = 0) -> Iterator[np.ndarray]:
    """Endless distinct 432x324 images, each of nine turned, scaled and mirrored bits of photos.

    None of them shows Lip6 or Gardens Point.
    """
    patterns = "panoramas/*/*", "oxford_affine/*/img*", "[krt]*/rgb/*", "euroc*/mav0/cam0/data/*"
    paths = sorted(path for pattern in patterns for path in data.glob(pattern))
    photos = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
    photos = [photo for photo in photos if photo is not None]
    rng = np.random.default_rng(seed)

    def tile() -> np.ndarray:
        photo = photos[rng.integers(len(photos))]
        shape = (np.eye(2) + rng.normal(0, 0.2, (2, 2))) * rng.uniform(0.8, 2)
        shape[0] *= rng.choice((-1, 1))
        centre = rng.uniform(0.2, 0.8, 2) * photo.shape[::-1]
        warp, flags = np.c_[shape, centre - shape @ (72, 54)], cv2.WARP_INVERSE_MAP | 1
        return cv2.warpAffine(photo, warp, (144, 108), None, flags, cv2.BORDER_REFLECT)

    while True:
        yield np.block([[tile() for _ in range(3)] for _ in range(3)])


def fill(detector: LoopDetector, images: Iterable[np.ndarray]) -> None:
    """Store the images as a session's chain of keyframes, without looking for loops."""
    store, links, background = detector.store, {}, Background()
    first = store.begin_session() * IDS_PER_SESSION
    for n, image in enumerate(images):
        working, patches = working_image(image), None
        features = detector.extractor.extract(pyramid(working), image.shape[::-1], None)
        if detector.network:
            tokens = detector.network.tokens(working)
            patches, background = background.patches(tokens), background.including(tokens)
        frame = Frame(first + n, n, n * 10**9)
        store.add(Keyframe(frame, features, patches=patches), links, None)
        links = {first + n: 0.2}
