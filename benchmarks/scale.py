"""Time, memory and recall as the map fills with keyframes of other places."""

import itertools
import multiprocessing
import tempfile
from pathlib import Path

import click
import common
import numpy as np

from loop_closure_bovw import Config, LoopDetector
from loop_closure_bovw.maps.map import keyframe_bytes
from loop_closure_bovw.warmup import warm_up

PROBES = ("lip6_outdoor", "gardens_day")


def measure(data: Path, size: int, map_file: str) -> tuple[float, float]:
    """Milliseconds a frame, and megabytes, with this many keyframes."""
    warm_up(Config())
    images = common.collages(data)
    next(images)
    before = common.resident_bytes()
    limit = (size + 2000) * keyframe_bytes(Config()) / 1e6
    detector = LoopDetector(Config(memory_limit_megabytes=limit, map_file=map_file))
    common.fill(detector, itertools.islice(images, size))
    held = common.resident_bytes() - before
    print(f"{size} keyframes: {held / max(size, 1) / 1e3:.1f} kB each")
    runs = [common.play(detector, common.load(data / name)) for name in PROBES]
    for name, run in zip(PROBES, runs, strict=True):
        result = run.score(common.truth_of(data / name))
        stages = ", ".join(f"{k} {1e3 * s / len(run.seconds):.2f}" for k, s in run.stages.items())
        print(
            f"    {name}: recall {result.recall:.1%}, {len(result.false)} false (strongest "
            f"{result.strongest_false:.2f}), {1e3 * run.seconds.mean():.2f} ms a frame ({stages}), "
            f"p99 {1e3 * np.percentile(run.seconds, 99):.2f} ms",
            flush=True,
        )
    return 1e3 * np.concatenate([run.seconds for run in runs]).mean(), held / 1e6


def plot(path: Path, sizes: list[int], times: list[float], megabytes: list[float]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="tight")
    left, right = figure.subplots(1, 2)
    left.semilogx(sizes, times, "o-")
    left.set(xlabel="keyframes", ylabel="CPU ms a frame", ylim=(0, 1.2 * max(times)))
    right.loglog(sizes, megabytes, "o-")
    right.set(xlabel="keyframes", ylabel="memory (MB)")
    figure.savefig(path)


@click.command()
@click.argument("data", type=Path)
@click.argument("sizes", nargs=-1, type=int)
@click.option("--plot", "picture", type=Path, help="Where to draw the result.")
@click.option("--with-file", is_flag=True, help="Give each map a temporary file.")
def main(data: Path, sizes: tuple[int, ...], picture: Path | None, with_file: bool) -> None:
    sizes = sizes or (1_000, 10_000, 100_000)
    pool = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with pool, tempfile.TemporaryDirectory() as folder:
        jobs = [(data, size, f"{folder}/{size}.map" * with_file) for size in sizes]
        times, megabytes = zip(*(pool.apply(measure, job) for job in jobs), strict=True)
    for size, cost in zip(sizes, times, strict=True):
        print(f"{size} keyframes: {cost:.2f} ms a frame, {cost / times[0]:.2f} times the first")
    if picture:
        plot(picture, list(sizes), list(times), list(megabytes))


if __name__ == "__main__":
    main()
