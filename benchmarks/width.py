"""Wall time of every command on a short and a ten times longer drive, and of each encoding."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import click
import common
import cv2
import numpy as np

from loop_closure_bovw import Config, LoopDetector
from loop_closure_bovw.geometry.pose import inverse, transform
from loop_closure_bovw.inputs.images import decode, eight_bit
from loop_closure_bovw.offline.rendering import drive
from loop_closure_bovw.recordings.opening import open_recording
from loop_closure_bovw.warmup import warm_up

# Each with its bytes per pixel.
ENCODINGS = {"mono8": 1, "mono16": 2, "32FC1": 4, "bgr8": 3, "rgb8": 3, "rgba8": 4, "yuyv": 2}
ENCODINGS |= {"bayer_rggb8": 1, "bayer_rggb16": 2, "nv12": 1}
COMMANDS = (
    "replay bag --out run --odometry /odom --map street.map",
    "replay bag --out other --set correct_drift=true",
    "replay images --out other",
    "replay video.avi --out other",
    "replay stereo --out other",
    "replay images --out other --set features=sift",
    "evaluate run --truth run/odometry.txt",
    "optimize run",
    "map info street.map",
    "map view street.map --out street.html",
    "map export street.map --out exported",
    "map edit street.map --out edited.map",
    "explain bag 199 --out why",
    "map merge street.map street.map --out merged.map",
    "tune bag --out tuned.yaml",
    "places bag --out places",
    "descriptor collect bag --out patches",
    "descriptor train patches --out mine.json",
    "descriptor evaluate patches",
)


def seconds(command: str, folder: Path) -> float:
    start, bovw = time.perf_counter(), Path(sys.executable).with_name("bovw")
    options = {"cwd": folder, "env": os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}}
    subprocess.run([bovw, *command.split()], check=True, capture_output=True, **options)
    return time.perf_counter() - start


def record(folder: Path, frames: int) -> Path:
    """One drive as a bag, a folder of images, a video and a stereo sequence."""
    (folder / "images").mkdir(parents=True)
    poses = drive.laps(2, frames // 2)
    drive.write_bag(folder / "bag", drive.block(5), poses, drive.drifted(poses))
    codec = cv2.VideoWriter.fourcc(*"MJPG")
    video = cv2.VideoWriter(str(folder / "video.avi"), codec, 4, drive.CAMERA.size)
    for frame in open_recording(folder / "bag", Config()).frames():
        cv2.imwrite(str(folder / f"images/{frame.position}.jpg"), frame.image)
        video.write(frame.image)
    video.release()
    record_stereo(folder / "stereo", poses)
    return folder


def record_stereo(folder: Path, poses: list[np.ndarray]) -> None:
    """In KITTI's layout."""
    scene, lines = drive.block(5), []
    for number, offset in enumerate((0, 0.5)):
        (folder / f"image_{number}").mkdir(parents=True)
        place = transform(np.eye(3), np.array([offset, 0, 0]))
        projection = drive.CAMERA.matrix @ inverse(place)[:3]
        lines.append(f"P{number}: " + " ".join(map(str, projection.ravel())))
        for n, pose in enumerate(poses):
            image = scene.render(pose @ drive.BODY_T_CAMERA @ place)[0]
            cv2.imwrite(str(folder / f"image_{number}/{n}.jpg"), image)
    (folder / "calib.txt").write_text("\n".join(lines))


def overhead_of_replay(folder: Path) -> None:
    start = time.perf_counter()
    frames = common.load(folder / "bag")
    decoding = time.perf_counter() - start
    detecting = common.play(LoopDetector(), frames).seconds.sum()
    whole = seconds("replay bag --out other", folder)
    print(f"JPEG bag: decoding {decoding:.1f} s, detecting {detecting:.1f} s, replay {whole:.1f} s")


def frame_sizes(folder: Path) -> None:
    images = [frame.image for frame in common.load(folder / "bag")]
    for size in ((160, 120), (640, 480), (1920, 1080), (3840, 2160)):
        detector, used = LoopDetector(), 0.0
        for number, image in enumerate(cv2.resize(image, size) for image in images):
            start = time.process_time()
            detector.process(image, number * drive.PERIOD_NS)
            used += time.process_time() - start
        print(f"{size[0]}x{size[1]} colour: {1e3 * used / len(images):.2f} ms a frame")


def to_image(message: SimpleNamespace) -> np.ndarray:
    return eight_bit(decode(message))


def encodings() -> None:
    data = np.random.default_rng(0).integers(60, size=1280 * 720 * 4, dtype=np.uint8)
    for name, size in ENCODINGS.items():
        layout = {"width": 1280, "height": 720, "step": 1280 * size, "is_bigendian": 0}
        work = partial(to_image, SimpleNamespace(encoding=name, data=data, **layout))
        print(f"1280x720 {name}: {1e3 * min(timeit.repeat(work, number=1, repeat=20)):.2f} ms")


@click.command()
@click.argument("data", type=Path)
def main(data: Path) -> None:
    warm_up(Config())
    warm_up(Config(features="sift"))
    encodings()
    with tempfile.TemporaryDirectory() as scratch:
        short, long = (record(Path(scratch, str(frames)), frames) for frames in (200, 2000))
        frame_sizes(short)
        overhead_of_replay(long)
        lip6 = data.resolve() / "lip6_outdoor"
        for command in ("--help", f"tune {lip6} --truth {lip6}/revisits.csv --out lip6.yaml"):
            print(f"{command.replace(str(lip6), lip6.name)}: {seconds(command, short):.2f} s")
        for command in COMMANDS:
            times = " and ".join(f"{seconds(command, folder):.1f} s" for folder in (short, long))
            print(f"{command}: {times}", flush=True)


if __name__ == "__main__":
    main()
