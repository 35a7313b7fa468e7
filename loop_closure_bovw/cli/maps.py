"""Commands on map files."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from . import options
from .options import PATH


@click.group("map")
def group() -> None:
    """Look into map files, or make new ones from them."""


@group.command()
@click.argument("file", type=PATH)
@options.as_json
def info(file: Path, as_json: bool) -> None:
    """Say what a map holds."""
    from ..offline.map_graph import info

    facts = info(file)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    sessions = {f"session {s['session']}": _session_text(s) for s in facts.pop("sessions")}
    rest, extent = facts.pop("settings") | facts.pop("notes"), facts["extent_metres"]
    facts |= {
        "robots": ", ".join(map(repr, facts["robots"])) or "none named",
        "loops": ", ".join(f"{n} {state.replace('_', ' ')}" for state, n in facts["loops"].items()),
        "extent_metres": " x ".join(map(str, extent)) if extent else "unknown without odometry",
        "joined_sessions": " | ".join(" ".join(map(str, g)) for g in facts["joined_sessions"]),
    }
    for name, value in (facts | sessions | rest).items():
        click.echo(f"{name:<24}{value}")


def _session_text(session: dict[str, Any]) -> str:
    parts = [f"{session['keyframes']} keyframes"]
    parts += [f"robot {session['robot']!r}"] if session["robot"] else []
    parts += [f"{session['start']} to {session['end']}"] if session["start"] else []
    placed, stretches = session["stretches_in_map_frame"], session["stretches"]
    if 0 < placed < stretches:
        parts.append(f"{placed} of {stretches} stretches of odometry in the map's frame")
    else:
        parts.append("in the map's frame" if placed else "not joined" if stretches else "no poses")
    return ", ".join(parts)


@group.command()
@click.argument("file", type=PATH)
@options.out("HTML", "The page to write. It may replace only an earlier one.")
def view(file: Path, out: Path) -> None:
    """Write one page of a map's sessions, paths, keyframes and loops."""
    from ..offline.report.map_view import write_map_view

    write_map_view(file, out)
    click.echo(f"Wrote {out}")


@group.command()
@click.argument("file", type=PATH)
@options.out("DIR", "The folder for keyframes.txt, graph.g2o and loops.csv.")
def export(file: Path, out: Path) -> None:
    """Write a map's poses, pose graph and loops as text."""
    from ..offline.map_graph import export

    counts = export(file, out)
    click.echo(f"Wrote {counts['placed']} keyframes and {counts['loops']} loops to {out}")
    if counts["others"]:
        click.echo(
            f"{counts['others']} more keyframes are not in the map's frame. Those with odometry "
            "are in unjoined_N.txt.",
            err=True,
        )


@group.command()
@click.argument("file", type=PATH)
@options.out("FILE", "The new map. It must not exist yet.")
@click.option(
    "--remove-session",
    "sessions",
    type=click.IntRange(0),
    multiple=True,
    metavar="N",
    help="Leave out a session, as `map info` numbers it.",
)
@click.option(
    "--reject-loop",
    "loops",
    type=click.IntRange(0),
    multiple=True,
    metavar="ID",
    help="Leave out a loop, as `map view` and `map export` number it.",
)
@options.once(
    "--poses",
    type=PATH,
    metavar="FILE",
    help="A trajectory of the body, whose frame the map takes.",
)
def edit(
    file: Path, out: Path, sessions: tuple[int, ...], loops: tuple[int, ...], poses: Path | None
) -> None:
    """Write a changed copy of a map, without its forgotten keyframes."""
    from ..offline.edit import edit

    edit(file, out, sessions, loops, poses)
    click.echo(f"Wrote {out}")


@group.command()
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
@options.out("FILE", "The merged map. It must not exist yet.")
def merge(files: tuple[Path, ...], out: Path) -> None:
    """Join maps in the first one's frame, and print the loops between them as loops.csv rows."""
    from ..offline.merge import merge
    from ..offline.output import LoopTable

    loops, sessions = merge(files, out)
    table = LoopTable(sys.stdout)
    for loop in loops:
        table.add(loop)
    for number, (path, old) in enumerate(sessions):
        click.echo(f"Session {number} was session {old} of {path}", err=True)
    click.echo(f"Wrote {out}, with {len(loops)} loops between the maps", err=True)


@group.command()
@click.argument("file", type=PATH)
@options.out("FILE", "The vocabulary, for the parameter vocabulary_file. It must not exist yet.")
def vocabulary(file: Path, out: Path) -> None:
    """Export a map's vocabulary alone."""
    from ..offline.merge import export_vocabulary

    export_vocabulary(file, out)
    click.echo(f"Wrote {out}")
