"""Refused frames judged a second time, to learn which parameter stands in their way."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ..config import Config
from ..detector import LoopDetector
from ..maps.keyframe import Frame, Keyframe
from ..maps.selection import Lookup
from ..outcome import Refusal
from ..recognition.decision import Decision
from ..recognition.pace import Pace
from ..recognition.state import State

# Live parameters that can refuse a frame, and whether a higher value is the stricter. The early
# ones act on every frame, and the late ones only where the refusal names them.
EARLY = {
    "min_loop_age_seconds": True,
    "max_candidates": False,
    "match_ratio": False,
    "ransac_threshold_pixels": False,
    "min_inliers": True,
}
LATE = {"max_vertical_shift": False, "min_confidence": True, "max_drift_fraction": True}
DEFAULTS = Config()


class Rescue(NamedTuple):
    """A loop that a refused frame closes with some parameters at their defaults."""

    names: tuple[str, ...]
    match: Frame


def stricter(values: Mapping[str, Any]) -> list[str]:
    """The parameters that refuse more than their defaults would."""
    return [
        name
        for name, higher in (EARLY | LATE).items()
        if values[name] != (default := getattr(DEFAULTS, name))
        and (values[name] > default) == higher
    ]


def change_text(name: str, old: float, new: float) -> str:
    return f"{'lower' if new < old else 'raise'} {name} from {old:g} to {new:g}"


class TrialDetector(LoopDetector):
    """Gives the same outcomes. Recognition changes nothing, so it can be asked more than once."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.rescue: Rescue | None = None  # of the last frame
        self.tries: Callable[[Frame], bool] = lambda _: True
        # Told of each frame and its candidates' ids, while the map is as that frame found it.
        self.on_recognised: Callable[[Lookup, State, list[int]], None] = lambda *_: None
        self.insists: Callable[[Frame], bool] = lambda _: False  # on searching a frame
        self.insisted: list[Frame] = []  # which would have been skipped
        self._strict = stricter(vars(config))

    def process(self, *arguments: Any, **named: Any) -> Any:
        self.rescue = None
        return super().process(*arguments, **named)

    def _skip(self, frame: Frame, *given: Any) -> Pace | None:
        pace = super()._skip(frame, *given)
        if pace and self.insists(frame):
            self.insisted.append(frame)
            return None
        return pace

    def _recognise(self, query: Keyframe, *given: Any) -> tuple[Lookup, Decision, State]:
        lookup, decision, state = super()._recognise(query, *given)
        self.on_recognised(lookup, state, [c.match.id for c in decision.candidates])
        if decision.refusal and self._might_pass(decision.refusal) and self.tries(query.frame):
            self.rescue = self._rescue(query, *given)
            self.on_stage("advice")
        return lookup, decision, state

    def _might_pass(self, refusal: Refusal) -> bool:
        hopeless = refusal.stage == "confidence" and (refusal.value or 0) < DEFAULTS.min_confidence
        named = refusal.parameter in self._strict and not hopeless
        return named or any(name in EARLY for name in self._strict)

    def _rescue(self, *given: Any) -> Rescue | None:
        """With no parameter among them that the loop can do without."""
        names = self._strict
        if (match := self._match(names, *given)) is None:
            return None
        for name in self._strict:
            fewer = [other for other in names if other != name]
            if fewer and (found := self._match(fewer, *given)):
                names, match = fewer, found
        return Rescue(tuple(names), match)

    def _match(self, names: list[str], *given: Any) -> Frame | None:
        config, on_stage = self.config, self.on_stage
        self.config = replace(config, **{name: getattr(DEFAULTS, name) for name in names})
        self.on_stage = lambda _: None
        try:
            loop = super()._recognise(*given)[1].loop
        finally:
            self.config, self.on_stage = config, on_stage
        return loop.match if loop else None
