"""`bovw explain`: a recording replayed up to one frame, and what each stage made of that."""

import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from ...config import Config
from ...errors import BovwError
from ...maps.keyframe import Keyframe
from ...maps.reader import read_map
from ...maps.selection import Lookup
from ...outcome import Outcome, best_candidate
from ...recognition.state import State
from ...recordings.recording import DecodedFrame, Recording
from ...warmup import warm_up
from ..edit import edit
from ..output import check_folder, claim_folder
from ..playback import note_unused, play
from ..trials import TrialDetector
from ..weighing import Scales
from .pair import Moment, Pair, judge_pair
from .pictures import mask_picture, matches_picture, stored_image
from .sentences import frame_lines, pair_lines

RESULTS = "explanation.txt", "matches.png", "mask.png"


def explain(
    recordings: Sequence[Recording],
    config: Config,
    frames: tuple[int, int | None],
    out: Path,
    before_session: int | None = None,
) -> str:
    """Write the results into `out` and return the text. The frames are of the last recording."""
    *match, query = sorted(number for number in frames if number is not None)
    recording = recordings[-1]
    if query in match:
        raise BovwError(f"both frames are {query}; name two different ones, or only one")
    if recording.kind != "video" and recording.length is not None and query >= recording.length:
        raise _past_end(recording, query, recording.length)
    note_unused(config, "explain")
    check_folder(out, "explain", RESULTS)
    with _with_map_copy(config, before_session) as copied:
        detector = TrialDetector(copied)
        with detector:
            warm_up(config)
            watcher = _Watcher(detector, query, match[0] if match else None)
            outcome, frame = watcher.play(recordings)

    lines, pictures = [], {}
    if frames[0] != query:
        lines += [f"A loop leads back in time, so frame {query} is held against {frames[0]}.", ""]
    for skipped in detector.insisted:
        why = "for max_skip_seconds, but it is searched here"
        lines += [f"A replay skips frame {skipped.position} {why}.", ""]
    scales, moment, pair = Scales(detector.weights, detector.patch_weights), watcher.moment, None
    lines += frame_lines(outcome, moment, detector.rescue, scales, config)
    if moment and isinstance(frame.image, np.ndarray):
        pictures["mask.png"] = mask_picture(frame.image, moment)
        if pair := watcher.pair:
            lines += ["", *pair_lines(pair, outcome, moment, scales, config)]
        elif watcher.other:
            corners = f"frame {match[0]} has only {len(watcher.other.features)} corners"
            lines += ["", f"The pair cannot be judged: the map is empty, and {corners}."]
        elif best := best_candidate(outcome):
            pair = Pair(watcher.candidates[best.match.id], best)
        if pair:
            source = watcher.sources.get(pair.match.frame.session)
            images = frame.image, _image(source, pair.match)
            pictures["matches.png"] = matches_picture(images, moment.query, pair, config)
    claim_folder(out, "explain", RESULTS)
    (out / "explanation.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    for name, picture in pictures.items():
        (out / name).write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    written = (str(out / name) for name in ("explanation.txt", *pictures))
    return "\n".join([*lines, "", f"Wrote {', '.join(written)}"])


class _Watcher:
    """Plays up to the query, and looks at it while the map is as the query has found it."""

    def __init__(self, detector: TrialDetector, query: int, match: int | None) -> None:
        self.moment: Moment | None = None
        self.pair: Pair | None = None
        self.candidates: dict[int, Keyframe] = {}  # of the query, with their descriptors
        self.sources: dict[int, Recording] = {}  # by session
        self._detector, self._query, self._match = detector, query, match
        self.other: Keyframe | None = None  # the frame to hold the query against
        self._place: int | None = None  # the keyframe at which the camera saw that

    def play(self, recordings: Sequence[Recording]) -> tuple[Outcome, DecodedFrame]:
        detector, last, length = self._detector, recordings[-1], 0
        detector.tries = lambda _: False
        for recording in recordings[:-1]:
            for _, outcome in play(detector, [recording]):
                self.sources[outcome.frame.session] = recording
        detector.tries = lambda frame: frame.position == self._query
        detector.insists = lambda frame: frame.position in (self._query, self._match)
        detector.on_recognised = self._look
        for frame, outcome in play(detector, [last], self._left_out):
            self.sources[outcome.frame.session], length = last, frame.position + 1
            if frame.position == self._query:
                return outcome, frame
            if frame.position == self._match and self.other is None:
                raise BovwError(f"frame {frame.position} was skipped. {outcome.reason}")
            if frame.position <= (self._match or 0) and (outcome.stored or outcome.loop):
                at = outcome.loop.match if outcome.loop and not outcome.stored else outcome.frame
                self._place = at.id
        raise _past_end(last, self._query, length)

    def _left_out(self, frame: DecodedFrame) -> None:
        if frame.position in (self._query, self._match):
            raise BovwError(
                f"max_rate_hz leaves out frame {frame.position}; name another, or set it to 0"
            )

    def _look(self, lookup: Lookup, state: State, checked: list[int]) -> None:
        if lookup.query.frame.position == self._match:
            self.other = lookup.query
        if lookup.query.frame.position == self._query:
            self.moment = Moment.of(lookup, state)
            self.candidates = {n: k for n in checked if (k := lookup.map.described(n))}
            if self.other:
                self.pair = judge_pair(self.other, self._place, lookup, state, self._detector)


@contextmanager
def _with_map_copy(config: Config, before_session: int | None) -> Iterator[Config]:
    """Parameters with which a detector cannot change the user's map."""
    if before_session is not None and not config.map_file:
        raise BovwError("--before-session needs --map")
    if not config.map_file or (config.localise_only and before_session is None):
        yield config
        return
    path = Path(config.map_file).expanduser()
    with read_map(path) as file:
        later = [n for n in file.sessions if before_session is not None and n >= before_session]
    with tempfile.TemporaryDirectory() as folder:
        edit(path, copy := Path(folder) / "copy.map", later)
        yield replace(config, map_file=str(copy))


def _image(recording: Recording | None, keyframe: Keyframe) -> np.ndarray:
    """Read again from its recording, since only the query shows which is needed."""
    if recording is None:
        return stored_image(keyframe)
    (encoded,) = deque(islice(recording.encoded_frames(), keyframe.frame.position + 1), 1)
    if isinstance(image := encoded.load()[0], BovwError):
        raise image
    return image


def _past_end(recording: Recording, frame: int, length: int) -> BovwError:
    return BovwError(f"there is no frame {frame}: {recording.path} has {length}, numbered from 0")
