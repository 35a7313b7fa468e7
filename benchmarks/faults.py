"""Poses on the rendered drive when a sensor is wrong: are any metric, sure and far off?"""

import logging
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

import click
import common  # noqa: F401
import cv2
import numpy as np

from loop_closure_bovw import LoopDetector, Sensors
from loop_closure_bovw.geometry.pose import inverse, step_between
from loop_closure_bovw.offline.rendering import drive

Poses = list[np.ndarray]


def scaled(poses: Poses, factor: Callable[[int], float]) -> Poses:
    """Odometry whose nth step is too long by a factor."""
    way = poses[:1]
    for n, (before, after) in enumerate(pairwise(poses)):
        step = inverse(before) @ after
        step[:3, 3] *= factor(n)
        way.append(way[-1] @ step)
    return way


def zoomed(depth: np.ndarray, factor: float, shift: float = 0.0) -> np.ndarray:
    """Depth from a camera with another field of view."""
    height, width = depth.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 0, factor)
    matrix[0, 2] += shift * width
    return cv2.warpAffine(depth, matrix, (width, height), flags=cv2.INTER_NEAREST)


def cases(lap: int, seed: int) -> dict[str, tuple[Callable | None, Callable | None, bool]]:
    """By name: what becomes of depth, the factor on each step of odometry, and the mounting."""
    slips = np.random.default_rng(seed).choice([1, 1, 1, 1.3, 2], 2 * lap)

    def during(first: float, last: float, factor: float) -> Callable[[int], float]:
        return lambda n: factor if first * lap <= n < last * lap else 1

    exact, sound = during(0, 0, 1), np.asarray
    return {
        "sound depth and odometry": (sound, exact, True),
        "sound odometry": (None, exact, True),
        "sound depth": (sound, None, True),
        "depth 5 times too far": (lambda d: 5 * d, exact, True),
        "depth 5 times too near": (lambda d: d / 5, exact, True),
        "depth 10% too far": (lambda d: 1.1 * d, exact, True),
        "depth 25% too far": (lambda d: 1.25 * d, exact, True),
        "depth with a wider view": (lambda d: zoomed(d, 0.7), None, True),
        "depth shifted sideways": (lambda d: zoomed(d, 1, 0.08), None, True),
        "slip of 50%": (None, during(0.1, 0.25, 1.5), True),
        "slip of 15%": (None, during(0.1, 0.25, 1.15), True),
        "slip from the start": (None, during(0, 0.2, 1.6), True),
        "slip at random": (None, lambda n: slips[n], True),
        "slip, with depth": (sound, during(0.1, 0.25, 1.5), True),
        "one jump of a metre": (None, during(0.15, 0.15 + 1 / lap, 1 + lap / 57), True),
        "no mounting": (None, exact, False),
        "no mounting, with depth": (sound, exact, False),
    }


@click.command()
@click.option("--seed", default=0, help="Of the street.")
@click.option("--lap", default=100, help="Frames a lap.")
@click.option("--only", default="", help="A part of the names of the cases to run.")
def main(seed: int, lap: int, only: str) -> None:
    logging.disable()
    scene, bodies = drive.block(seed), drive.laps(1.4, lap)
    truth = [pose @ drive.BODY_T_CAMERA for pose in bodies]
    views = [scene.render(pose) for pose in truth]
    for name, (change, factor, mounted) in cases(lap, seed).items():
        if only not in name:
            continue
        odometry = scaled(drive.drifted(bodies), factor) if factor else [None] * len(views)
        detector, loops = LoopDetector(), []
        for n, (image, depth) in enumerate(views):
            poses = odometry[n], drive.BODY_T_CAMERA if mounted else None
            sensors = Sensors(scene.camera, change(depth) if change else None, None, None, *poses)
            loops += filter(None, [detector.process(image, n * drive.PERIOD_NS, sensors).loop])
        metric, deviations = [loop for loop in loops if loop.pose.kind == "metric"], [0.0]
        for loop in metric:
            true = inverse(truth[loop.match.position]) @ truth[loop.query.position]
            error = step_between(loop.pose.match_T_query, true)
            deviations.append(np.sqrt(error @ np.linalg.solve(loop.pose.covariance, error)))
        reasons = Counter(loop.pose.reason for loop in loops if loop.pose.reason)
        print(
            f"{name:<26}{len(metric):>3} of {len(loops)} metric, worst {max(deviations):4.1f} "
            f"deviations off, {sum(loop.pose.mounting_is_doubtful for loop in metric)} doubt the "
            f"mounting. {next((reason for reason, _ in reasons.most_common(1)), '')}"
        )


if __name__ == "__main__":
    main()
