"""Every parameter, declared once, in a section for each part of the product."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..errors import BovwError
from .colour import ColourConfig
from .declare import parameters_of
from .detection import DetectionConfig
from .graph import GraphConfig
from .maps import MapConfig
from .network import NetworkConfig
from .node import InputConfig, NodeConfig
from .pose import PoseConfig

SECTIONS = (
    DetectionConfig,
    ColourConfig,
    NetworkConfig,
    PoseConfig,
    MapConfig,
    GraphConfig,
    InputConfig,
    NodeConfig,
)


@dataclass(frozen=True, kw_only=True)
class Config(
    NodeConfig,
    InputConfig,
    GraphConfig,
    MapConfig,
    PoseConfig,
    NetworkConfig,
    ColourConfig,
    DetectionConfig,
):
    """The settings of the library, the command and the node. Checked when made."""

    def __post_init__(self) -> None:
        for name, declared in PARAMETERS.items():
            object.__setattr__(self, name, declared.checked(name, getattr(self, name)))

    def updated(self, values: Mapping[str, Any]) -> "Config":
        """A copy with these values. An unknown name is refused, naming the nearest real one."""
        for name in values:
            if name not in PARAMETERS:
                raise BovwError(f"unknown parameter {name!r}; the nearest is {nearest_name(name)}")
        return replace(self, **values)

    def retuned(self, values: Mapping[str, Any]) -> "Config":
        """Like `updated`, for a running detector: only live parameters may change."""
        config = self.updated(values)
        for name in values:
            if not PARAMETERS[name].live:
                raise BovwError(f"{name} cannot change while running")
        return config

    def without_map(self) -> "Config":
        """A copy that names no map file, and has no setting that would need one."""
        frozen = self.freeze_vocabulary and bool(self.vocabulary_file)
        return replace(self, map_file="", localise_only=False, freeze_vocabulary=frozen)

    def changed(self) -> dict[str, Any]:
        """The values that are not the default."""
        values = {name: getattr(self, name) for name in PARAMETERS}
        return {name: v for name, v in values.items() if v != PARAMETERS[name].default}


PARAMETERS = parameters_of(Config)
NEAR_MISS = 0.87  # likeness to one of our names at which a key is a typo, not another program's


def nearest_name(name: str, likeness: float = 0.0) -> str | None:
    """The parameter spelt most like `name`, if it is at least this alike (0 to 1)."""
    return next(iter(difflib.get_close_matches(str(name).lower(), PARAMETERS, 1, likeness)), None)
