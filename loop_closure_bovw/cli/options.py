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


def once(*names: str, **settings: Any) -> Decorator:
    """An option that takes one value. click would keep the last of several without a word."""
    default = settings.pop("default", None)
    if default is not None:
        settings["help"] += f"  [default: {default}]"

    def only(_context: click.Context, _option: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(values) > 1:
            raise click.BadParameter(f"it is given {len(values)} times, but takes one value")
        return values[0] if values else default

    return click.option(*names, multiple=True, callback=only, **settings)


def out(what: str, meaning: str) -> Decorator:
    return once("--out", type=PATH, required=True, metavar=what, help=meaning)


parameters = _together(
    once("--params", type=PATH, metavar="FILE", help="A ROS 2 params file."),
    click.option(
        "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Overrides --params."
    ),
)
topic = once("--topic", metavar="NAME", help="Which of a bag's image topics to use.")
second_topics = _together(
    once("--depth-topic", metavar="NAME", help="A bag's depth. By default it is looked for."),
    once("--right-topic", metavar="NAME", help="A bag's right images, likewise."),
)
odometry = once(
    "--odometry",
    metavar="FILE|TOPIC",
    help="A file of poses, a topic, or none. By default a bag's only Odometry topic.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
seed = once("--seed", type=click.IntRange(0), default=0, help="The seed of all random choices.")
limits = _together(
    once(
        "--min-gap",
        type=click.IntRange(0),
        metavar="FRAMES",
        help="Leave out loops between nearer frames. By default the file's own, or 20 for poses "
        "and matrices.",
    ),
    once(
        "--max-distance",
        type=click.FloatRange(0),
        default=10.0,
        help="With poses: metres within which a loop is correct.",
    ),
    once(
        "--max-angle",
        type=click.FloatRange(0, 180),
        default=60.0,
        help="With poses: degrees between viewing directions, likewise.",
    ),
)
