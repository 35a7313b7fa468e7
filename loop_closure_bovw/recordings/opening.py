"""Any recording, by its path alone."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..config import Config
from ..errors import BovwError
from ..inputs.body import given_mounting
from ..inputs.frames import EncodedFrame
from ..inputs.odometry import Trajectory, read_trajectory
from .bag_files import storage_files
from .bags import Topics, open_bag
from .folders import open_folder
from .recording import Recording
from .video import open_video

_NO_POSE = "The image has no odometry. The pose file has none around its stamp."
log = logging.getLogger(__name__)


def open_recording(
    path: Path,
    config: Config,
    topic: str | None = None,
    odometry: str | None = None,
    depth_topic: str | None = None,
    right_topic: str | None = None,
) -> Recording:
    """The topics choose among a bag's images. `odometry` is a pose file or a topic.

    An empty `odometry` takes a bag's only odometry topic, if it has one, and "none" takes none.
    """
    if not path.exists():
        raise BovwError(f"{path} does not exist")
    if odometry and odometry.lower() == "none":
        config, odometry = replace(config, odom_frame=""), None
    if odometry and config.odom_frame:
        log.warning("odom_frame does not apply, because --odometry is given.")
        config = replace(config, odom_frame="")
    trajectory = read_trajectory(Path(odometry)) if odometry and Path(odometry).is_file() else None
    if files := storage_files(path.parent if path.name == "metadata.yaml" else path):
        wanted = Topics(topic, depth_topic, right_topic, None if trajectory else odometry)
        recording = open_bag(path, files, config, wanted, needs_mounting=bool(trajectory))
    else:
        if odometry and trajectory is None:
            raise BovwError(f"--odometry {odometry} is not a file, and {path} has no topics")
        recording = open_folder(path, config) if path.is_dir() else open_video(path, config)
        of_bags = {"--topic": topic, "--depth-topic": depth_topic, "--right-topic": right_topic}
        for name, value in (of_bags | {"odom_frame": config.odom_frame}).items():
            if value:
                log.warning("%s does not apply to %s, which is not a bag.", name, path)
    if config.second_image not in ("auto", "none", recording.second_image):
        log.warning("second_image is %s, but %s has no such images.", config.second_image, path)
    if trajectory and trajectory.by_position:
        _check_length(trajectory, recording, f"--odometry {odometry}")
    _add_poses(recording, trajectory, config)
    recording.max_rate_hz = config.max_rate_hz
    return recording


def _check_length(trajectory: Trajectory, recording: Recording, source: str) -> None:
    poses, frames = len(trajectory.numbers), recording.length
    if poses != frames and recording.kind != "video":  # whose length is an estimate
        raise BovwError(
            f"{source} has no stamps, so it needs a pose for each frame; "
            f"it has {poses}, and {recording.path} has {frames} frames"
        )


def _add_poses(recording: Recording, trajectory: Trajectory | None, config: Config) -> None:
    """Give the frames the mounting that the user has set, and the odometry of a pose file."""
    given, plain_frames = given_mounting(config), recording.encoded_frames
    if given is None and trajectory is None:
        return
    of_format = trajectory.body_T_camera if trajectory else None

    def encoded_frames() -> Iterator[EncodedFrame]:
        for position, frame in enumerate(plain_frames()):
            sensors = frame.sensors
            mountings = given, sensors.body_T_camera, of_format
            mounting = next((m for m in mountings if m is not None), None)
            sensors = replace(sensors, body_T_camera=mounting)
            if trajectory:
                sensors = replace(sensors, odom_T_body=trajectory.at(frame.stamp_ns, position))
                needed = sensors.calibration and not (frame.depth or frame.right)
                if needed and sensors.odom_T_body is None:
                    sensors = replace(sensors, fault=sensors.fault or _NO_POSE)
            yield replace(frame, sensors=sensors)

    recording.encoded_frames = encoded_frames
    recording.has_odometry |= trajectory is not None
