"""The loop-closure node, optionally with a bag to play and RViz."""

import os
from pathlib import Path

from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    LogInfo,
    OpaqueFunction,
    RegisterEventHandler,
)
from launch.conditions import IfCondition
from launch.event_handlers import OnProcessIO
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription
from loop_closure_bovw.config import NEAR_MISS, PARAMETERS, Config, nearest_name
from loop_closure_bovw.config.files import parse_value
from loop_closure_bovw.ros.large_images import large_image_profile

CONFIG = Path(__file__).parent.parent / "config"
TOPICS = ("image", "camera_info", "depth", "right/image", "right/camera_info", "odom")
ARGUMENTS = {
    **{topic.replace("/", "_"): (topic, f"The topic to use for {topic}.") for topic in TOPICS},
    "namespace": ("", "The node's namespace."),
    "params_file": (str(CONFIG / "default.yaml"), "A ROS 2 params file."),
    "use_sim_time": ("", "true or false. By default true with a bag, or as params_file says."),
    "bag": ("", "A bag to play once the node is ready."),
    "rviz": ("false", "Whether to start RViz, and publish the pictures of matches for it."),
    **{name: ("", f"{p.meaning} Overrides params_file.") for name, p in PARAMETERS.items()},
}


def parameters(given, others):
    """Those that are given as arguments. One of `others` that is nearly our name is refused."""
    values = {name: parse_value(name, given[name]) for name in PARAMETERS if given[name]}
    config = Config().updated(values | {n: None for n in others if nearest_name(n, NEAR_MISS)})
    # launch_ros reads a bare text as YAML again, so that a map named 2024 would become a number.
    return {name: typed(getattr(config, name)) for name in values}


def typed(value):
    if isinstance(value, tuple):
        return list(value)
    return ParameterValue(value, value_type=str) if isinstance(value, str) else value


def actions(context):
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    params_file = Path(given["params_file"]).expanduser()
    if not params_file.is_file():  # launch_ros would only warn, and run on the defaults
        raise FileNotFoundError(f"params_file {params_file} does not exist")
    simulated = given["use_sim_time"].lower() or ("true" if given["bag"] else "")
    clock = [{"use_sim_time": simulated in ("true", "1")}] if simulated else []
    others = sorted(name for name in context.launch_configurations if name not in ARGUMENTS)
    overrides = parameters(given, others)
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
    profile = large_image_profile(os.environ).environment
    player = ExecuteProcess(cmd=command, output="screen", additional_env=profile)
    waiting = [player] if given["bag"] else []

    def play_when_ready(output):
        return waiting.pop() if waiting and b"Ready, with" in output.text else None

    ready = OnProcessIO(target_action=node, on_stdout=play_when_ready, on_stderr=play_when_ready)
    # They may be meant for a launch file that includes this one.
    unknown = LogInfo(msg=f"These arguments are not the loop-closure node's: {', '.join(others)}")
    return [*[unknown] * bool(others), RegisterEventHandler(ready), node, rviz]


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=meaning)
        for name, (default, meaning) in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=actions)])
