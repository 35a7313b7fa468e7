"""Correction, localisation and the honesty of the covariance, on drives that nothing was fitted to.

Each seed gives other houses, another line, direction and speed, and other errors of odometry.
"""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import click
import correction
import numpy as np

from loop_closure_bovw import Config, LoopDetector, Sensors
from loop_closure_bovw.geometry.pose import from_numbers, inverse, moved_by, step_between
from loop_closure_bovw.graph.corrector import DriftCorrector
from loop_closure_bovw.offline.rendering import drive
from loop_closure_bovw.offline.rendering.scene import Scene

# Deviations of the error of scale, of a steady turn in radians a metre, and of the noise after a
# metre in metres and radians.
ODOMETRIES = {
    "wheels": (0.02, 0.003, (0.01, 0.005, 0, 0, 0, 0.003)),
    "visual": (0.01, 0.0005, (0.02, 0.02, 0.02, 0.002, 0.002, 0.003)),
}
COLUMNS = "before a loop", "revisit", "second drive"


def route(rng: np.random.Generator, sense: int, start: float, laps: float) -> np.ndarray:
    """A rounded square with a wandering line and speed."""
    count = round(laps * rng.uniform(80, 130))
    turn = np.linspace(0, 2 * np.pi * laps, count)
    angle = start + sense * (turn + 0.1 * np.sin(3 * turn))
    radius = 9.3 - 0.5 * np.cos(4 * angle) + 0.7 * np.sin(rng.uniform(1.2, 2.8) * turn + start)
    places = radius * np.exp(1j * angle)
    halves = np.angle(np.gradient(places)) / 2
    return np.array(
        [
            from_numbers([place.real, place.imag, 0, 0, 0, np.sin(half), np.cos(half)])
            for place, half in zip(places, halves, strict=True)
        ]
    )


def odometry(truth: np.ndarray, kind: str, rng: np.random.Generator) -> list[np.ndarray]:
    scale, turn, noise = (rng.normal(0, ODOMETRIES[kind][0]), *ODOMETRIES[kind][1:])
    bias, way = np.array([scale, 0, 0, 0, 0, rng.normal(0, turn)]), [truth[0]]
    for before, after in itertools.pairwise(truth):
        step = inverse(before) @ after
        metres = np.linalg.norm(step[:3, 3])
        way.append(moved_by(way[-1] @ step, bias * metres + rng.normal(0, noise) * metres**0.5))
    return way


def errors(
    scene: Scene, config: Config, truth: np.ndarray, way: list, mapped: np.ndarray, depth: bool
) -> np.ndarray:
    """For each pose: whether a metric loop has come, metres, deviation and squared Mahalanobis.

    Before such a loop they are from the truth, and then from where the matched keyframe puts it.
    """
    rows, match = [], None
    with LoopDetector(config) as detector:
        corrector = DriftCorrector(detector)
        for number, (true, pose) in enumerate(zip(truth, way, strict=True)):
            image, ranges = scene.render(true @ drive.BODY_T_CAMERA)
            sensors = Sensors(scene.camera, ranges if depth else None, odom_T_body=pose)
            sensors = replace(sensors, body_T_camera=drive.BODY_T_CAMERA)
            outcome = detector.process(image, number * drive.PERIOD_NS, sensors)
            fix, graph = corrector.add(outcome, sensors), corrector.graph
            if outcome.loop and outcome.loop.pose.kind == "metric":
                match = outcome.loop.match
            if match:
                placed = graph.poses[np.searchsorted(graph.vertices["id"], match.id)]
                true = placed @ inverse(mapped[match.position]) @ true
            if fix:
                error, spread = step_between(fix.map_T_body, true), fix.covariance
                sizes = np.linalg.norm(error[:3]), np.trace(spread[:3, :3]) ** 0.5
                rows.append((bool(match), *sizes, error @ np.linalg.solve(spread, error)))
        corrector.close()
    return np.reshape(rows, (-1, 4))


def trial(seed: int, kind: str, depth: bool, scratch: Path) -> list[np.ndarray]:
    """As in COLUMNS."""
    rng, scene, sense = np.random.default_rng(seed), drive.block(10 + seed), (-1) ** seed
    config = Config(map_file=str(scratch / f"{seed}{kind}{depth}.map"))
    first, second = (route(rng, sense, rng.uniform(0, 2 * np.pi), laps) for laps in (1.4, 0.4))
    live = errors(scene, config, first, odometry(first, kind, rng), first, depth)
    way = list(correction.ELSEWHERE @ odometry(second, kind, rng))
    found = errors(scene, replace(config, localise_only=True), second, way, first, depth)
    print(f"    seed {seed}: localised in {len(found)} of {len(second)} frames")
    return [live[live[:, 0] == 0], live[live[:, 0] == 1], found]


@click.command()
@click.option("--seeds", default=3, help="For each kind of odometry and camera.")
def main(seeds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for number, (kind, depth) in enumerate(itertools.product(ODOMETRIES, (False, True))):
            print(f"{kind} odometry, {'RGB-D' if depth else 'one camera'}")
            own = range(number * seeds, (number + 1) * seeds)
            trials = [trial(seed, kind, depth, Path(scratch)) for seed in own]
            for name, parts in zip(COLUMNS, zip(*trials, strict=True), strict=True):
                _, metres, stated, squared = np.concatenate(parts).T
                print(
                    f"    {name}: median {np.median(metres):.2f} m (stated {np.median(stated):.2f}"
                    f" m), worst {metres.max():.2f} m; "
                    f"{np.mean(squared < correction.ELLIPSOID_95):.0%} inside the 95% ellipsoid"
                )


if __name__ == "__main__":
    main()
