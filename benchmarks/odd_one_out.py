"""Seeded episodes of five 300x300 photos with zero to two strangers."""

import time
from pathlib import Path

import click
import common  # noqa: F401
import cv2
import numpy as np

from loop_closure_bovw import Config
from loop_closure_bovw.offline.grouping import odd_ones_out
from loop_closure_bovw.recordings.folders import image_files, read_picture

SIDE, PHOTOS = 300, 5
# Shots after which a series starts another sweep, so that the next barely overlaps. Model-labelled.
BREAKS = {"halfdome": (8,), "rio": (34, 46, 48, 51)}
FAR = 0.3  # of a series' length; strangers from the same series are at least this far away


def square(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def episode(
    series: list[list[np.ndarray]],
    breaks: list[tuple[int, ...]],
    same: bool,
    rng: np.random.Generator,
) -> tuple[list[np.ndarray], set[int]]:
    """Photos in random order, and the positions of the strangers."""
    strangers, home = int(rng.integers(3)), int(rng.integers(len(series)))
    photos = series[home]
    count = PHOTOS - strangers
    starts = [
        n
        for n in range(len(photos) - count + 1)
        if not any(n <= b < n + count - 1 for b in breaks[home])
    ]
    first = int(rng.choice(starts))
    chosen = photos[first : first + count]
    for _ in range(strangers):
        other = home if same else (home + int(rng.integers(1, len(series)))) % len(series)
        opposite = first + len(chosen) // 2 + round(len(photos) * rng.uniform(FAR, 1 - FAR))
        chosen.append(
            series[other][opposite % len(photos) if same else int(rng.integers(len(series[other])))]
        )
    order = rng.permutation(PHOTOS)
    return [chosen[n] for n in order], set(np.flatnonzero(order >= PHOTOS - strangers).tolist())


@click.command()
@click.argument("data", type=Path)
@click.option("--episodes", default=1000)
@click.option("--seed", default=1)
def main(data: Path, episodes: int, seed: int) -> None:
    def read(folders: list[Path]) -> list[list[np.ndarray]]:
        return [[square(read_picture(path)) for path in image_files(folder)] for folder in folders]

    folders = sorted((data / "panoramas").iterdir())
    panoramas, sweeps = read(folders), [BREAKS.get(folder.name, ()) for folder in folders]
    walks = [frames[:200] for frames in read([data / "lip6_outdoor/rgb", data / "gardens_day/rgb"])]
    odd_ones_out(panoramas[0][:2], Config())
    for title, series, breaks, same in (
        ("other panoramas, within a sweep", panoramas, sweeps, False),
        ("other panoramas, any run", panoramas, [()] * len(folders), False),
        ("the same walk", walks, [(), ()], True),
    ):
        for name, colour, features in (
            ("colour", True, False),
            ("features", False, True),
            ("both", True, True),
        ):
            rng, wrong, start = np.random.default_rng(seed), 0, time.process_time()
            for _ in range(episodes):
                photos, strangers = episode(series, breaks, same, rng)
                wrong += len(strangers ^ set(odd_ones_out(photos, Config(), colour, features)))
            right, cost = 1 - wrong / (PHOTOS * episodes), (time.process_time() - start) / episodes
            print(
                f"strangers from {title}, {name}: {right:.2%} of images right, "
                f"{1e3 * cost:.0f} ms an episode"
            )


if __name__ == "__main__":
    main()
