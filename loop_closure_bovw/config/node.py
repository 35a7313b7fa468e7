"""Parameters of the input, and those that only the ROS 2 node uses."""

from dataclasses import dataclass

from .declare import parameter

BURST = 16  # images that the middleware may hand over at once, so the queue holds as many


@dataclass(frozen=True, kw_only=True)
class InputConfig:
    """Input"""

    second_image: str = parameter(
        "auto",
        "What is paired with each image. `auto` takes `depth` or `right/image` if there is one.",
        choices=("auto", "none", "depth", "right"),
    )
    max_rate_hz: float = parameter(
        0.0,
        "Most frames taken from each camera per second of stamp time. 0 takes all.",
        (0.0, 1000.0),
        live=True,
    )


@dataclass(frozen=True, kw_only=True)
class NodeConfig:
    """Node only"""

    cameras: tuple[str, ...] = parameter(
        ("",), "Cameras that feed the map. The topics of camera `rear` are `rear/image` and so on."
    )
    reliability: str = parameter(
        "auto",
        "Of the image subscriptions. `auto` follows the publisher.",
        choices=("auto", "reliable", "best_effort"),
    )
    # As many as the middleware may hand over at once, after it has repaired a loss.
    queue_size: int = parameter(
        BURST, "Frames that may wait for the detector. Past it the oldest is dropped.", (1, 1000)
    )
    keyframe_topic: str = parameter(
        "",
        "Process only the images whose stamps a SLAM system announces here, in a Header or any "
        "message that has one.",
    )
    publish_match_images: bool = parameter(
        False, "Publish a side-by-side picture of each published loop on `~/match_image`."
    )
    robot_name: str = parameter(
        "",
        "Join the fleet of `loop_closure_server` under this name, which no other robot may have. "
        "Empty works alone.",
    )
    lio_sam_topic: str = parameter(
        "lio_loop/loop_closure_detection",
        "Where the two stamps of each loop go for LIO-SAM. Empty switches it off.",
    )
