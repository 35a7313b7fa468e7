"""kill -9 at random moments while a map grows. Fails if a keyframe older than 2 s is lost."""

import multiprocessing
import sys
import tempfile
import time
from contextlib import nullcontext
from multiprocessing.connection import Connection
from pathlib import Path

import click
import common  # noqa: F401
import numpy as np

from loop_closure_bovw import Config, LoopDetector
from loop_closure_bovw.maps.reader import read_map
from loop_closure_bovw.offline.rendering.textures import facade
from loop_closure_bovw.warmup import warm_up

PROMISE_SECONDS = 2.0
KILLS_PER_MAP = 5


def grow(path: Path, seed: int, news: Connection) -> None:
    detector = LoopDetector(Config(map_file=str(path)))
    for number in range(10**6):
        outcome = detector.process(facade(seed * 10**6 + number), number * 10**9)
        if outcome.stored:
            news.send((outcome.frame.id, time.monotonic()))


def killed(path: Path, seed: int, reader: bool) -> dict[int, float]:
    """The id of each keyframe that a writer stored, with its age at the writer's death."""
    processes = multiprocessing.get_context("fork")
    reading, writing = processes.Pipe(duplex=False)
    writer = processes.Process(target=grow, args=(path, seed, writing))
    writer.start()
    writing.close()
    stored = [reading.recv()]
    with read_map(path) if reader else nullcontext():
        least = PROMISE_SECONDS if reader else 0
        time.sleep(np.random.default_rng(seed).uniform(least, 1.5 * PROMISE_SECONDS))
        death = time.monotonic()
        writer.kill()
        writer.join()
    try:
        while True:
            stored.append(reading.recv())
    except EOFError:
        return {number: death - moment for number, moment in stored}


@click.command()
@click.option("--kills", default=200)
@click.option("--folder", type=Path, help="On the disk to try. By default a temporary one.")
@click.option("--reader", is_flag=True, help="With a reader open until the kill.")
def main(kills: int, folder: Path | None, reader: bool) -> None:
    warm_up(Config())
    oldest, safe = 0.0, set()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "killed.map")
        for kill in range(kills):
            if kill % KILLS_PER_MAP == 0:
                path.unlink(missing_ok=True)
                safe = set()
            ages = killed(path, kill, reader)
            held = LoopDetector(Config(map_file=str(path), localise_only=True)).store.map.keyframes
            if not safe <= held.keys():
                sys.exit("Keyframes of an earlier session were lost.")
            safe = set(held)
            oldest = max([oldest, *(age for number, age in ages.items() if number not in held)])
    print(f"{kills} kills: the oldest keyframe lost was {oldest:.2f} s old")
    sys.exit(oldest > PROMISE_SECONDS)


if __name__ == "__main__":
    main()
