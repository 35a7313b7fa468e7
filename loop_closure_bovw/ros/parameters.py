"""The configuration as ROS parameters."""

from collections.abc import Callable
from typing import Any

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from ..config import NEAR_MISS, PARAMETERS, Config, nearest_name
from ..config.files import is_ros_key
from ..errors import BovwError


def declare(node: Node) -> Config:
    """Check what the node was given, and declare every parameter with its descriptor.

    The node must have been made to declare its overrides by itself: that is how they are seen.
    """
    overrides: dict[str, Any] = node.get_parameters_by_prefix("")
    given = {name: p.value for name, p in overrides.items() if not is_ros_key(name)}
    foreign = sorted(
        name for name in given if name not in PARAMETERS and not nearest_name(name, NEAR_MISS)
    )
    config = Config().updated({name: value for name, value in given.items() if name not in foreign})
    if foreign:
        node.get_logger().warning(
            f"Ignoring parameters that are not this node's: {', '.join(foreign)}"
        )
    for name in PARAMETERS:
        if name in given:
            node.undeclare_parameter(name)
        value = getattr(config, name)
        value = list(value) if isinstance(value, tuple) else value
        node.declare_parameter(name, value, _descriptor(name), ignore_override=True)
    changed = ", ".join(f"{name} = {value}" for name, value in config.changed().items())
    node.get_logger().info(f"Parameters that are not the default: {changed or 'none'}")
    return config


def follow_changes(node: Node, retune: Callable[..., None]) -> None:
    """Pass on what is set while running. `retune` raises BovwError to refuse."""

    def on_set(parameters: list[Parameter]) -> SetParametersResult:
        values: dict[str, Any] = {p.name: p.value for p in parameters if not is_ros_key(p.name)}
        try:
            retune(**values)
        except BovwError as error:
            return SetParametersResult(successful=False, reason=str(error))
        for name, value in values.items():
            node.get_logger().info(f"{name} is now {value}")
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(on_set)


def _descriptor(name: str) -> ParameterDescriptor:
    declared = PARAMETERS[name]
    is_float = isinstance(declared.default, float)
    descriptor = ParameterDescriptor(
        description=declared.meaning,
        additional_constraints=declared.allowed,
        read_only=not declared.live,
        dynamic_typing=is_float,  # so that 1 is taken for 1.0
    )
    if declared.limits:
        low, high = declared.limits
        if is_float:
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        else:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    return descriptor
