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
@options.once(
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
    from ..offline.output import exclusively
    from ..offline.places import places
    from ..offline.playback import note_unused
    from ..recordings.opening import open_recording

    config = load_config(params, settings)
    note_unused(config, "places", "map_file", "localise_only")
    recording = open_recording(source, config, topic)
    with exclusively(out):
        count, keyframes = places(recording, config.without_map(), out, max_distance)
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
    from ..offline.playback import note_unused
    from ..recordings.folders import read_picture

    if len(paths) > MAX_PHOTOS:
        raise BovwError(
            f"{len(paths)} photos are more than the limit of {MAX_PHOTOS}; try bovw places"
        )

    config = load_config(params, settings)
    note_unused(config, "odd-one-out", "map_file", "localise_only", "max_rate_hz", "second_image")
    for position in odd_ones_out((read_picture(Path(path)) for path in paths), config):
        click.echo(paths[position])
