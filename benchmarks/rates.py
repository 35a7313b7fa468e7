"""Cost and recall at a real camera's rate, on rendered KITTI-sized drives."""

import itertools
from pathlib import Path

import click
import common
import cv2
import look_alikes
import numpy as np

from loop_closure_bovw import Camera, Config, LoopDetector, Sensors
from loop_closure_bovw.offline.rendering.scene import Panel, Scene, wall
from loop_closure_bovw.offline.rendering.textures import plain
from loop_closure_bovw.offline.truth import Truth
from loop_closure_bovw.recordings.recording import DecodedFrame
from loop_closure_bovw.warmup import warm_up

CAMERA = Camera((1241, 376), (719.0, 719.0, 607.0, 185.0))
RADIUS, HALF_WIDTH, SPEED = 60.0, 5.0, 8.2  # metres, and the mean of KITTI 00 in metres a second
LAPS = 1.2  # a sixth of KITTI 00 is revisits too


def ring_road(photos: list[np.ndarray], seed: int) -> Scene:
    """Between house fronts of 5 m, each a mix of four bits of photos."""
    rng, far = np.random.default_rng(seed), 2 * RADIUS
    panels = [Panel((-far, far, 0), (2 * far, 0, 0), (0, -2 * far, 0), plain(seed))]

    def bit() -> np.ndarray:
        photo = photos[rng.integers(len(photos))]
        top, left = (rng.integers(side - 128) for side in photo.shape[:2])
        return photo[top : top + 128, left : left + 128]

    for radius in (RADIUS - HALF_WIDTH, RADIUS + HALF_WIDTH):
        ends = radius * np.exp(2j * np.pi * np.linspace(0, 1, round(1.26 * radius)))
        for a, b in itertools.pairwise(ends):
            front = np.vstack([np.hstack([bit(), bit()]) for _ in range(2)])
            panels.append(wall((a.real, a.imag), (b.real, b.imag), rng.uniform(5, 8), front))
    return Scene(panels, CAMERA)


def drive(scene: Scene, rate: int, seed: int) -> tuple[list[DecodedFrame], Truth]:
    lap = round(2 * np.pi * RADIUS / SPEED * rate)
    angles = 2 * np.pi * np.arange(round(LAPS * lap)) / (lap + 0.4)
    places = (RADIUS + np.sin(1.5 * angles)) * np.exp(1j * angles)
    spots = list(zip(places.real, places.imag, angles + np.pi / 2, strict=True))
    images = [
        cv2.cvtColor(i, cv2.COLOR_BGR2GRAY) for i in look_alikes.seen_from(scene, spots, seed)
    ]
    route = look_alikes.Route(images, angles, 45 / RADIUS, lap, 2 * np.pi)
    frames = [DecodedFrame(n, n * 10**9 // rate, "", i, Sensors()) for n, i in enumerate(images)]
    return frames, route.truth()


@click.command()
@click.argument("data", type=Path)
@click.option("--rate", "rates", multiple=True, default=(10, 30), type=int)
@click.option("--seed", default=0)
def main(data: Path, rates: tuple[int, ...], seed: int) -> None:
    warm_up(Config())
    scene = ring_road([cv2.imread(str(p)) for p in sorted(data.glob("panoramas/*/*.jpg"))], seed)
    print("| Hz | `max_skip_seconds` | Unsearched | Keyframes | Recall | False | ms | ORB |")
    print("|---" * 8 + "|")
    for rate in rates:
        frames, truth = drive(scene, rate, seed)
        for config in (Config(), Config(max_skip_seconds=0)):
            trials = [
                (common.orb_seconds(frames), common.play(LoopDetector(config), frames))
                for _ in range(3)
            ]
            orb, run = sorted(trials, key=lambda trial: trial[1].seconds.mean() / trial[0])[1]
            skipped = np.mean([o.feature_count == 0 for o in run.outcomes])
            result, mean = run.score(truth), run.seconds.mean()
            cells = [rate, config.max_skip_seconds, f"{skipped:.0%}"]
            cells += [
                sum(o.stored for o in run.outcomes),
                f"{result.recall:.1%}",
                len(result.false),
            ]
            cells += [f"{1e3 * mean:.2f}", f"{mean / orb:.2f}"]
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
