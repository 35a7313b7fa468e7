"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path, readable=False)
Decorator = Callable[[Callable[..., Any]], Any]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def out(what: str, meaning: str) -> Decorator:
    return click.option("--out", type=PATH, required=True, metavar=what, help=meaning)


parameters = _together(
    click.option("--params", type=PATH, metavar="FILE", help="A ROS 2 params file."),
    click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Beats --params."),
)
topic = click.option("--topic", metavar="NAME", help="Which of a bag's image topics to use.")
odometry = click.option(
    "--odometry", metavar="FILE|TOPIC", help="A TUM or KITTI pose file, or a topic."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
seed = click.option("--seed", type=click.IntRange(0), default=0, help="Of all random choices.")
limits = _together(
    click.option(
        "--min-gap",
        type=click.IntRange(0),
        metavar="FRAMES",
        help="Leave out loops between nearer frames. By default the file's own, or 20 for poses "
        "and matrices.",
    ),
    click.option(
        "--max-distance",
        type=click.FloatRange(0),
        default=10.0,
        help="With poses: metres within which a loop is correct.",
    ),
    click.option(
        "--max-angle",
        type=click.FloatRange(0, 180),
        default=60.0,
        help="With poses: degrees between viewing directions, likewise.",
    ),
)
