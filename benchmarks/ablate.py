"""What each constant of the decision is good for: it is switched off, on routes of real images."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import click
import common
import numba
import places
from fit import run

from loop_closure_bovw import Config
from loop_closure_bovw.geometry import coverage, evidence
from loop_closure_bovw.recognition import candidates, decision, recent, revisit, verification
from loop_closure_bovw.recognition.confidence import load_weights

NEVER = 10**6
# The value at which a constant has no say.
OFF = {
    candidates: {"RIVAL_VISIT": 1},
    verification: {"SETTLED": NEVER, "LOOK_ALIKES": 0},
    evidence: {"CHANCE": 0, "SAME_SPOT": 0, "UPRIGHT": NEVER, "RARITY_SLACK": 0},
    coverage: {
        "IDENTICAL": 1,
        "EVERYWHERE": 0,
        "RADIUS_GROWTH": 0,
        "MAX_RADIUS": NEVER,
        "BORDER": 0,
        "FULL_REGION": 1,
    },
    decision: {"OLDER_VISIT": NEVER},
    revisit: {
        "HOPS": 1,
        "PATIENCE": NEVER,
        "ADAPTATION": 0,
        "ENOUGH": NEVER,
        "MAX_ASIDE": NEVER,
        "MAX_AHEAD": NEVER,
    },
    recent: {
        **dict.fromkeys(("MIN_TRACKED", "USUAL_SHARE", "POOR_STEP", "STEP_BACK", "MIN_ADVANCE"), 0),
        **dict.fromkeys(("MAX_ZOOM", "WHOLE_TURN", "FISHEYE_TURN", "BEND"), NEVER),
        **{"BETTER": 1, "KEPT_AT_CUT": 1, "LONG_AGO": 0, "NEARER": 1},
    },
}
MADE = ("with gaps", "in pieces", "again", "twice", "text")


def switched(module: object, name: str, value: float) -> ExitStack:
    """Kernels hold their constants, so the module's are compiled again, past the cache."""
    stack = ExitStack()
    stack.enter_context(mock.patch.object(module, name, value))
    for key, kernel in list(vars(module).items()):
        if hasattr(kernel, "py_func") and name in kernel.py_func.__code__.co_names:
            stack.enter_context(mock.patch.object(module, key, numba.njit(kernel.py_func)))
    return stack


def totals(trials: list[places.Trial]) -> list[int]:
    """Missed revisits, false loops, and loops to places just passed."""
    scores = [run(trial, load_weights()) for trial in trials]
    counts = ((len(s.missed), len(s.false), s.left_out) for s in scores)
    return [sum(column) for column in zip(*counts, strict=True)]


def chosen(trials: Iterable[places.Trial], rendered: bool) -> list[places.Trial]:
    if rendered:
        return [t for t in trials if t.place not in common.SEQUENCES.values()]
    kinds = (*common.SEQUENCES, *MADE)
    return [t for t in trials if t.place in common.SEQUENCES.values() and t.kind in kinds]


def report(trials: list[places.Trial], names: tuple[str, ...]) -> None:
    print("| Switched off | Missed | False | Just passed |\n|---|---|---|---|")
    print("| Nothing | {} | {} | {} |".format(*(base := totals(trials))))
    for module, constants in OFF.items():
        for name, value in constants.items():
            if name in names or not names:
                with switched(module, name, value):
                    changes = [a - b for a, b in zip(totals(trials), base, strict=True)]
                print("| `{}` | {:+} | {:+} | {:+} |".format(name, *changes), flush=True)


@click.command()
@click.argument("data", type=Path)
@click.argument("names", nargs=-1)
@click.option("--rendered", is_flag=True, help="On the rendered routes instead.")
def main(data: Path, names: tuple[str, ...], rendered: bool) -> None:
    report(chosen(places.trials(data, Config()), rendered), names)


if __name__ == "__main__":
    main()
