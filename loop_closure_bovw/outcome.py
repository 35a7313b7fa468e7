"""What the detector says about a frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from .config import Config
from .geometry.evidence import FLOW, Evidence
from .geometry.pose import Pose
from .maps.keyframe import Frame

# The stages that can refuse a frame, in the order in which it meets them, and what governs each.
STAGES = {
    "image": "",
    "stamp": "session_jump_seconds",
    "skipped": "max_skip_seconds",
    "features": "",
    "recent": "min_loop_age_seconds",
    "retrieval": "scoring",
    "matching": "match_ratio",
    "geometry": "min_inliers",
    "level": "max_vertical_shift",
    "confidence": "min_confidence",
    "odometry": "max_drift_fraction",
}


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why there is no loop."""

    stage: str  # one of STAGES
    what: str  # in a sentence
    value: float | None = None  # as measured
    parameter: str = ""  # that governs the stage
    limit: float | None = None  # its value

    @classmethod
    def by(cls, config: Config, name: str, what: str, value: float, stage: str = "") -> "Refusal":
        """By a parameter, in its own stage unless given. `what` has a {} for value and limit."""
        limit, stage = getattr(config, name), stage or next(s for s in STAGES if STAGES[s] == name)
        shown = f"{value:.6g}" if f"{value:.6g}" != f"{limit:g}" or value == limit else value
        return cls(stage, what.format(shown, f"{limit:g}"), value, name, limit)

    def __str__(self) -> str:
        bound = f" ({self.parameter} is {self.limit:g})" if self.limit is not None else ""
        return f"{self.stage}: {self.what}{bound}"


@dataclass(frozen=True, slots=True)
class Candidate:
    """A keyframe that was checked by geometry."""

    match: Frame
    similarity: float
    evidence: Evidence
    confidence: float  # 0 to 1
    refusal: Refusal | None
    # (M, 4) float32: x and y of each inlier in the query image, then in the matched one
    points: np.ndarray = field(compare=False, repr=False)
    # What speaks for and against it as the next match of a revisit; see recognition.revisit
    along: Mapping[str, float] | None = field(default=None, compare=False, repr=False)

    @property
    def recogniser(self) -> str:
        """Which found it: "corners" or "network"."""
        return self.evidence.recogniser


@dataclass(frozen=True, slots=True)
class Loop:
    """A verified revisit."""

    query: Frame
    match: Frame
    confidence: float  # 0 to 1, higher is surer
    similarity: float
    evidence: Evidence
    pose: Pose  # match_T_query
    published: bool  # False for one that would only repeat the last edge of a pose graph
    match_odom_T_body: np.ndarray | None = field(default=None, compare=False, repr=False)
    overrules: str = ""  # what odometry has against it, if a long revisit has outweighed that

    @property
    def inliers(self) -> int:
        return self.evidence.inliers

    @property
    def followed(self) -> bool:
        """Was it carried over from the last frame, and not searched for? It then has no pose."""
        return self.evidence.model == FLOW

    @property
    def recogniser(self) -> str:
        """Which found it: "corners" or "network"."""
        return self.evidence.recogniser


@dataclass(frozen=True, slots=True)
class Outcome:
    """Either `loop` or `refusal` is set."""

    frame: Frame
    loop: Loop | None = None
    refusal: Refusal | None = None
    candidates: tuple[Candidate, ...] = ()  # the most confident first
    feature_count: int = 0
    stored: bool = False  # as a keyframe, under `frame.id`
    # Keyframe ids and their similarities, in no order, the recent past included.
    similar: tuple[np.ndarray, np.ndarray] = field(
        default=(np.empty(0, np.int64), np.empty(0)), compare=False, repr=False
    )
    stretch: int = 0  # counts the resets and jumps of this session's odometry
    # For the pose graph, just after such a jump: the pose from the last keyframe before it.
    link: Loop | None = field(default=None, compare=False, repr=False)

    @property
    def reason(self) -> str:
        """Why there is no loop; empty if there is one."""
        return str(self.refusal or "")


def best_candidate(outcome: Outcome) -> Candidate | None:
    """The one that closed the loop, or else the most confident."""
    loop = outcome.loop
    return next((c for c in outcome.candidates if not loop or c.evidence is loop.evidence), None)
