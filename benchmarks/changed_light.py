"""The routes on which the network's weights are fitted and scored: revisits and look-alikes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import common
import cv2
import look_alikes
import numpy as np
import places
from look_alikes import ELSEWHERE, Images, Route

from loop_closure_bovw import Config, Sensors
from loop_closure_bovw.features.front_end import FrontEnd, make_extractor

MODEL = "facebook/dinov2-small"
# Two passes of equal length in different light, and how many frames apart views still overlap.
REVISITS = {"gardens_night": 12, "gardens_left_night": 12, "alberta_dusk": 13}
DARKENED = ("kitti00_third", "rtabmap_samples", "corridor_one_way")


def after_dark(images: Images, seed: int = 0) -> list[np.ndarray]:
    """Grey, dim, blurred and noisy."""
    grey = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) / 255 for image in images)
    dim = [cv2.GaussianBlur(90 * g**2 + 4, (0, 0), g.shape[1] / 500) for g in grey]
    return [cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) for image in look_alikes.noisy(dim, seed)]


def lights_out(route: Route, first: int, seed: int = 0) -> Route:
    """Dark from one frame on."""
    return replace(route, images=[*route.images[:first], *after_dark(route.images[first:], seed)])


def astray(day: Images, night: Images, reach: int, known: range, unknown: range) -> Route:
    """One half by day. At night the camera is carried off again and again, into the other half."""
    order, detours = [], iter(unknown)
    for start in range(0, len(known), 16):
        order += [*known[start : start + 16], *(n for _, n in zip(range(8), detours, strict=False))]
    return Route([*(day[n] for n in known), *(night[n] for n in order)], [*known, *order], reach)


def elsewhere(day: Images, night: Images, reach: int) -> Route:
    """One way by day, and then another at night."""
    return Route([*day, *night], [*range(len(day)), *np.arange(len(night)) + ELSEWHERE], reach)


def routes(data: Path) -> Iterator[tuple[str, str, Route]]:
    """Each with its name and its place."""

    def images_of(name: str) -> Images:
        return [np.atleast_3d(f.image) * np.ones(3, np.uint8) for f in common.load(data / name)]

    poster = cv2.imread(str(next(data.glob(places.POSTERS[0]))))
    for seed, (name, reach) in enumerate(REVISITS.items()):
        images, place = images_of(name), common.SEQUENCES[name]
        half, n = len(images) // 4, len(images) // 2
        day, night = images[:n], images[n:]
        made = {
            "astray": astray(day, night, reach, range(half), range(half + 15, n)),
            "astray in the second half": astray(
                day, night, reach, range(half, n), range(half - 15)
            ),
            "elsewhere": elsewhere(day[: half - 10], night[half + 10 :], reach),
            "elsewhere in the first half": elsewhere(day[half + 10 :], night[: half - 10], reach),
            "mirrored at night": elsewhere(day[:70], [cv2.flip(i, 1) for i in night[:70]], reach),
        }
        changes = {kind: look_alikes.on_the_lens(kind, seed) for kind in ("text", "dirt")}
        changes |= {f"poster {s:.0%}": look_alikes.poster(poster, s, seed) for s in (0.2, 0.4)}
        for kind, change in changes.items():
            spells = (
                [*way[:12], *map(change, way[12:28]), *way[28:]] for way in (day[:40], night[-40:])
            )
            made[f"{kind} by day and night"] = elsewhere(*spells, reach)
        yield from ((f"{name}, {kind}", place, route) for kind, route in made.items())
    for name in DARKENED:
        part, reach = places.ONE_WAY[name]
        images = images_of(name)[part]
        route = look_alikes.in_pieces(images, reach, len(images) // 2 + 1)
        yield f"{name}, lights out", name, lights_out(route, len(images) - len(images) // 2 - 1)
    for make in look_alikes.RENDERED:
        for seed in range(2):
            yield f"{make.__name__} {seed}", make.__name__, (route := make(seed))
            dark = lights_out(route, (route.revisit_from or 0) // 2, seed)
            yield f"{make.__name__} {seed}, lights out", make.__name__, dark


def trials(data: Path, config: Config) -> Iterator[places.Trial]:
    extractor = make_extractor(config)

    def seen(frames: list[tuple[np.ndarray, int, Sensors]]) -> list:
        front_end = FrontEnd(config, extractor)
        return [(front_end.extract(image, stamp), stamp, known) for image, stamp, known in frames]

    for name, place in common.SEQUENCES.items():
        frames = [
            (f.image, f.stamp_ns, Sensors(f.sensors.calibration)) for f in common.load(data / name)
        ]
        yield places.Trial(name, place, seen(frames), common.truth_of(data / name))
    for name, place, route in routes(data):
        frames = [(image, n * 10**9, Sensors()) for n, image in enumerate(route.images)]
        yield places.Trial(name, place, seen(frames), route.truth())
