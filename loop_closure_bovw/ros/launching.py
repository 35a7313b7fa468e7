"""What the launch files share: every parameter is an argument, over a params file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch.launch_description import LaunchDescription
from launch.substitutions import LaunchConfiguration
from launch_ros.parameter_descriptions import ParameterValue

from ..config import NEAR_MISS, PARAMETERS, Config, nearest_name
from ..config.files import parse_value

Arguments = Mapping[str, tuple[str, str]]  # by name: the default and the meaning
Actions = Callable[[Any, dict[str, str], Path, dict[str, Any]], list[Any]]


def description(own: Arguments, params_file: Path, actions: Actions) -> Any:
    """`actions` gets the context, all arguments, the params file and the parameters over it."""
    arguments = {
        **own,
        "params_file": (str(params_file), "A ROS 2 params file."),
        **{name: ("", f"{p.meaning} Overrides params_file.") for name, p in PARAMETERS.items()},
    }

    def resolved(context: Any) -> list[Any]:
        given = {name: LaunchConfiguration(name).perform(context) for name in arguments}
        file = Path(given["params_file"]).expanduser()
        if not file.is_file():  # launch_ros would only warn, and run on the defaults
            raise FileNotFoundError(f"params_file {file} does not exist")
        # They may be meant for a launch file that includes this one.
        others = sorted(name for name in context.launch_configurations if name not in arguments)
        unknown = LogInfo(msg=f"These arguments are not the node's: {', '.join(others)}")
        return [unknown] * bool(others) + actions(context, given, file, _parameters(given, others))

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=meaning)
        for name, (default, meaning) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=resolved)])


def _parameters(given: dict[str, str], others: list[str]) -> dict[str, Any]:
    """Those that are given as arguments. One of `others` that is nearly our name is refused."""
    values = {name: parse_value(name, given[name]) for name in PARAMETERS if given[name]}
    config = Config().updated(values | {n: None for n in others if nearest_name(n, NEAR_MISS)})
    return {name: _typed(getattr(config, name)) for name in values}


def _typed(value: Any) -> Any:
    """launch_ros reads a bare text as YAML again, so that a map named 2024 would be a number."""
    if isinstance(value, tuple):
        return list(value)
    return ParameterValue(value, value_type=str) if isinstance(value, str) else value
