"""A bag as a recording: choosing its topics and putting their messages together."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..config import Config
from ..errors import BovwError
from ..geometry.camera import Camera
from ..geometry.sensors import Sensors
from ..inputs.calibration import configured_calibration, from_camera_info, is_rectified
from ..inputs.images import decode, stamp_ns
from ..inputs.odometry import Mountings, Trajectory
from .bag_files import Bag
from .recording import EncodedFrame, Loader, Recording, nearest

_IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_POSES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
)


def open_bag(
    path: Path,
    files: list[Path],
    config: Config,
    topic: str | None,
    odometry: Trajectory | str | None,
) -> Recording:
    """`odometry` is a trajectory or the name of a topic."""
    bag = Bag(files)
    images = [name for name, kind in bag.topics.items() if kind in _IMAGES]
    topic = _chosen(path, images, topic)
    trajectory = _trajectory(bag, path, odometry) if isinstance(odometry, str) else odometry
    info, given = _info_topic(bag, topic), configured_calibration(config)
    camera = given or _first_camera(bag, topic, config)
    depth_topic = _depth_topic(bag, images, topic) if camera else None
    right_topic = (
        _right_of(topic) if camera and not depth_topic and _right_of(topic) in images else None
    )
    right_camera = _first_camera(bag, right_topic, config) if right_topic else None
    mountings = Mountings(config)
    for message in bag.only("/tf_static"):
        mountings.add_message(message)

    body = trajectory.body_frame if trajectory else ""
    mounting = cache(partial(mountings.body_T_camera, body_frame=body))

    def partners(name: str | None) -> Iterator[tuple[int, Loader]]:
        messages = bag.only(name) if name else ()
        return ((stamp_ns(m.header.stamp), partial(decode, m)) for m in messages)

    def encoded_frames() -> Iterator[EncodedFrame]:
        tolerance = config.sync_tolerance_seconds * 1e9
        depth = nearest(partners(depth_topic), tolerance)
        right = nearest(partners(right_topic if right_camera else None), tolerance)
        sensors, stamp = Sensors(camera, right_calibration=right_camera), 0
        for name, message in bag.messages([topic] if given or not info else [topic, info]):
            if name != topic:
                if message is not None:
                    sensors = replace(
                        sensors, calibration=from_camera_info(message, is_rectified(topic, config))
                    )
            elif message is None:
                yield EncodedFrame(stamp, _unreadable)
            else:
                stamp, frame_id = stamp_ns(message.header.stamp), message.header.frame_id
                mounted = replace(sensors, body_T_camera=mounting(frame_id))
                yield EncodedFrame(
                    stamp, partial(decode, message), mounted, depth(stamp), right(stamp), frame_id
                )

    return Recording(path, "bag", bag.counts[topic], encoded_frames, topic, trajectory)


def _unreadable() -> np.ndarray:
    raise BovwError("the message is damaged")


def _right_of(topic: str) -> str | None:
    return topic.replace("left", "right") if "left" in topic else None


def _is_depth(topic: str) -> bool:
    """Some drivers call the whole device a depth camera, so only the last names count."""
    names = topic.lower().removesuffix("/compressed").split("/")[-2:]
    return any("depth" in name and "camera" not in name for name in names)


def _named(topics: list[str], wanted: str) -> str | None:
    name = wanted.strip("/")
    spellings = name, f"{name}/compressed"
    return next((t for spelling in spellings for t in topics if t.strip("/") == spelling), None)


def _chosen(path: Path, images: list[str], wanted: str | None) -> str:
    if not images:
        raise BovwError(f"the bag {path} has no Image or CompressedImage messages")
    # Depth, the right of a stereo pair and a compressed twin only accompany a camera.
    partners = {other for name in images for other in (_right_of(name), f"{name}/compressed")}
    cameras = [name for name in images if not _is_depth(name) and name not in partners] or images
    if wanted is None and len(cameras) == 1:
        return cameras[0]
    if wanted and (found := _named(images, wanted)):
        return found
    problem = f"has no images on {wanted}" if wanted else "has several image topics"
    options = "  ".join(f"--topic {shlex.quote(name)}" for name in images)
    raise BovwError(f"the bag {path} {problem}; choose one:  {options}")


def _info_topic(bag: Bag, topic: str) -> str | None:
    base = topic.removesuffix("/compressed").removesuffix("/compressedDepth")
    for name in (f"{base}/camera_info", "".join(base.rpartition("/")[:2]) + "camera_info"):
        if bag.topics.get(name) == "sensor_msgs/msg/CameraInfo":
            return name
    return None


def _first_camera(bag: Bag, topic: str, config: Config) -> Camera | None:
    info = _info_topic(bag, topic)
    message = next(bag.only(info), None) if info else None
    return None if message is None else from_camera_info(message, is_rectified(topic, config))


def _depth_topic(bag: Bag, images: list[str], topic: str) -> str | None:
    """Depth is registered to an image when both are in one optical frame."""

    def frame_of(name: str) -> Any:
        return next((message.header.frame_id for message in bag.only(name)), None)

    depths = [name for name in images if _is_depth(name) and name != topic]
    registered = [name for name in depths if frame_of(name) == frame_of(topic)]
    return max(
        registered, key=lambda name: len({*name.split("/")} & {*topic.split("/")}), default=None
    )


def _trajectory(bag: Bag, path: Path, wanted: str) -> Trajectory | None:
    topics = [name for name, kind in bag.topics.items() if kind in _POSES]
    if not wanted:  # never a bare pose topic, which may well be the ground truth
        odometry = [name for name in topics if bag.topics[name] == _POSES[0]]
        return _trajectory(bag, path, odometry[0]) if len(odometry) == 1 else None
    topic = _named(topics, wanted)
    if topic is None:
        have = ", ".join(topics) or "none"
        raise BovwError(
            f"--odometry {wanted} is no file, and no pose topic of {path}, which has: {have}"
        )
    trajectory = Trajectory()
    for message in bag.only(topic):
        trajectory.add_message(message)
    return trajectory
