"""Counts and messages that the node's threads share."""

import threading
from collections import Counter, deque
from collections.abc import Callable

MAX_DISTINCT_MESSAGES = 100
LATENCIES = 1000  # the latest frames


class Counters:
    def __init__(self, warn: Callable[[str], object]) -> None:
        self._warn = warn
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._refusals: Counter[str] = Counter()
        self._pose_reasons: Counter[str] = Counter()
        self._latencies: deque[float] = deque(maxlen=LATENCIES)
        self._said: set[str] = set()

    def count(self, name: str, times: int = 1) -> None:
        with self._lock:
            self._counts[name] += times

    def processed(self, latency: float, refused_by: str | None) -> None:
        with self._lock:
            self._counts["processed"] += 1
            self._latencies.append(latency)
            if refused_by:
                self._refusals[refused_by] += 1

    def weaker_pose(self, reason: str) -> None:
        """Count why a loop is not metric, and say so when that reason becomes the commonest."""
        with self._lock:
            self._pose_reasons[reason] += 1
        if reason == self.commonest_pose_reason:
            self.say_once(f"Loops without a metric pose mostly have this reason: {reason}")

    @property
    def commonest_pose_reason(self) -> str:
        with self._lock:
            return next((reason for reason, _ in self._pose_reasons.most_common(1)), "none")

    def say_once(self, message: str, kind: str | None = None) -> None:
        """Warn, unless that has been done for this message, or this kind of message."""
        with self._lock:
            if (kind or message) in self._said or len(self._said) >= MAX_DISTINCT_MESSAGES:
                return
            self._said.add(kind or message)
        self._warn(message)

    def snapshot(self) -> tuple[Counter[str], Counter[str], list[float]]:
        """Counts, refusals by stage, and the latest latencies in seconds."""
        with self._lock:
            return self._counts.copy(), self._refusals.copy(), list(self._latencies)
