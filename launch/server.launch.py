"""The server that holds a fleet's shared map."""

from pathlib import Path

from launch_ros.actions import Node

from loop_closure_bovw.ros.launching import description

CONFIG = Path(__file__).parent.parent / "config"


def actions(_context, _given, params_file, overrides):
    server = Node(
        package="loop_closure_bovw",
        executable="loop_closure_server",
        parameters=[str(params_file), *[overrides] * bool(overrides)],
        output="screen",
        # It solves the whole graph once more as it ends, and launch would kill it after 10 s.
        sigkill_timeout="120",
    )
    return [server]


def generate_launch_description():
    return description({}, CONFIG / "default.yaml", actions)
