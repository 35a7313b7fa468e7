"""The node under a steady camera: drops, CPU, latency and memory, minute by minute."""

import itertools
import sys
import time
from pathlib import Path

import click
import common
import cv2
import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "test"))

from robot import BEST_EFFORT, Robot, header, image_message

from loop_closure_bovw import Camera
from loop_closure_bovw.offline.rendering import drive


def recording(size: tuple[int, int], streets: int, frames_per_lap: int) -> list:
    """A lap and a fifth of each street."""
    camera = Camera((640, 360), (450, 450, 319.5, 179.5))
    poses = [pose @ drive.BODY_T_CAMERA for pose in drive.laps(1.2, frames_per_lap)]
    scenes = (drive.block(seed, camera) for seed in range(streets))
    return [image_message(cv2.resize(s.render(p)[0], size), 0) for s in scenes for p in poses]


@click.command()
@click.option("--minutes", default=5)
@click.option("--size", type=(int, int), default=(1280, 720))
@click.option("--rate", default=30, help="Frames a second.")
@click.option("--depth", default=10, help="Of the reliable camera's history.")
@click.option("--best-effort", is_flag=True, help="Make the camera best effort.")
@click.option("--streets", default=3, help="In the recording, which loops with its stamps.")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE")
def main(
    minutes: int,
    size: tuple[int, int],
    rate: int,
    depth: int,
    best_effort: bool,
    streets: int,
    settings: tuple[str],
) -> None:
    messages = recording(size, streets, 300)
    for number, message in enumerate(messages):
        message.header = header(1 + number / rate)
    frames, sent, latencies = itertools.cycle(messages), 0, []
    with Robot() as robot:
        robot.start(**dict(setting.split("=") for setting in settings))
        camera = robot.publisher(qos=BEST_EFFORT if best_effort else depth)
        node, start = robot.process.pid, time.monotonic()
        for minute in range(1, minutes + 1):
            used, before, behind = common.cpu_seconds(node), robot.health, 0.0
            for message in itertools.islice(frames, 60 * rate):
                robot.until(lambda due=start + sent / rate: time.monotonic() >= due)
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
