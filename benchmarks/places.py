"""Every route on which the decision is fitted and scored, by the place that it shows."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import common
import cv2
import look_alikes
import numpy as np

from loop_closure_bovw import Config, Sensors
from loop_closure_bovw.features.front_end import FrameFeatures, FrontEnd, make_extractor
from loop_closure_bovw.offline.rendering.textures import facade
from loop_closure_bovw.offline.truth import Truth
from loop_closure_bovw.recordings.recording import DecodedFrame

# Of the first pass of a sequence: its frames, and how many of them apart two views still overlap.
ONE_WAY = {
    "lip6_outdoor": (slice(0, 440, 2), 25),
    "kitti00_third": (slice(0, 300, 2), 16),
    "rtabmap_samples": (slice(0, 38), 7),
    "gardens_day": (slice(0, 200), 20),
    "gardens_night": (slice(200, 400), 20),
    "alberta_dusk": (slice(0, 140), 13),
    "corridor_one_way": (slice(0, 111), 9),
}
# Where the second pass begins, and the frames that are left out of the first at a time.
GAPS = {"lip6_outdoor": (460, 60), "rtabmap_samples": (40, 10), "alberta_dusk": (140, 35)}
GAPS |= dict.fromkeys(("gardens_day", "gardens_night"), (200, 35))
POSTERS = ("oxford_affine/bikes/img1.*", "oxford_affine/boat/img1.*", "oxford_affine/ubc/img1.*")
POSTER_SHARES = (0.25, 0.4, 0.5)


@dataclass(frozen=True)
class Trial:
    name: str
    place: str
    frames: list[tuple[FrameFeatures, int, Sensors]]
    truth: Truth
    cuts: frozenset[int] = frozenset()  # frames that begin a session

    @property
    def kind(self) -> str:
        """A sequence's name, what was made of it, or what was rendered."""
        return self.name.rpartition(", ")[2] if ", " in self.name else self.name.partition(" ")[0]


def trials(data: Path, config: Config) -> Iterator[Trial]:
    """The sequences, what is made of their first passes, and the rendered look-alikes."""
    trial, made = partial(_trial, config), partial(_made, config)
    posters = [cv2.imread(str(next(data.glob(pattern)))) for pattern in POSTERS]
    for seed, (name, place) in enumerate(common.SEQUENCES.items()):
        frames = _plain(loaded := common.load(data / name))
        yield (whole := trial(name, place, frames, truth := common.truth_of(data / name)))
        if name in GAPS:
            second, gap = GAPS[name]
            yield _with_gaps(whole, gap, 0)
            kept = _carried_off(second)
            carried = [(frames[n][0], frames[at][1], frames[n][2]) for at, n in enumerate(kept)]
            cut = [*range(second // 2), *range(second, second + len(kept) - second // 2)]
            yield trial(f"{name}, carried off", place, carried, _only(truth, kept), cut)
        if name not in ONE_WAY:
            continue
        part, reach = ONE_WAY[name]
        images = [np.atleast_3d(frame.image) * np.ones(3, np.uint8) for frame in loaded[part]]
        yield made(f"{name}, in pieces", place, look_alikes.in_pieces(images, reach))
        yield made(f"{name}, mirrored", place, look_alikes.mirrored(images[:50], reach))
        yield made(f"{name}, again", place, look_alikes.again(images[:30], reach, seed))
        if name == "corridor_one_way":
            yield made(f"{name}, twice", place, look_alikes.walked_twice(images, reach))
        changes = {kind: look_alikes.on_the_lens(kind, seed) for kind in ("text", "dirt", "noise")}
        for n, share in enumerate(POSTER_SHARES, seed):
            changes[f"poster {share:.0%}"] = look_alikes.poster(posters[n % 3], share, seed)
        for kind, change in changes.items():
            yield made(f"{name}, {kind}", place, look_alikes.in_spells(images[:60], reach, change))
    photos = [cv2.imread(str(path)) for path in sorted(data.glob("oxford_affine/*/img1.*"))]
    for seed in range(6):
        painted = [
            np.vstack(
                [np.hstack([facade(900 * seed + 4 * n + k + j) for k in (0, 1)]) for j in (0, 2)]
            )
            for n in range(4)
        ]
        yield made(
            f"flight {seed}",
            "flight",
            look_alikes.flight(photos[seed // 2 :: 2][:4] if seed % 2 else painted, seed),
        )
    for make in look_alikes.RENDERED:
        for seed in range(6):
            yield made(f"{make.__name__} {seed}", make.__name__, route := make(seed))
        again = look_alikes.again(route.images[: route.revisit_from // 2], 5, seed)
        yield made(f"{make.__name__}, again", make.__name__, replace(again, reach=np.inf))
    for seed in range(6, 18):  # few rooms have a view that is nearly all one fitting
        yield made(f"room {seed}", "room", look_alikes.room(seed))


def unseen_trials(data: Path, config: Config) -> Iterator[Trial]:
    """Other gaps and other seeds than those of the fit. Choose nothing on these."""
    for name, (_, gap) in GAPS.items():
        frames, truth = _plain(common.load(data / name)), common.truth_of(data / name)
        whole = _trial(config, name, common.SEQUENCES[name], frames, truth)
        for part, phase in itertools.product((0.6, 0.9, 1.1, 1.6), (0, 1)):
            yield _with_gaps(whole, round(part * gap), phase)
    for make, seed in itertools.product(look_alikes.RENDERED, range(100, 124)):
        yield _made(config, f"{make.__name__} {seed}", make.__name__, make(seed))


def _plain(frames: Sequence[DecodedFrame]) -> list[tuple]:
    return [(frame.image, frame.stamp_ns, frame.sensors.calibration) for frame in frames]


def _trial(
    config: Config, name: str, place: str, frames: list, truth: Truth, order: Sequence[float] = ()
) -> Trial:
    front_end = FrontEnd(config, make_extractor(config))
    seen = [
        (front_end.extract(image, stamp), stamp, Sensors(camera)) for image, stamp, camera in frames
    ]
    return Trial(name, place, seen, truth, _cuts(order))


def _made(config: Config, name: str, place: str, route: look_alikes.Route) -> Trial:
    frames = [(image, n * 10**9, None) for n, image in enumerate(route.images)]
    order = route.positions if route.in_sessions else ()
    return _trial(config, name, place, frames, route.truth(), order)


def _cuts(order: Sequence[float]) -> frozenset[int]:
    return frozenset(np.flatnonzero(np.diff(order) != 1) + 1)


def _with_gaps(whole: Trial, gap: int, phase: int) -> Trial:
    """The first pass lacks every second stretch of so many frames."""
    second = GAPS[whole.name][0]
    kept = [n for n in range(2 * second) if n >= second or n // gap % 2 == phase]
    frames, truth = [whole.frames[n] for n in kept], _only(whole.truth, kept)
    return Trial(f"{whole.name}, with gaps", whole.place, frames, truth, _cuts(kept))


def _carried_off(second: int, spell: int = 10) -> list[int]:
    """Half of the first pass; then, in turns, a spell of its revisit and one of the other half."""
    half, kept = second // 2, list(range(second // 2))
    for start in range(0, min(half * 3 // 4, 8 * spell), spell):
        kept += range(second + start, second + start + spell)
        kept += range(min(half + half // 4 + start, second), second)[:spell]
    return kept


def _only(truth: Truth, kept: list[int]) -> Truth:
    """For a run of these frames alone. Its revisits leave the old way again and again."""
    return Truth(1, frozenset(), lambda query, match: truth.judge(kept[query], kept[match]))
