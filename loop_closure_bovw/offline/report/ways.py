"""The trajectories that a report shows, each broken wherever nobody drove."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...graph.graph import MAP_PART, Graph
from ..history import History, Record
from ..optimize import ground_plane
from .page import way

Places = Mapping[int, np.ndarray]  # by the index of a frame


@dataclass
class Ways:
    odometry: Places = field(default_factory=dict)
    corrected: Places = field(default_factory=dict)
    earlier: Graph = field(default_factory=Graph)  # of the map, before the run

    def drawn(self, history: History) -> dict[str, Any]:
        rows = self.earlier.parts == MAP_PART
        mapped = self.earlier.poses[rows, :3, 3]
        plane = plane_of([*self.odometry.values(), *self.corrected.values(), *mapped])
        # Frames with odometry but no pose in the map, during which the robot was lost.
        lost = np.cumsum([n not in self.corrected for n in self.odometry]).tolist()
        known = {keyframe.id for keyframe in history.earlier}
        ids = self.earlier.vertices["id"][rows].tolist()
        keys = [history.index(number) if number in known else None for number in ids]
        breaks = dict(zip(self.odometry, lost, strict=True))
        return {
            "odometry": run_way(self.odometry, history.records, plane),
            "corrected": run_way(self.corrected, history.records, plane, breaks),
            "map": way(keys, mapped, self.earlier.pieces[rows].tolist(), plane),
        }


def plane_of(places: Sequence[np.ndarray]) -> list[int]:
    return ground_plane(np.array(places)) if len(places) else [0, 1]


def run_way(
    places: Places, records: Sequence[Record], plane: list[int], breaks: Mapping[int, int] = {}
) -> dict[str, Any]:
    """It breaks with the session, with the odometry's stretch, and where `breaks` changes."""
    pieces = [(records[n].session, records[n].stretch, breaks.get(n)) for n in places]
    return way(list(places), np.array(list(places.values())), pieces, plane)


def true_way(places: Places, records: Sequence[Record]) -> dict[str, Any]:
    pieces = [(records[n].session, n - row) for row, n in enumerate(places)]
    points = list(places.values())
    return way(list(places), np.array(points), pieces, plane_of(points))
