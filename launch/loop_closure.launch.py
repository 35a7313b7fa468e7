"""The loop-closure node, optionally with a bag to play and RViz."""

from pathlib import Path

from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    OpaqueFunction,
    RegisterEventHandler,
)
from launch.conditions import IfCondition
from launch.event_handlers import OnProcessIO
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from launch import LaunchDescription

CONFIG = Path(__file__).parent.parent / "config"
TOPICS = ("image", "camera_info", "depth", "right/image", "right/camera_info", "odom")
ARGUMENTS = {
    **{topic.replace("/", "_"): (topic, f"The topic to use for {topic}.") for topic in TOPICS},
    "namespace": ("", "The node's namespace."),
    "params_file": (str(CONFIG / "default.yaml"), "A ROS 2 params file."),
    "use_sim_time": ("", "true or false. By default true with a bag, or as params_file says."),
    "bag": ("", "A bag to play once the node is ready."),
    "rviz": ("false", "Whether to start RViz."),
}


def actions(context):
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    params_file = Path(given["params_file"]).expanduser()
    if not params_file.is_file():  # launch_ros would only warn, and run on the defaults
        raise FileNotFoundError(f"params_file {params_file} does not exist")
    simulated = given["use_sim_time"].lower() or ("true" if given["bag"] else "")
    clock = [{"use_sim_time": simulated in ("true", "1")}] if simulated else []
    node = Node(
        package="loop_closure_bovw",
        executable="loop_closure_node",
        name="loop_closure",
        namespace=given["namespace"],
        parameters=[str(params_file), *clock],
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
    # The first start compiles for a while. The delay lets the node find the bag's publishers.
    command = ["ros2", "bag", "play", given["bag"], "--clock", "--delay", "2"]
    waiting = [ExecuteProcess(cmd=command, output="screen")] if given["bag"] else []

    def play_when_ready(output):
        return waiting.pop() if waiting and b"Ready, with" in output.text else None

    ready = OnProcessIO(target_action=node, on_stdout=play_when_ready, on_stderr=play_when_ready)
    return [RegisterEventHandler(ready), node, rviz]


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=meaning)
        for name, (default, meaning) in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=actions)])
