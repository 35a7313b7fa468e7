"""Commands that replay recordings and work on the results."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import BovwError
from . import options
from .options import PATH

if TYPE_CHECKING:
    from ..config import Config
    from ..recordings.recording import Recording

ODOMETRY_DRIFT = 0.05  # of the way travelled, where odometry stands in for the truth
_SOURCES = "topic", "odometry", "depth_topic", "right_topic"  # options that choose what is read


def _opened(
    inputs: tuple[Path, ...],
    params: Path | None,
    settings: tuple[str, ...],
    map_file: str | None,
    **sources: str | None,
) -> tuple["Config", list["Recording"]]:
    from ..config.files import load_config
    from ..recordings.opening import open_recording

    config = load_config(params, settings)
    config = config if map_file is None else config.updated({"map_file": map_file})
    sources["odometry"] = sources["odometry"] or ""
    return config, [open_recording(path, config, **sources) for path in inputs]


@click.command()
@options.once(
    "--out", type=PATH, default=Path("bovw_demo"), metavar="DIR", help="Where the results go."
)
def demo(out: Path) -> None:
    """Render two drives: correct the drift of one, and localise the other in its map."""
    from ..offline.demo import demo
    from ..offline.output import exclusively

    with exclusively(out):
        for line in demo(out):
            click.echo(line)


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
@options.out("DIR", "Where the results go.")
@options.parameters
@options.once("--map", "map_file", metavar="FILE", help="The map file to create or carry on with.")
@options.topic
@options.second_topics
@options.odometry
def replay(inputs: tuple[Path, ...], out: Path, **given: Any) -> None:
    """Find the loops in bags, data set folders, images or videos."""
    from ..offline.output import exclusively
    from ..offline.replay import replay

    config, recordings = _opened(inputs, **given)
    words = [w for n in _SOURCES if given[n] for w in (f"--{n.replace('_', '-')}", given[n])]
    with exclusively(out):
        summary = replay(recordings, config, out, input_options=words)
    click.echo(
        "{loops} loops ({published_loops} published) in {frames} frames; "
        "{keyframes} keyframes".format(**summary)
    )
    if followed := summary["followed_loops"]:
        click.echo(f"{followed} of them were followed from the frame before, and have no pose.")
    for reason, count in list(summary["pose_reasons"].items())[:1]:
        weaker, kind = sum(summary["pose_reasons"].values()), "more" if followed else "loops"
        click.echo(f"{weaker} {kind} have no metric pose. The commonest reason ({count}): {reason}")
    if "localised_frames" in summary:
        click.echo(f"Localised in {summary['localised_frames']} frames: {out / 'corrected.txt'}")
    click.echo(f"Report: {out / 'report.html'}")
    if summary["interrupted"]:
        click.echo("Interrupted; the results so far are kept.", err=True)
        sys.exit(130)


@click.command()
@click.argument("source", type=PATH, metavar="INPUT")
@click.argument("query", type=click.IntRange(0), metavar="QUERY_FRAME")
@click.argument("match", type=click.IntRange(0), required=False, metavar="[MATCH_FRAME]")
@options.out("DIR", "Where the text and the pictures go.")
@options.parameters
@click.option(
    "--after", type=PATH, multiple=True, metavar="INPUT", help="A recording to play before INPUT."
)
@options.once("--map", "map_file", metavar="FILE", help="A map to start from. It is not changed.")
@options.once(
    "--before-session",
    type=click.IntRange(1),
    metavar="N",
    help="Take the map without this session and later ones.",
)
@options.topic
@options.second_topics
@options.odometry
def explain(
    source: Path,
    query: int,
    match: int | None,
    out: Path,
    after: tuple[Path, ...],
    before_session: int | None,
    **given: Any,
) -> None:
    """Say why a frame, or any pair of frames, closes a loop or does not."""
    from ..offline.explain import explain
    from ..offline.output import exclusively

    config, recordings = _opened((*after, source), **given)
    with exclusively(out):
        click.echo(explain(recordings, config, (query, match), out, before_session))


@click.command()
@click.argument("run", type=PATH, metavar="RUN_DIR")
@options.once(
    "--truth",
    type=PATH,
    required=True,
    metavar="FILE",
    help="Revisits, pairs, a loop matrix or poses.",
)
@options.limits
@options.as_json
def evaluate(run: Path, truth: Path, as_json: bool, **limits: Any) -> None:
    """Score a run against ground truth, and add that to its report."""
    from ..offline.evaluation import read_run_truth, score_run
    from ..offline.output import exclusively
    from ..offline.report import add_truth
    from ..offline.truth import Limits

    with exclusively(run):
        known = read_run_truth(run, truth, Limits(**limits))
        score = score_run(run, known)
        if os.access(run / "report.html", os.W_OK):
            add_truth(run / "report.html", known, score)
    if not known.required:
        click.echo(f"{truth} has no revisits to score, so recall says nothing.", err=True)
    if as_json:
        click.echo(json.dumps(score.figures(), indent=2))
        return
    for name, value in score.figures().items():
        style = "d" if isinstance(value, int) else ".3f" if "confidence" in name else ".1%"
        text = (
            "-"
            if name == "precision" and not (score.correct or score.false)
            else f"{value:{style}}"
        )
        click.echo(f"{name.replace('_', ' ').replace('full', '100%'):<27}{text:>7}")


@click.command()
@click.argument("source", type=PATH, metavar="INPUT")
@options.once(
    "--truth", type=PATH, metavar="FILE", help="As for evaluate. Without it, --odometry stands in."
)
@options.out("PARAMS_FILE", "The params file to write.")
@options.parameters
@options.topic
@options.odometry
@options.limits
def tune(
    source: Path,
    truth: Path | None,
    out: Path,
    params: Path | None,
    settings: tuple[str, ...],
    topic: str | None,
    odometry: str | None,
    **limits: Any,
) -> None:
    """Search for parameters that find more loops and no false one."""
    from ..config.files import load_config, params_text
    from ..offline.cache import Cache
    from ..offline.playback import note_unused
    from ..offline.truth import Limits, from_odometry, read_truth
    from ..offline.tune import HEADING, check_output, tune
    from ..recordings.opening import open_recording

    base = load_config(params, settings)
    check_output(out)
    note_unused(base, "tune", "map_file", "localise_only")
    recording = open_recording(source, base, topic, odometry or "")
    cache = Cache(recording, with_odometry=truth is not None)
    if truth:
        known = read_truth(truth, Limits(**limits), lambda: cache.stamps(base))
    elif recording.has_odometry:
        known = from_odometry(recording, Limits(**limits, drift=ODOMETRY_DRIFT))
    else:
        raise BovwError(
            "to tell true loops from false, tune needs --truth FILE or --odometry FILE|TOPIC"
        )
    result = tune(base, known, cache.claims)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(HEADING + params_text(result.config), encoding="utf-8")
    click.echo(f"{'':<26}{'before':>8}{'after':>8}")
    for name, (before, after) in result.scores.items():
        click.echo(f"{'recall, ' + name:<26}{before.recall:>8.1%}{after.recall:>8.1%}")
        click.echo(f"{'false loops, ' + name:<26}{len(before.false):>8}{len(after.false):>8}")
    for name, value in vars(result.config).items():
        if value != getattr(base, name):
            click.echo(f"{name:<26}{getattr(base, name):>8}{value:>8}")
    click.echo(f"{result.verdict}\nWrote {out}")
    if base.map_file:
        click.echo(f"It names no map. To carry on with yours, set map_file to {base.map_file}.")


@click.command()
def params() -> None:
    """Print every parameter with its default and meaning."""
    from ..config import Config
    from ..config.files import params_text

    click.echo(params_text(Config()), nl=False)


@click.command()
@click.argument("run", type=PATH, metavar="RUN_DIR")
def optimize(run: Path) -> None:
    """Correct a run's odometry with its loops. Needs GTSAM."""
    from ..offline.optimize import optimize
    from ..offline.output import exclusively
    from ..offline.report import add_optimized

    line = (
        "{poses} poses and {loops} loops; the largest correction is {largest_correction_metres} m"
    )
    with exclusively(run):
        done = optimize(run)
        if os.access(run / "report.html", os.W_OK):
            add_optimized(run / "report.html", run / "optimized.txt")
    click.echo(line.format(**done))
    if done["loops_set_aside"]:
        click.echo(f"{done['loops_set_aside']} more loops contradict these, or join nothing")
    click.echo(f"Wrote {run / 'optimized.txt'} and {run / 'optimized.png'}")
