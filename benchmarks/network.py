"""What the network costs: CPU time, size of a keyframe, and growth with the map."""

import itertools
import multiprocessing
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import common
import numpy as np

from loop_closure_bovw import Config, LoopDetector
from loop_closure_bovw.maps.map import keyframe_bytes
from loop_closure_bovw.warmup import warm_up

TIMED = ("kitti00_third", "gardens_night")
PROBES = ("lip6_outdoor", "gardens_night")  # which the collages do not show


def costs(data: Path, config: Config, trials: int) -> None:
    print("| Sequence | Corners alone, ORB | With the network, ORB | ms | Slowest 1%, ms |")
    print("|---" * 5 + "|")
    for name in TIMED:
        frames, rows = common.load(data / name), []
        for _ in range(trials):
            orb = common.orb_seconds(frames)
            alone, both = (
                common.play(LoopDetector(c), frames, False).seconds for c in (Config(), config)
            )
            slowest = 1e3 * np.percentile(both, 99)
            rows.append((alone.mean() / orb, both.mean() / orb, 1e3 * both.mean(), slowest))
        print(f"| {name} |", *(f"{cell:.2f} |" for cell in np.median(rows, axis=0)), flush=True)


def build(data: Path, config: Config, size: int) -> None:
    with LoopDetector(config) as detector:
        common.fill(detector, itertools.islice(common.collages(data), size))


def memory(config: Config) -> int:
    """Bytes that a map takes. It holds its patches with the network off, too."""
    warm_up(Config())
    before = common.resident_bytes()
    with LoopDetector(replace(config, deep_model="")):
        return common.resident_bytes() - before


def probe(data: Path, config: Config) -> float:
    """Seconds a frame, in the map that `build` has made."""
    warm_up(config)
    start, seconds = time.process_time(), []
    with LoopDetector(config) as detector:
        print(f"{detector.keyframe_count} keyframes open in {time.process_time() - start:.1f} s")
        for name in PROBES:
            run = common.play(detector, common.load(data / name), False)
            result = run.score(common.truth_of(data / name))
            print(f"    {name}: recall {result.recall:.1%}, {len(result.false)} false", flush=True)
            seconds += run.seconds.tolist()
    return float(np.mean(seconds))


def scale(data: Path, config: Config, sizes: tuple[int, ...]) -> None:
    """Each step has a process of its own, so that it inherits no memory."""
    pool = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with pool, tempfile.TemporaryDirectory() as folder:
        figures = {}
        for size, model in itertools.product(sizes, ("", config.deep_model)):
            path, limit = Path(folder, "map"), (size + 2000) * keyframe_bytes(config) / 1e6
            own = Config(deep_model=model, map_file=str(path), memory_limit_megabytes=limit)
            pool.apply(build, (data, own, size))
            held = path.stat().st_size, pool.apply(memory, (own,))
            figures[size, model] = *held, pool.apply(probe, (data, own)) if model else 0
            path.unlink()
    # From the difference of two sizes, in which fixed costs cancel.
    few, many = sizes[0], sizes[-1]
    alone, both = (
        np.subtract(figures[many, model], figures[few, model])[:2] / (many - few) / 1e3
        for model in ("", config.deep_model)
    )
    print(
        "A keyframe grows by {:.1f} kB in the file and {:.1f} kB in memory.".format(*both - alone)
    )
    for size in sizes:
        cost, first = (figures[n, config.deep_model][2] for n in (size, few))
        print(f"{size} keyframes: {1e3 * cost:.2f} ms a frame, {cost / first:.2f} times the first")


@click.command()
@click.argument("data", type=Path)
@click.argument("sizes", nargs=-1, type=int)
@click.option("--model", default="facebook/dinov2-small")
@click.option("--trials", default=3, help="Of each timing. The median counts.")
def main(data: Path, sizes: tuple[int, ...], model: str, trials: int) -> None:
    """With two or more SIZES, such as 1000 10000, it measures maps of so many keyframes."""
    config = Config(deep_model=model)
    warm_up(config)
    if len(sizes) > 1:
        scale(data, config, sizes)
    else:
        costs(data, config, trials)


if __name__ == "__main__":
    main()
