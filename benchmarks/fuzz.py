"""Damaged input of every kind, guided by coverage, with kernels that check their bounds.

It needs tools/requirements-fuzz.txt. Each fault's case is kept in a file, which --case runs again.
"""

# ruff: noqa: E402
import ctypes
import gc
import logging
import math
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from types import FunctionType

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "test"))
os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(Path(sys.prefix, "checked"))}

import common  # noqa: F401

# isort: split
import atheris
import click
import damage
import fuzzing
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import builtin_registry

import loop_closure_bovw
from loop_closure_bovw import Config
from loop_closure_bovw.warmup import warm_up

CASE_SECONDS, ADDRESS_SPACE = 20, 6 * 10**9
FIRST_CASES = 32  # random ones, from which libFuzzer starts
PACKAGE = Path(loop_closure_bovw.__file__).parent
TARGETS = {target.__name__: target for target in fuzzing.TARGETS}
FORKS = multiprocessing.get_context("fork")


class Progress(ctypes.Structure):
    """In shared memory, so that it outlives a process that crashes."""

    _fields_ = (
        ("cases", ctypes.c_int64),
        ("accepted", ctypes.c_int64),
        ("case", ctypes.c_ubyte * damage.CASE_BYTES),  # the latest
    )


def instrument() -> None:
    """Make the package report its branches, except in what numba must be able to compile."""
    objects = gc.get_objects()
    compiled = {id(o.py_func) for o in objects if issubclass(type(o), Dispatcher)}
    compiled |= {id(function) for function, _ in builtin_registry.globals}
    for function in (o for o in objects if type(o) is FunctionType and id(o) not in compiled):
        folders = Path(function.__code__.co_filename).parents
        if PACKAGE in folders and PACKAGE / "kernels" not in folders:
            atheris.instrument_func(function)


class Search:
    """For the faults of one target. It goes on after each, and reports each place once."""

    def __init__(self, name: str, scratch: Path, out: Path) -> None:
        self.name, self._scratch, self._out = name, scratch, out
        self.progress = FORKS.RawValue(Progress)
        self.corpus, self.faults = scratch / "corpus", scratch / "faults"
        self.corpus.mkdir()
        self.faults.mkdir()

    def run(self, seconds: int, seed: int) -> None:
        for number in range(FIRST_CASES):
            (self.corpus / f"first{number}").write_bytes(damage.random_case([seed, number]))
        until = time.monotonic() + seconds
        while (left := math.ceil(until - time.monotonic())) > 0:
            process = FORKS.Process(target=self._work, args=(left, seed + self.progress.cases))
            process.start()
            process.join()
            if not process.exitcode:
                return
            late = process.exitcode == -signal.SIGALRM
            what = f"no end within {CASE_SECONDS} s" if late else "the process ended"
            self._report(f"exit{process.exitcode}", what)
            for path in self.corpus.iterdir():  # or the next process would end on it too
                if path.read_bytes() == bytes(self.progress.case):
                    path.unlink()

    def _work(self, seconds: int, seed: int) -> None:
        """A process of its own, which a crash, the alarm or libFuzzer ends."""
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # codecs and libFuzzer talk there
        self._folder = Path(tempfile.mkdtemp(dir=self._scratch))
        flags = {"max_total_time": seconds, "seed": seed + 1, "max_len": damage.CASE_BYTES}
        flags |= {"len_control": 0, "reduce_inputs": 0, "artifact_prefix": f"{self._folder}/"}
        flags |= {"timeout": 0, "rss_limit_mb": 0}  # the caps are ours
        arguments = [f"-{name}={value}" for name, value in flags.items()]
        atheris.Setup([sys.argv[0], str(self.corpus), *arguments], self._try)
        atheris.Fuzz()

    def _try(self, case: bytes) -> None:
        self.progress.case[:] = case.ljust(damage.CASE_BYTES, b"\0")
        self.progress.cases += 1
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # ends a kernel too, as no handler would
        signal.alarm(CASE_SECONDS)
        try:
            self.progress.accepted += fuzzing.try_case(TARGETS[self.name], case, self._folder)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if PACKAGE in Path(frame.filename).parents]
            last = (ours or frames)[-1]
            self._report(f"{Path(last.filename).name}-{last.lineno}", f"{error!r:.150}")

    def _report(self, place: str, what: str) -> None:
        if not (self.faults / place).exists():
            (self.faults / place).touch()
            self._out.mkdir(parents=True, exist_ok=True)
            (path := self._out / f"{self.name}-{place}").write_bytes(bytes(self.progress.case))
            print(f"  FAULT {path}: {what}", flush=True)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(TARGETS)))
@click.option("--seconds", default=60, type=click.IntRange(1), help="For each kind of input.")
@click.option("--seed", default=0, type=click.IntRange(0))
@click.option("--out", default=ROOT / "build/fuzz", type=Path, help="For the faults' cases.")
@click.option("--case", type=click.File("rb"), help="Run this case alone, with a traceback.")
def main(names: tuple[str, ...], seconds: int, seed: int, out: Path, case) -> None:
    logging.disable()
    if case:
        name = Path(case.name).name.partition("-")[0]
        with tempfile.TemporaryDirectory() as scratch:
            accepted = fuzzing.try_case(TARGETS[name], case.read(), Path(scratch))
        print("accepted" if accepted else "refused")
        return
    warm_up(Config(use_colour=True))
    instrument()
    total = 0
    for name in names or TARGETS:
        with tempfile.TemporaryDirectory() as scratch:
            search = Search(name, Path(scratch), out)
            search.run(seconds, seed)
            kept = sum(not path.name.startswith("first") for path in search.corpus.iterdir())
            faults = len(list(search.faults.iterdir()))
        counts = f"{search.progress.cases} cases, {search.progress.accepted} accepted"
        print(f"{name}: {counts}, {kept} kept for new coverage, {faults} faults", flush=True)
        total += faults
    sys.exit(bool(total))


if __name__ == "__main__":
    main()
