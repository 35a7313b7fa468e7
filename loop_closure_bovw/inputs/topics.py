"""ROS's conventions for the names of a camera's topics."""

import re

POSE_TYPES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
)


def plain_name(topic: str) -> str:
    """With a leading slash, and without the ending that image_transport adds."""
    return re.sub(r"/(compressed|compressedDepth)$", "", "/" + topic.strip("/"))


def info_topics(image_topic: str) -> list[str]:
    """Where the CameraInfo of an image topic may be: below it, or beside it."""
    name = plain_name(image_topic)
    return [f"{name}/camera_info", f"{name.rpartition('/')[0]}/camera_info"]


def transform_topics(image_topic: str, name: str) -> list[str]:
    """`tf` or `tf_static` in each namespace that holds the image topic, the root first."""
    parts = plain_name(image_topic).split("/")
    return ["/".join([*parts[:depth], name]) for depth in range(1, len(parts))]
