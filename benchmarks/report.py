"""The size of a long run's report, and how long a browser takes to open it.

The run is the worst case for both. Every frame is a loop with a metric pose, odometry, a corrected
pose and a true one. Its numbers are those of a rendered drive, scattered so that they pack badly.
"""

import sys
import tempfile
import time
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path

import click
import common  # noqa: F401
import numpy as np

from loop_closure_bovw import Config, LoopDetector, Outcome
from loop_closure_bovw.geometry.pose import moved_by
from loop_closure_bovw.offline.evaluation import score
from loop_closure_bovw.offline.history import History
from loop_closure_bovw.offline.replay import summary_of
from loop_closure_bovw.offline.report import add_truth, write_report
from loop_closure_bovw.offline.report.page import read_slot
from loop_closure_bovw.offline.report.ways import Ways
from loop_closure_bovw.offline.thumbnails import Thumbnails
from loop_closure_bovw.offline.truth import Truth
from loop_closure_bovw.offline.weighing import Scales

sys.path.append(str(Path(__file__).parent.parent / "test"))
import browsers
import drives

rng = np.random.default_rng(0)


def scattered(outcome: Outcome, index: int) -> Outcome:
    """As the frame with this index, with a loop to a frame about half way there."""
    loop = outcome.loop
    best = next(c for c in outcome.candidates if c.evidence is loop.evidence)
    values = {f.name: getattr(best.evidence, f.name) for f in fields(best.evidence)}
    kinds = {n: type(v) for n, v in values.items() if type(v) in (int, float)}
    evidence = replace(
        best.evidence, **{n: kind(values[n] * rng.uniform(0.5, 1)) for n, kind in kinds.items()}
    )
    query, match = (
        replace(
            outcome.frame, id=n, position=n, stamp_ns=17 * 10**17 + int((n + rng.random()) * 1e8)
        )
        for n in (index, index // 2 // 10 * 10)
    )
    along = {name: value + rng.random() for name, value in best.along.items()}
    shared = {"match": match, "evidence": evidence, "confidence": rng.uniform(0.5, 1)}
    pose = replace(loop.pose, match_T_query=moved_by(np.eye(4), rng.normal(0, 0.5, 6)))
    return replace(
        outcome,
        frame=query,
        loop=replace(loop, query=query, pose=pose, **shared),
        candidates=(replace(best, along=along, **shared),),
        similar=(rng.integers(0, index + 1, 32), rng.random(32)),
        stored=index % 10 == 0,
    )


def long_report(path: Path, frames: int) -> None:
    steps = range(drives.LAP + 10)
    outcomes = drives.driven(steps, drives.TRUTH[steps], correct_drift=False).outcomes[-10:]
    images, detector = [drives.view(n)[0] for n in steps], LoopDetector()
    history = History(Scales(detector.weights, detector.patch_weights))
    way = rng.normal(0, 0.1, (frames, 3)).cumsum(axis=0) * (1, 1, 0.01)
    odometry, corrected, true = (
        dict(enumerate(way + rng.normal(0, 0.02, way.shape))) for _ in "123"
    )
    with closing(Thumbnails(path.parent)) as thumbnails:
        for index in range(frames):
            if history.add(scattered(outcomes[index % 10], index), index // 10):
                image = images[index % len(images)]
                thumbnails.add(index, image ^ rng.integers(0, 32, image.shape, np.uint8))
        summary, ways = summary_of([], history, detector), Ways(odometry, corrected)
        write_report(path, summary, history, thumbnails, ways, Config(), {0: ["bovw explain", ""]})
    truth = Truth(1, frozenset(range(frames)), lambda query, _: query % 100 > 0, true)
    loops = [(n, record.match, record.confidence) for n, record in enumerate(history.records)]
    add_truth(path, truth, score(truth, loops))


@click.command()
@click.option("--frames", default=50_000)
@click.option("--out", type=Path, help="Keep the report in this file.")
def main(frames: int, out: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        long_report(path := (out or Path(scratch) / "report.html").resolve(), frames)
        pictures = len(read_slot(path, "pictures")["jpegs"])
        print(f"{frames} frames, {pictures} with a picture: {path.stat().st_size / 1e6:.1f} MB")
        for name in filter(browsers.PROGRAMS.get, browsers.PROGRAMS):
            (profile := Path(scratch) / name).mkdir()
            with getattr(browsers, name)(profile) as browser:
                seconds = [browser.open(path).run("performance.now()") / 1000 for _ in range(3)]
                start = time.perf_counter()
                browser.press(*["ArrowRight"] * 10)
                step = (time.perf_counter() - start) * 100
            opened = ", ".join(f"{value:.2f}" for value in seconds)
            print(f"{name}: drawn after {opened} s; a step to the next frame takes {step:.0f} ms")


if __name__ == "__main__":
    main()
