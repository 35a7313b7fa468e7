"""The node under a steady camera: drops, CPU, latency and memory, minute by minute."""

import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click
import common
import cv2
import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo

sys.path.append(str(Path(__file__).parents[1] / "test"))

from robot import (
    BEST_EFFORT,
    LATCHED,
    MOUNTING,
    Robot,
    camera_info,
    header,
    image_message,
    odometry_message,
)

from loop_closure_bovw import Camera
from loop_closure_bovw.geometry.pose import from_numbers, inverse
from loop_closure_bovw.offline.rendering import drive

CAMERA, FRAMES_PER_LAP = Camera((640, 360), (450, 450, 319.5, 179.5)), 300


def recording(size: tuple[int, int], streets: int, laps: float) -> tuple[list, list[np.ndarray]]:
    """Image messages of so many laps of each street, and the body's poses in them."""
    poses = drive.laps(laps, FRAMES_PER_LAP)
    scenes = (drive.block(seed, CAMERA) for seed in range(streets))
    images = (scene.render(pose @ drive.BODY_T_CAMERA)[0] for scene in scenes for pose in poses)
    return [image_message(cv2.resize(image, size), 0) for image in images], poses


def odometry(poses: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Again and again along a way that closes, as two laps do, with a steady drift."""
    drift, pose = from_numbers([0, 0, 0, 0, 0, 1e-4, 1]), poses[0]
    for before, after in itertools.pairwise(itertools.cycle(poses)):
        yield pose
        pose = pose @ inverse(before) @ after @ drift


@click.command()
@click.option("--minutes", default=5)
@click.option("--size", type=(int, int), default=(1280, 720))
@click.option("--rate", default=30, help="Frames a second.")
@click.option("--depth", default=10, help="Of the reliable camera's history.")
@click.option("--best-effort", is_flag=True, help="Make the camera best effort.")
@click.option("--streets", default=3, help="In the recording, which loops with its stamps.")
@click.option("--with-odometry", is_flag=True, help="Drive on round one street, calibrated.")
@click.option("--stall", default=0.0, help="Seconds in every ten, whose frames then come at once.")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE")
def main(
    minutes: int,
    size: tuple[int, int],
    rate: int,
    depth: int,
    best_effort: bool,
    streets: int,
    with_odometry: bool,
    stall: float,
    settings: tuple[str],
) -> None:
    messages, poses = recording(size, *((1, 2) if with_odometry else (streets, 1.2)))
    way, parameters = odometry(poses), dict(setting.split("=") for setting in settings)
    frames, sent, latencies = itertools.cycle(messages), 0, []
    with Robot() as robot:
        robot.start(**parameters, **{"camera_mounting": MOUNTING} if with_odometry else {})
        if with_odometry:
            wheels = robot.publisher(Odometry, "odom")
            focal, centre = np.multiply(450, size) / CAMERA.size, np.subtract(size, 1) / 2
            info = camera_info(Camera(size, (*focal, *centre)))
            robot.publisher(CameraInfo, "camera_info", LATCHED).publish(info)
        camera = robot.publisher(qos=BEST_EFFORT if best_effort else depth)
        node, start = robot.process.pid, time.monotonic()
        for minute in range(1, minutes + 1):
            used, before, behind = common.cpu_seconds(node), robot.health, 0.0
            for message in itertools.islice(frames, 60 * rate):
                robot.until(lambda due=start + sent / rate: time.monotonic() >= due)
                if stall and sent % (10 * rate) == 5 * rate:
                    time.sleep(stall)
                message.header = header(
                    1 + (sent if with_odometry else sent % len(messages)) / rate
                )
                if with_odometry:
                    wheels.publish(odometry_message(1 + sent / rate, next(way)))
                camera.publish(message)
                behind = max(behind, time.monotonic() - start - sent / rate)
                sent += 1
            fresh = [1e3 * outcome.latency for outcome in robot.outcomes]
            latencies += fresh
            health = robot.health
            lost, dropped = (int(health[n]) - int(before[n]) for n in ("lost", "dropped"))
            robot.outcomes.clear()
            print(
                f"minute {minute}: {(common.cpu_seconds(node) - used) / 60:.2f} cores, "
                f"latency median {np.median(fresh):.1f} ms "
                f"and p99 {np.percentile(fresh, 99):.1f} ms, "
                f"{common.resident_bytes(node) / 1e6:.0f} MB, "
                f"{health['keyframes']} keyframes, {health['forgotten keyframes']} forgotten; "
                f"{health['loops']} loops, {health.get('localisation', 'no correction')}; "
                f"{lost} frames lost, {dropped} dropped; "
                f"the camera was up to {1e3 * behind:.0f} ms late",
                flush=True,
            )
        seconds, settled = time.monotonic() - start, time.monotonic() + 2
        robot.until(lambda: time.monotonic() > settled)
        lost, stopping = sent - int(robot.health["processed"]), time.monotonic()
        robot.stop()
        print(
            f"{sent} frames at {sent / seconds:.1f} Hz, {lost} lost or dropped, p99 "
            f"{np.percentile(latencies, 99):.1f} ms; exit took {time.monotonic() - stopping:.1f} s"
        )


if __name__ == "__main__":
    main()
