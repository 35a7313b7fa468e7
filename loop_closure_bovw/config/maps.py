"""Parameters of the map."""

from dataclasses import dataclass

from .declare import parameter


@dataclass(frozen=True, kw_only=True)
class MapConfig:
    """Map"""

    map_file: str = parameter(
        "", "The map file to create or to carry on with. Empty keeps the map in memory only."
    )
    localise_only: bool = parameter(False, "Find loops in `map_file` without changing it.")
    vocabulary_file: str = parameter(
        "", "A file from `bovw map vocabulary`, or any map, whose vocabulary starts a new map."
    )
    freeze_vocabulary: bool = parameter(False, "Split no more words.")
    store_pictures: bool = parameter(
        False,
        "Keep a small picture of each keyframe in the map. Without it a map holds no imagery.",
    )
    memory_limit_megabytes: float = parameter(
        1000.0,
        "Memory for keyframes and their index. Past it the most redundant keyframes are forgotten.",
        (1.0, 200000.0),
    )
