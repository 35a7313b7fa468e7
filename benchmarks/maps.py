"""What the map file and the memory limit cost."""

import itertools
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import common

from loop_closure_bovw import Config, LoopDetector
from loop_closure_bovw.maps.map import keyframe_bytes
from loop_closure_bovw.offline.evaluation import score
from loop_closure_bovw.offline.merge import merge
from loop_closure_bovw.warmup import warm_up


def across_sessions(folder: Path, scratch: Path) -> None:
    frames, truth = common.load(folder), common.truth_of(folder)
    for part in (frames[:200], frames[200:]):
        with LoopDetector(Config(map_file=str(scratch / "sessions.map"))) as detector:
            loops = [
                outcome.loop for outcome in common.play(detector, part).outcomes if outcome.loop
            ]
    split = score(truth, [(loop.query.position, loop.match.position, 1.0) for loop in loops])
    whole = common.play(LoopDetector(), frames).score(truth)
    print(f"{folder.name}: recall {whole.recall:.1%} in one run, {split.recall:.1%} in two")


def half_the_memory(folder: Path) -> None:
    frames, detector = common.load(folder), LoopDetector()
    common.play(detector, frames)
    each = keyframe_bytes(Config())
    limited = LoopDetector(Config(memory_limit_megabytes=detector.keyframe_count / 2 * each / 1e6))
    result = common.play(limited, frames).score(common.truth_of(folder))
    print(
        f"{folder.name} with {limited.keyframe_count} of {detector.keyframe_count} keyframes: "
        f"recall {result.recall:.1%}, {len(result.false)} false"
    )


def writing(folder: Path, scratch: Path) -> None:
    frames, best = common.load(folder), {}
    for attempt, name in itertools.product(range(3), ("", "written")):
        config = Config(map_file=name and str(scratch / f"{name}{attempt}.map"))
        with LoopDetector(config) as detector:
            best[name] = min(best.get(name, 1), common.play(detector, frames).seconds.mean())
    print(f"{folder.name}: writing the map adds {best['written'] / best[''] - 1:.1%} to a frame")


def opening(data: Path, scratch: Path, size: int) -> None:
    path = scratch / f"{size}.map"
    with LoopDetector(config := Config(map_file=str(path))) as detector:
        common.fill(detector, itertools.islice(common.collages(data), size))
    start = time.perf_counter()
    LoopDetector(replace(config, localise_only=True))
    opened = time.perf_counter()
    merge([path, scratch / "sessions.map"], scratch / f"merged{size}.map")
    print(
        f"{size} keyframes, {path.stat().st_size / 1e6:.0f} MB: opened in {opened - start:.2f} s, "
        f"merged in {time.perf_counter() - opened:.0f} s"
    )


@click.command()
@click.argument("data", type=Path)
def main(data: Path) -> None:
    warm_up(Config())
    with tempfile.TemporaryDirectory() as scratch:
        across_sessions(data / "gardens_day", Path(scratch))
        half_the_memory(data / "lip6_outdoor")
        writing(data / "kitti00_third", Path(scratch))
        for size in (1_000, 10_000):
            opening(data, Path(scratch), size)


if __name__ == "__main__":
    main()
