"""The pose graph: correcting drift, joining sessions, localising. Only `solver` imports GTSAM."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..detector import LoopDetector
    from .recorder import GraphRecorder


def open_graph(detector: "LoopDetector") -> "GraphRecorder":
    """What takes a detector's outcomes: a DriftCorrector with `correct_drift`, else a recorder."""
    if detector.config.correct_drift:
        from .corrector import DriftCorrector

        return DriftCorrector(detector)
    from .recorder import GraphRecorder

    return GraphRecorder(detector)
