"""Parameters of the map."""

from dataclasses import dataclass

from .declare import parameter


@dataclass(frozen=True, kw_only=True)
class MapConfig:
    """Map"""

    memory_limit_megabytes: float = parameter(
        1000.0,
        "Memory for keyframes and their index. Past it the most redundant keyframes are "
        "forgotten.",
        (1.0, 200000.0),
    )
