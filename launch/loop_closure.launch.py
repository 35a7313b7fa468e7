"""The loop-closure node, optionally with a bag to play and RViz."""

import os
from pathlib import Path

from launch.actions import ExecuteProcess, RegisterEventHandler
from launch.conditions import IfCondition
from launch.event_handlers import OnProcessIO
from launch_ros.actions import Node

from loop_closure_bovw.ros.fast_dds import fast_dds_profile
from loop_closure_bovw.ros.launching import description

CONFIG = Path(__file__).parent.parent / "config"
TOPICS = ("image", "camera_info", "depth", "right/image", "right/camera_info", "odom")
ARGUMENTS = {
    **{topic.replace("/", "_"): (topic, f"The topic to use for {topic}.") for topic in TOPICS},
    "namespace": ("", "The node's namespace."),
    "use_sim_time": ("", "true or false. By default true with a bag, or as params_file says."),
    "bag": ("", "A bag to play once the node is ready."),
    "rviz": ("false", "Whether to start RViz, and publish the pictures of matches for it."),
}


def actions(context, given, params_file, overrides):
    simulated = given["use_sim_time"].lower() or ("true" if given["bag"] else "")
    clock = [{"use_sim_time": simulated in ("true", "1")}] if simulated else []
    if IfCondition(given["rviz"]).evaluate(context):
        overrides.setdefault("publish_match_images", True)
    node = Node(
        package="loop_closure_bovw",
        executable="loop_closure_node",
        name="loop_closure",
        namespace=given["namespace"],
        parameters=[str(params_file), *clock, *[overrides] * bool(overrides)],
        remappings=[(topic, given[topic.replace("/", "_")]) for topic in TOPICS],
        output="screen",
    )
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"],
        arguments=["-d", str(CONFIG / "loop_closure.rviz")],
        parameters=clock,
        remappings=[("odom", given["odom"])],
        condition=IfCondition(given["rviz"]),
    )
    if given["bag"] and not Path(given["bag"]).expanduser().exists():
        raise FileNotFoundError(f"the bag {given['bag']} does not exist")
    # The first start compiles for a while. The delay lets the node find the bag's publishers.
    command = [
        "ros2",
        "bag",
        "play",
        str(Path(given["bag"]).expanduser()),
        "--clock",
        "--delay",
        "2",
    ]
    profile = fast_dds_profile(os.environ).environment
    player = ExecuteProcess(cmd=command, output="screen", additional_env=profile)
    waiting = [player] if given["bag"] else []

    def play_when_ready(output):
        return waiting.pop() if waiting and b"Ready, with" in output.text else None

    ready = OnProcessIO(target_action=node, on_stdout=play_when_ready, on_stderr=play_when_ready)
    return [RegisterEventHandler(ready), node, rviz]


def generate_launch_description():
    return description(ARGUMENTS, CONFIG / "default.yaml", actions)
