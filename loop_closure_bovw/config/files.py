"""ROS 2 params files, read and written."""

import fnmatch
import json
import logging
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from ..errors import BovwError
from . import PARAMETERS, SECTIONS, Config
from .declare import parameters_of
from .text import read_yaml

NODE_NAME = "loop_closure"
_ROS_KEYS = ("use_sim_time", "qos_overrides", "start_type_description_service")


def is_ros_key(name: str) -> bool:
    return name.split(".")[0] in _ROS_KEYS


def load_config(path: Path | None, settings: Sequence[str] = ()) -> Config:
    """The defaults, under a params file, under NAME=VALUE settings."""
    config = Config()
    if path is not None:
        values = _values_in(path)
        try:
            config = config.updated(values)
        except BovwError as error:
            raise BovwError(f"{path}: {error}") from None
    given = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise BovwError(f"--set takes NAME=VALUE, not {setting!r}")
        given[name] = parse_value(name, text)
    # A file may list the default without meaning it, but a setting is meant for every input.
    if "depth_units_per_metre" in given:
        given.setdefault("tum_depth_units_per_metre", given["depth_units_per_metre"])
    return config.updated(_typed(given))


def parse_value(name: str, text: str) -> Any:
    """A parameter's value as typed on a command line."""
    if name in PARAMETERS and not isinstance(PARAMETERS[name].default, str):
        with suppress(yaml.YAMLError):
            return _typed({name: yaml.safe_load(text)})[name]
    return text


def params_text(config: Config) -> str:
    """Every parameter with its meaning, as a file for the node and for `bovw`.

    The map is left out, or whoever loads the file would write to a map that they never named.
    """
    lines = ["/**:", "  ros__parameters:"]
    if config.map_file:
        lines.insert(0, f"# The map_file {json.dumps(config.map_file)} is left out of this file.")
        config = config.without_map()
    for section in SECTIONS:
        lines += ["", f"    # ---- {section.__doc__} ----"]
        for name, declared in parameters_of(section).items():
            words = f"{declared.meaning} {declared.allowed}".strip()
            comment = textwrap.wrap(words, 96, initial_indent="    # ", subsequent_indent="    # ")
            lines += [
                "",
                *comment,
                f"    {name}: {json.dumps(getattr(config, name), ensure_ascii=False)}",
            ]
    return "\n".join(lines) + "\n"


def _values_in(path: Path) -> dict[str, Any]:
    content = read_yaml(path)
    sections = list(_sections(content, ""))
    if not sections:
        return _typed(content)
    ours = [(node, values) for node, values in sections if _names_us(node)]
    if not ours:
        logging.getLogger(__name__).warning("%s has no section /** or %s.", path, NODE_NAME)
    merged: dict[str, Any] = {}
    for node, values in sorted(ours, key=lambda section: "*" not in section[0]):
        if not isinstance(values, dict | None):
            raise BovwError(f"{path}: ros__parameters of {node} must hold lines of name: value")
        merged |= values or {}
    return _typed(merged)


def _sections(content: dict[Any, Any], node: str, depth: int = 8) -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if key == "ros__parameters":
            yield node, value
        elif isinstance(value, dict) and depth:
            yield from _sections(value, f"{node}/{key}", depth - 1)


def _names_us(node: str) -> bool:
    return fnmatch.fnmatchcase(NODE_NAME, node.rpartition("/")[2] or "*")


def _typed(values: dict[Any, Any]) -> dict[str, Any]:
    """Without ROS's own keys. PyYAML takes 1e-3 for text, where ROS reads a number."""
    typed = {str(name): value for name, value in values.items() if not is_ros_key(str(name))}
    for name, value in typed.items():
        if (
            isinstance(value, str)
            and name in PARAMETERS
            and type(PARAMETERS[name].default) is float
        ):
            with suppress(ValueError):
                typed[name] = float(value)
    return typed
