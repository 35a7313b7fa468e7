"""Parameters of the pose."""

from dataclasses import dataclass

from .declare import parameter


@dataclass(frozen=True, kw_only=True)
class PoseConfig:
    """Pose"""

    depth_units_per_metre: float = parameter(
        1000.0,
        "Scale of 16-bit depth images. Floats are always metres.",
        (1.0, 100000.0),
    )
    tum_depth_units_per_metre: float = parameter(
        5000.0,
        "The same for TUM folders. `depth_units_per_metre` overrides it when that is given by "
        "`--set`, or is not 1000.",
        (1.0, 100000.0),
    )
    depth_registered: bool = parameter(
        False,
        "Take depth as registered to the image, even if its frame id or its CameraInfo differs.",
    )
    pose_frame: str = parameter(
        "camera",
        "Give metric poses between the cameras' optical frames, or between the robot's body "
        "frames where the mounting is known.",
        choices=("camera", "body"),
    )
    body_frame: str = parameter(
        "base_link", "The body's frame in the transforms, unless odometry names its own."
    )
    odom_frame: str = parameter(
        "",
        "Take odometry from the transforms, from this frame to `body_frame`. Empty takes it from "
        "the topic `odom`, or from `--odometry`.",
    )
    camera_mounting: str = parameter(
        "",
        "The camera's optical frame in the body frame, as 'x y z qx qy qz qw' in metres. Empty "
        "takes it from the transforms, or else from the calibration file.",
    )
    calibration_file: str = parameter(
        "",
        "A calibration of ROS, EuRoC, Kalibr, OpenCV, ORB-SLAM or VINS, used instead of "
        "camera_info. `{camera}` in the path stands for the camera's name.",
    )
    rectified: bool = parameter(
        False,
        "The images are rectified, so a calibration's projection matrix applies. Topics with "
        "`rect` in their name are taken to be.",
    )
    max_drift_fraction: float = parameter(
        0.0,
        "A hard limit for identical rooms: refuse a loop that odometry contradicts by more than "
        "this part of the way travelled since, plus `drift_slack_metres`. 0 leaves only the "
        "automatic check of `check_odometry`.",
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
