"""Parameters of the pose."""

from dataclasses import dataclass

from .declare import parameter


@dataclass(frozen=True, kw_only=True)
class PoseConfig:
    """Pose"""

    depth_units_per_metre: float = parameter(
        1000.0,
        "Scale of 16-bit depth images. Floats are always metres. TUM folders are read at 5000.",
        (1.0, 100000.0),
    )
    pose_frame: str = parameter(
        "camera",
        "Give metric poses between the cameras' optical frames, or between the robot's body "
        "frames where the mounting is known.",
        choices=("camera", "body"),
    )
    body_frame: str = parameter(
        "base_link", "The body's frame in the static transforms, unless odometry names its own."
    )
    camera_mounting: str = parameter(
        "",
        "The camera's optical frame in the body frame, as 'x y z qx qy qz qw' in metres. Empty "
        "takes it from the static transforms.",
    )
    calibration_file: str = parameter(
        "",
        "A ROS calibration YAML or a EuRoC sensor.yaml, used instead of camera_info. `{camera}` "
        "in the path stands for the camera's name.",
    )
    rectified: bool = parameter(
        False,
        "The images are rectified, so a calibration's projection matrix applies. Topics with "
        "`rect` in their name are taken to be.",
    )
    max_drift_fraction: float = parameter(
        0.0,
        "Refuse a loop that odometry contradicts by more than this part of the way travelled "
        "since, plus `drift_slack_metres`. 0 switches the check off.",
        (0.0, 1.0),
        live=True,
    )
    drift_slack_metres: float = parameter(
        5.0,
        "Contradiction that is always allowed. Without a metric pose it must cover how far apart "
        "two views of one place can be.",
        (0.0, 1000.0),
        live=True,
    )
    sync_tolerance_seconds: float = parameter(
        0.02,
        "Largest difference between the stamps of an image and its depth or right image. "
        "0 pairs only equal stamps.",
        (0.0, 10.0),
    )
