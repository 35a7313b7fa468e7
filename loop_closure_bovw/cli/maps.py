"""Commands on map files."""

import json
import sys
from pathlib import Path

import click

from . import options
from .options import PATH


@click.group("map")
def group() -> None:
    """Look into map files, merge them, or export a vocabulary."""


@group.command()
@click.argument("file", type=PATH)
@options.as_json
def info(file: Path, as_json: bool) -> None:
    """Say what a map holds."""
    from ..maps.reader import read_map

    with read_map(file) as reader:
        facts = reader.info()
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    sessions = {
        f"session {s['session']}": f"{s['keyframes']} keyframes" for s in facts.pop("sessions")
    }
    settings = facts.pop("settings")
    for name, value in (facts | sessions | settings).items():
        click.echo(f"{name:<24}{value}")


@group.command()
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
@options.out("FILE", "The merged map. It must not exist yet.")
def merge(files: tuple[Path, ...], out: Path) -> None:
    """Join maps, and print the loops between them as loops.csv rows."""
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
