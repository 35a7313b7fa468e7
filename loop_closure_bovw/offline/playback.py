"""Recordings played through a detector."""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from tqdm import tqdm

from ..config import Config
from ..config.declare import parameters_of
from ..config.node import NodeConfig
from ..detector import LoopDetector
from ..outcome import Outcome
from ..recordings.recording import RATE_LIMITED, DecodedFrame, Recording

T = TypeVar("T")
MAX_NAMED_FAULTS = 10
log = logging.getLogger(__name__)


def progress(items: Iterable[T], total: int | None, name: str, unit: str = "frame") -> Iterable[T]:
    """With a bar on standard error, which is drawn seldom if that is a log file."""
    return tqdm(items, name, total, unit=unit, mininterval=0.1 if sys.stderr.isatty() else 10)


@contextmanager
def gentle_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C sets the event, so that work can stop between frames. A second one stops at once."""
    stop = threading.Event()

    def handle(*_: Any) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    on_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, handle) for n in (signal.SIGINT, signal.SIGTERM) if on_main}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def note_unused(config: Config, command: str, *names: str) -> None:
    """Say which of the node's parameters, and of these, are set in vain."""
    node_only = *parameters_of(NodeConfig), "publish_transform", "seed_initial_pose", "map_frame"
    names += (
        () if command in ("replay", "explain") else ("correct_drift", "motion", "store_pictures")
    )
    unused = [name for name in config.changed() if name in (*node_only, *names)]
    if unused:
        log.warning("These parameters do not apply to bovw %s: %s.", command, ", ".join(unused))


def frames_of(recording: Recording) -> Iterator[DecodedFrame]:
    """With a progress bar, and with depth in metres where the layout has its own scale."""
    frames = recording.frames(recording.depth_units_per_metre)
    yield from progress(frames, recording.length, recording.path.name)


def play(
    detector: LoopDetector,
    recordings: Sequence[Recording],
    on_rate_limited: Callable[[DecodedFrame], None] = lambda _: None,
) -> Iterator[tuple[DecodedFrame, Outcome]]:
    """Each recording as a session of its own. Faults of single frames are named once."""
    named: set[str] = set()
    for recording in recordings:
        detector.new_session()
        for frame in frames_of(recording):
            if frame.image is RATE_LIMITED:
                on_rate_limited(frame)
                continue
            detector.on_stage("reading")
            outcome = detector.process(
                frame.image,
                frame.stamp_ns,
                frame.sensors,
                frame_id=frame.frame_id,
                position=frame.position,
            )
            refusal = outcome.refusal
            if refusal and refusal.stage in ("image", "stamp"):
                cause = refusal.what if refusal.stage == "image" else refusal.stage
                if len(named) < MAX_NAMED_FAULTS and cause not in named:
                    named.add(cause)
                    log.warning("Skipped frame %d: %s", frame.position, refusal)
            yield frame, outcome
