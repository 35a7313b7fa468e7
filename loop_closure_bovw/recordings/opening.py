"""Any recording, by its path alone."""

from dataclasses import replace
from pathlib import Path

from ..config import Config
from ..errors import BovwError
from ..inputs.odometry import Mountings, read_trajectory
from .bag_files import storage_files
from .bags import open_bag
from .folders import open_folder, open_video
from .recording import Recording


def open_recording(
    path: Path, config: Config, topic: str | None = None, odometry: str | None = None
) -> Recording:
    """`topic` chooses among a bag's images. `odometry` is a pose file or a topic.

    An empty `odometry` takes a bag's only odometry topic, if it has one.
    """
    if not path.exists():
        raise BovwError(f"{path} does not exist")
    trajectory = read_trajectory(Path(odometry)) if odometry and Path(odometry).is_file() else None
    if files := storage_files(path.parent if path.name == "metadata.yaml" else path):
        return open_bag(path, files, config, topic, trajectory or odometry)
    if odometry and trajectory is None:
        raise BovwError(f"--odometry {odometry} is not a file, and {path} has no topics")
    recording = open_folder(path, config) if path.is_dir() else open_video(path, config)
    mounting, encoded_frames = (
        Mountings(config).body_T_camera("camera", "body"),
        recording.encoded_frames,
    )
    if mounting is not None:
        recording.encoded_frames = lambda: (
            replace(encoded, sensors=replace(encoded.sensors, body_T_camera=mounting))
            for encoded in encoded_frames()
        )
    recording.odometry = trajectory
    return recording
