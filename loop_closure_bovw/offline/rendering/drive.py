"""A drive around a block of houses, and the bag that a robot would record of it."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from ...geometry.camera import Camera
from ...geometry.pose import from_numbers, inverse, moved_by, to_numbers
from .scene import Panel, Scene, wall
from .textures import facade, plain

CAMERA = Camera((512, 384), (380.0, 380.0, 255.5, 191.5))
BODY_T_CAMERA = from_numbers([0.2, 0, 1.4, -0.5, 0.5, -0.5, 0.5])  # level, looking ahead
START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 250_000_000


def block(seed: int = 0, camera: Camera = CAMERA) -> Scene:
    """A street that runs around a square block, between two rings of facades."""
    seeds = itertools.count(1000 * seed)
    panels = [Panel((-14, 14, 0), (28, 0, 0), (0, -28, 0), plain(next(seeds)))]
    for half, count in ((14, 7), (4.5, 2)):
        for quarter in range(4):
            ends = (np.linspace(-half, half, count + 1) * 1j + half) * 1j**quarter
            for a, b in itertools.pairwise(ends):
                number = next(seeds)
                height = 4 + number * 7 % 3
                panels.append(wall((a.real, a.imag), (b.real, b.imag), height, facade(number)))
    return Scene(panels, camera)


def laps(count: float, frames_per_lap: int = 100) -> list[np.ndarray]:
    """world_T_body along the street. The line wanders, so no lap repeats another."""
    poses = []
    for frame in range(round(count * frames_per_lap)):
        angle = 2 * np.pi * frame / frames_per_lap
        radius = 9 + 0.4 * np.sin(1.5 * angle + 1)
        heading = angle + np.pi / 2 + 0.05 * np.sin(2.5 * angle)
        place = [radius * np.cos(angle), radius * np.sin(angle), 0]
        poses.append(from_numbers([*place, 0, 0, np.sin(heading / 2), np.cos(heading / 2)]))
    return poses


def drifted(
    poses: list[np.ndarray],
    seed: int = 0,
    per_metre: float = 0.004,
    up: Sequence[float] = (0, 0, 1),
) -> list[np.ndarray]:
    """The poses as odometry would give them: noisy, and turning `per_metre` radians too much."""
    rng, way = np.random.default_rng(seed), [poses[0]]
    for before, after in itertools.pairwise(poses):
        step = inverse(before) @ after
        bias = np.append(np.zeros(3), up @ after[:3, :3])  # about the world's vertical
        error = bias + rng.normal(0, (1, 1, 1, 0.2, 0.2, 0.2))
        way.append(moved_by(way[-1] @ step, per_metre * np.linalg.norm(step[:3, 3]) * error))
    return way


def write_bag(
    path: Path,
    scene: Scene,
    poses: list[np.ndarray],
    odometry: list[np.ndarray],
    start_ns: int = START_NS,
) -> None:
    """A ROS 2 bag with JPEG images, camera_info, odometry and the camera's mounting."""
    store = get_typestore(Stores.ROS2_HUMBLE)

    def make(kind: str, *values: Any) -> Any:
        return store.types[kind.replace("/", "/msg/")](*values)

    def header(stamp: int, frame: str) -> Any:
        time = make("builtin_interfaces/Time", *divmod(stamp, 10**9))
        return make("std_msgs/Header", time, frame)

    def rigid(kind: str, vector: str, matrix: np.ndarray) -> Any:
        numbers = to_numbers(matrix)
        place = make(f"geometry_msgs/{vector}", *numbers[:3])
        return make(f"geometry_msgs/{kind}", place, make("geometry_msgs/Quaternion", *numbers[3:]))

    camera, zero = scene.camera, make("geometry_msgs/Vector3", 0, 0, 0)
    twist = make("geometry_msgs/Twist", zero, zero)
    still = make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
    matrices = camera.matrix.ravel(), np.eye(3).ravel(), np.c_[camera.matrix, np.zeros(3)].ravel()
    lens = camera.model, np.array(camera.distortion or [0.0] * 5), *matrices
    whole = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    with Writer(path, version=8) as bag:
        connections = {}

        def write(topic: str, stamp: int, message: Any) -> None:
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, message.__msgtype__, typestore=store)
            bag.write(connections[topic], stamp, store.serialize_cdr(message, message.__msgtype__))

        mounting, body = rigid("Transform", "Vector3", BODY_T_CAMERA), header(start_ns, "base_link")
        link = make("geometry_msgs/TransformStamped", body, "camera", mounting)
        write("/tf_static", start_ns, make("tf2_msgs/TFMessage", [link]))
        for frame, (truth, believed) in enumerate(zip(poses, odometry, strict=True)):
            stamp, pose = start_ns + frame * PERIOD_NS, rigid("Pose", "Point", believed)
            pose = make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
            moving = make("nav_msgs/Odometry", header(stamp, "odom"), "base_link", pose, still)
            write("/odom", stamp, moving)
            optical = header(stamp, "camera")
            info = make("sensor_msgs/CameraInfo", optical, *camera.size[::-1], *lens, 0, 0, whole)
            write("/camera_info", stamp, info)
            jpeg = cv2.imencode(".jpg", scene.render(truth @ BODY_T_CAMERA)[0])[1].ravel()
            image = make("sensor_msgs/CompressedImage", optical, "jpeg", jpeg)
            write("/image/compressed", stamp, image)
