"""Damaged input of every kind, with kernels that check their bounds, under caps."""

# ruff: noqa: E402
import logging
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "test"))
os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(Path(sys.prefix, "checked"))}

import click
import common  # noqa: F401
import fuzzing

from loop_closure_bovw import Config
from loop_closure_bovw.warmup import warm_up

CASE_SECONDS, ADDRESS_SPACE = 20, 6 * 10**9


def work(target, seed, accepted, until: float) -> None:
    """A process of its own, which a crash or the alarm may end."""
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # codecs complain there
    faults: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        while time.monotonic() < until:
            signal.alarm(CASE_SECONDS)
            try:
                accepted.value += fuzzing.try_case(target, seed.value, Path(scratch))
            except Exception as error:
                ours = [f for f in traceback.extract_tb(error.__traceback__) if "_bovw" in f[0]]
                where = f"{Path(ours[-1][0]).name}:{ours[-1][1]}" if ours else "the target"
                faults[where] += 1
                if faults[where] == 1:
                    print(f"  FAULT with seed {seed.value} in {where}: {error!r:.150}", flush=True)
            seed.value += 1


@click.command()
@click.argument("names", nargs=-1)
@click.option("--seconds", default=60, help="For each kind of input.")
@click.option("--first-seed", default=0)
def main(names: tuple[str, ...], seconds: int, first_seed: int) -> None:
    logging.disable()
    warm_up(Config(use_colour=True))
    forks = multiprocessing.get_context("fork")
    for target in (t for t in fuzzing.TARGETS if t.__name__ in names or not names):
        seed, accepted = forks.RawValue("q", first_seed), forks.RawValue("q", 0)
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            process = forks.Process(target=work, args=(target, seed, accepted, until))
            process.start()
            process.join()
            if process.exitcode:
                print(f"  FAULT with seed {seed.value}: exit code {process.exitcode}", flush=True)
                seed.value += 1
        cases = seed.value - first_seed
        print(f"{target.__name__}: {cases} cases, {accepted.value} accepted", flush=True)


if __name__ == "__main__":
    main()
