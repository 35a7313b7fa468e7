"""Commands that make and measure a descriptor."""

import json
import os
from pathlib import Path

import click

from ..errors import BovwError
from . import options
from .options import PATH


@click.group("descriptor")
def group() -> None:
    """Collect patches, learn a descriptor from them, and measure it."""
    # Unlike a frame's, this work is large enough to share out.
    os.environ["OPENCV_FOR_THREADS_NUM"] = str(len(os.sched_getaffinity(0)))


@group.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
@options.out("DIR", "Where the patch set goes.")
@options.topic
@click.option(
    "--warp", is_flag=True, help="Take a folder's images as single photos, not as a recording."
)
@options.once(
    "--max-patches", type=click.IntRange(1), default=400_000, help="Stop after about this many."
)
@options.seed
def collect(
    inputs: tuple[Path, ...], out: Path, topic: str | None, warp: bool, max_patches: int, seed: int
) -> None:
    """Make a Brown-format patch set.

    An INPUT is a recording, a folder with images and homographies (H1to2p ...), a single image,
    or a folder of such folders.
    """
    from ..offline.output import claim_folder, exclusively
    from ..offline.playback import progress
    from ..offline.scenes import scenes_in
    from ..patches.collect import collect

    scenes = scenes_in(inputs, topic, warp, seed)
    with exclusively(out):
        claim_folder(
            out, "collect", ("patches*.bmp", "info.txt", "interest.txt", "m50_*.txt", "roc.png")
        )
        shown = progress(scenes, None, "collecting", "scene")
        patches, pairs = collect(shown, out, seed, max_patches)
    click.echo(f"Wrote {patches} patches and {pairs} pairs to {out}")


@group.command()
@click.argument("folders", nargs=-1, required=True, type=PATH, metavar="PATCH_DIR...")
@options.out("FILE", "The descriptor, for the parameter descriptor_file.")
@options.once("--steps", type=click.IntRange(10), default=3000, help="Batches of triplets.")
@options.seed
def train(folders: tuple[Path, ...], out: Path, steps: int, seed: int) -> None:
    """Learn a binary descriptor by triplet loss."""
    from ..features.pattern import load_pattern
    from ..offline.playback import progress
    from ..patches.brown import PatchSet
    from ..patches.train import train

    try:
        if out.exists():
            load_pattern(str(out))
    except BovwError:
        raise BovwError(f"{out} exists and is not a descriptor; choose another --out") from None
    sets = [PatchSet(folder) for folder in folders]
    out.parent.mkdir(parents=True, exist_ok=True)
    pattern = train(
        sets, seed, steps, lambda all_steps: progress(all_steps, steps, "training", "step")
    )
    out.write_text(pattern.to_json())
    click.echo(f"Wrote {out}")


@group.command()
@click.argument("folder", type=PATH, metavar="PATCH_DIR")
@options.once("--descriptor", metavar="FILE", help="From train. By default the shipped one.")
@options.once("--pairs", type=PATH, metavar="FILE", help="Which m50 list of pairs to use.")
@options.once(
    "--plot",
    type=PATH,
    metavar="FILE",
    help="The ROC plot. By default roc.png beside the patches, if that can be written.",
)
@options.as_json
def evaluate(
    folder: Path, descriptor: str | None, pairs: Path | None, plot: Path | None, as_json: bool
) -> None:
    """Give FPR95 for ours, ORB and SIFT on the same pairs."""
    from ..features.pattern import load_pattern
    from ..patches.brown import PatchSet
    from ..patches.evaluate import evaluate, plot_roc

    results = evaluate(PatchSet(folder), load_pattern(descriptor or ""), pairs)
    if plot or os.access(folder, os.W_OK):
        plot_roc(results, plot := plot or folder / "roc.png")
        click.echo(f"ROC plot: {plot}", err=True)
    if as_json:
        figures = {
            key: {name: getattr(r, key) for name, r in results.items()}
            for key in ("fpr95", "coverage")
        }
        click.echo(json.dumps(figures | {"pairs": len(results["learned"].matching)}, indent=2))
        return
    for name, result in results.items():
        click.echo(
            f"{name:<8} FPR95 {result.fpr95:6.2%}   over {result.coverage:.0%} of the patch's width"
        )
