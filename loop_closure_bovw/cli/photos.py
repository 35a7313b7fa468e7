"""Commands that group images by place."""

from pathlib import Path

import click

from ..errors import BovwError
from . import options
from .options import PATH

MAX_PHOTOS = 100  # all pairs are compared


@click.command()
@click.argument("source", type=PATH, metavar="INPUT")
@options.out("DIR", "Where places.csv and the contact sheet go.")
@options.parameters
@options.topic
@click.option(
    "--max-distance",
    type=click.FloatRange(0, 1),
    default=0.3,
    help="Fused distance within which keyframes are one place. Lower gives smaller places.",
)
def places(
    source: Path,
    out: Path,
    params: Path | None,
    settings: tuple[str, ...],
    topic: str | None,
    max_distance: float,
) -> None:
    """Group a recording's keyframes into places."""
    from ..config.files import load_config
    from ..offline.places import places
    from ..recordings.opening import open_recording

    config = load_config(params, settings)
    count, keyframes = places(open_recording(source, config, topic), config, out, max_distance)
    click.echo(
        f"{count} places among {keyframes} keyframes: {out / 'places.csv'}, {out / 'places.jpg'}"
    )


@click.command("odd-one-out")
@click.argument("paths", nargs=-1, required=True, metavar="IMAGE...")
@options.parameters
def odd_one_out(paths: tuple[str, ...], params: Path | None, settings: tuple[str, ...]) -> None:
    """Print the photos that are not part of the panorama."""
    from ..config.files import load_config
    from ..offline.grouping import odd_ones_out
    from ..recordings.folders import read_picture

    if len(paths) > MAX_PHOTOS:
        raise BovwError(
            f"{len(paths)} photos are more than the limit of {MAX_PHOTOS}; try bovw places"
        )

    for position in odd_ones_out(
        (read_picture(Path(path)) for path in paths), load_config(params, settings)
    ):
        click.echo(paths[position])
