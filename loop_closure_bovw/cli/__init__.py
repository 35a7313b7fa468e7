"""The `bovw` command. Each command imports its work late, so that `--help` is instant."""

import logging
import sys

import click

from .. import __version__
from ..errors import BovwError
from ..process import prepare_process
from . import descriptor, maps, photos, runs


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def bovw() -> None:
    """Visual loop-closure detection on recordings."""


for command in (
    *(runs.demo, runs.replay, runs.explain, runs.evaluate, runs.tune, runs.params, runs.optimize),
    *(maps.group, photos.places, photos.odd_one_out, descriptor.group),
):
    bovw.add_command(command)


class _AboveProgress(logging.Handler):
    """Puts each message on a line of its own, and not at the end of a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), sys.stderr)


def main() -> None:
    """Known errors become one line; anything else is a bug and keeps its traceback."""
    logging.basicConfig(format="%(message)s", handlers=[_AboveProgress()])
    logging.getLogger("loop_closure_bovw.recordings").setLevel(logging.INFO)
    prepare_process()
    try:
        bovw()
    except (BovwError, OSError) as error:
        sys.exit("bovw: " + " ".join(str(error).splitlines()))
