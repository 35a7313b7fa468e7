"""A robot's pose in the frame that it shares with others."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..detector import LoopDetector
from ..geometry.pose import inverse
from ..graph.corrector import DriftCorrector
from ..graph.recorder import Fix
from ..maps.keyframe import IDS_PER_SESSION
from ..maps.records import Origin, Vertex


class FleetCorrector(DriftCorrector):
    """The robot solves its own graph, and the server only says where one keyframe of it lies.

    So the robot's own loops go on correcting it without the server, also after a restart.
    """

    def __init__(self, detector: LoopDetector) -> None:
        super().__init__(detector)
        origins = sorted(self._store.records.origins.values(), key=lambda origin: -origin.id)
        self._anchors = tuple(o for o in origins if o.map_T_anchor is not None)  # newest first
        self._worked_out: tuple[object, object] = None, None  # for this bearing and these anchors
        self._part, self._fleet_T_own = 0, None

    def anchor(self, origin: Origin) -> None:
        """Any thread may call it."""
        self._anchors = origin, *(other for other in self._anchors if other.id != origin.id)

    def path(self, session: int) -> np.ndarray:
        if self._fleet_T_own is None:
            return super().path(session)
        graph = self.graph
        vertices = graph.vertices[(graph.sessions == session) & (graph.parts == self._part)]
        vertices["map_T_body"] = self._fleet_T_own @ vertices["map_T_body"]
        return vertices

    def _fix(self, vertex: Vertex, bearing: Any) -> Fix | None:
        anchors = self._anchors
        if self._worked_out[0] is not bearing or self._worked_out[1] is not anchors:
            self._worked_out = bearing, anchors
            self._part, self._fleet_T_own = self._placed(vertex, anchors) if anchors else (0, None)
        if self._fleet_T_own is not None:
            bearing = replace(bearing, lost="", map_T_odom=self._fleet_T_own @ bearing.map_T_odom)
        return super()._fix(vertex, bearing)

    def _placed(self, vertex: Vertex, anchors: tuple[Origin, ...]) -> tuple[int, Any]:
        """The part of its own graph that the robot is in, and where an anchor puts that."""
        graph = self.graph
        ids = graph.vertices["id"]
        part = int(graph.parts[np.searchsorted(ids, vertex.id, "right") - 1])
        for origin in anchors:
            for row in np.flatnonzero(ids == origin.id * IDS_PER_SESSION + origin.anchor):
                if graph.parts[row] == part:
                    return part, origin.map_T_anchor @ inverse(graph.poses[row])
        return part, None
