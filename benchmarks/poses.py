"""Accuracy, honesty and cost of poses."""

import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click
import common
import numpy as np

from loop_closure_bovw import Config, LoopDetector, Sensors
from loop_closure_bovw.geometry.pose import inverse, step_between
from loop_closure_bovw.inputs.odometry import read_trajectory
from loop_closure_bovw.offline.rendering import drive
from loop_closure_bovw.recordings.recording import DecodedFrame
from loop_closure_bovw.warmup import warm_up

ELLIPSOID_95 = 12.59  # chi-squared with six degrees of freedom
# Sequence, whether to keep its depth or right image, and the drift per metre of its odometry.
RUNS = (
    ("euroc_v101", True, None),
    ("tum_rpy", True, None),
    ("kitti00_third", False, 0.0),
    ("kitti00_third", False, 0.0003),
    ("euroc_v101", True, 0.02),
    ("euroc_v101", False, None),
    ("rendered", False, 0.004),
    ("rendered", False, None),
)


def recorded(folder: Path) -> tuple[list[DecodedFrame], list[np.ndarray]]:
    frames, trajectory = common.load(folder), read_trajectory(folder / "groundtruth.txt")
    return frames, [trajectory.at(frame.stamp_ns) for frame in frames]


def rendered() -> tuple[list[DecodedFrame], list[np.ndarray]]:
    scene, truth = drive.block(), [pose @ drive.BODY_T_CAMERA for pose in drive.laps(2)]
    images, sensors = (scene.render(pose)[0] for pose in truth), Sensors(scene.camera)
    return [
        DecodedFrame(n, n * drive.PERIOD_NS, "", image, sensors) for n, image in enumerate(images)
    ], truth


def measure(folder: Path, second_image: bool, drift: float | None) -> None:
    frames, truth = rendered() if folder.name == "rendered" else recorded(folder)
    odometry = (
        [None] * len(frames) if drift is None else drive.drifted(truth, 0, drift, up=_up(truth))
    )
    detector, loops, marks, seconds = LoopDetector(), [], {}, []
    detector.on_stage = lambda stage: marks.update({stage: time.process_time()})
    for frame, believed in zip(frames, odometry, strict=True):
        # The ground truth is the camera's, whatever mounting the data set states.
        sensors = replace(frame.sensors, odom_T_body=believed, body_T_camera=None)
        sensors = sensors if second_image else replace(sensors, depth=None, right=None)
        outcome = detector.process(frame.image, frame.stamp_ns, sensors)
        if outcome.loop and not outcome.loop.followed:
            loops.append(outcome.loop)
            seconds.append(marks["pose"] - marks["verification"])
    kinds = Counter(loop.pose.kind for loop in loops)
    print(
        f"{folder.name}, second image {second_image}, drift {drift}: {dict(kinds)}, "
        f"{1e3 * np.mean(seconds):.2f} ms a pose"
    )
    for kind in ("metric", "direction", "rotation"):
        errors, squared = [], []
        for loop in (loop for loop in loops if loop.pose.kind == kind):
            true = inverse(truth[loop.match.position]) @ truth[loop.query.position]
            true[:3, 3] /= np.linalg.norm(true[:3, 3]) if kind == "direction" else 1
            errors.append(step_between(loop.pose.match_T_query, true))
            squared.append(errors[-1] @ np.linalg.solve(loop.pose.covariance, errors[-1]))
        if errors:
            shift, turn = np.linalg.norm(np.reshape(errors, (-1, 2, 3)), axis=2).T
            print(
                f"    {kind:<9} translation median {np.median(shift):.3f} worst {shift.max():.3f}, "
                f"rotation median {np.degrees(np.median(turn)):.2f} degrees, "
                f"{np.mean(np.less(squared, ELLIPSOID_95)):.0%} inside the 95% ellipsoid, "
                f"median squared Mahalanobis {np.median(squared):.1f}"
            )
            if kind == "metric" and drift == 0:
                rest = np.linalg.norm((errors - np.median(errors, axis=0))[:, :3], axis=1)
                print(
                    f"    shared offset {np.median(errors, axis=0)[:3].round(2)} m; "
                    f"median without it {np.median(rest):.2f} m"
                )


def _up(poses: list[np.ndarray]) -> np.ndarray:
    """The world's axis along which the camera moves least."""
    return np.eye(3)[np.array(poses)[:, :3, 3].std(axis=0).argmin()]


@click.command()
@click.argument("data", type=Path)
def main(data: Path) -> None:
    warm_up(Config())
    for name, second_image, drift in RUNS:
        measure(data / name, second_image, drift)


if __name__ == "__main__":
    main()
