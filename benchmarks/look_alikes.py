"""Seeded routes that are made to fool a detector, for fitting, scoring and testing it.

A route gives each image a position along its way. Two images show one place when their positions
are near, so a route may hold true revisits as well as look-alikes.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from loop_closure_bovw import Camera
from loop_closure_bovw.geometry.pose import from_numbers
from loop_closure_bovw.offline.rendering.drive import BODY_T_CAMERA, block, laps
from loop_closure_bovw.offline.rendering.scene import Panel, Scene, wall
from loop_closure_bovw.offline.rendering.textures import SIDE, facade, plain
from loop_closure_bovw.offline.truth import Truth

CAMERA = Camera((320, 240), (240.0, 240.0, 159.5, 119.5))
ELSEWHERE = 1e4  # added to the positions of another building

Images = Sequence[np.ndarray]


@dataclass(frozen=True)
class Route:
    images: Images
    positions: Sequence[float]
    reach: float  # within which two positions are one place
    revisit_from: int | None = None  # the first frame of a true second pass
    period: float = np.inf  # of the positions, on a round
    in_sessions: bool = False  # one for each run of consecutive positions
    revisit_to: int | None = None  # the frame at which the second pass is over

    def truth(self) -> Truth:
        def is_correct(query: int, match: int) -> bool | None:
            apart = abs(self.positions[query] - self.positions[match])
            round_way = min(apart % self.period, -apart % self.period)
            near = apart < ELSEWHERE / 2 and round_way <= self.reach
            return None if near and query not in required else bool(near)

        end = len(self.images)
        required = frozenset(range(self.revisit_from or end, self.revisit_to or end))
        return Truth(1, required, is_correct)


def noisy(images: Images, seed: int = 0, sigma: float = 3) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    return [np.uint8((i + rng.normal(0, sigma, i.shape)).clip(0, 255)) for i in images]


def seen_from(scene: Scene, spots: Sequence[tuple[float, float, float]], seed: int) -> Images:
    """From each x, y and heading, by a camera that shakes."""
    rng, images = np.random.default_rng(seed), []
    for x, y, heading in spots:
        half, tilt = heading / 2 + rng.normal(0, 0.008), rng.normal(0, 0.004, 2)
        pose = from_numbers([x, y, 0, *tilt, np.sin(half), np.cos(half)])
        images.append(scene.render(pose @ BODY_T_CAMERA)[0])
    return noisy(images, seed)


def corridor(textures: Images, half_width: float = 1.5, length: float = 3.0) -> Scene:
    """Along x, with a panel on the left and then one on the right from each pair of textures."""
    end = len(textures) // 2 * length
    panels = [Panel((0, 9, z), (end, 0, 0), (0, -18, 0), plain(z)) for z in (0, 3)]
    for number, texture in enumerate(textures):
        x, y = number // 2 * length, half_width * (-1) ** number
        panels.append(wall((x, y), (x + length, y), 3, texture))
    return Scene([*panels, wall((end, half_width), (end, -half_width), 3, plain(5, 170))], CAMERA)


def _two_buildings(scenes: Sequence[Scene], step: float, heading: float, seed: int) -> Route:
    """Down the first, down the second, and down the first again, a little to one side."""
    images, positions = [], []
    for walk, building in enumerate((0, 1, 0)):
        xs = np.arange(1 + walk * step / 3, 23, step)
        images += seen_from(scenes[building], [(x, 0.12 * walk, heading) for x in xs], seed + walk)
        positions += list(xs + building * ELSEWHERE)
    return Route(images, positions, 5, len(images) - len(xs))


def bays(seed: int, step: float = 0.75) -> Route:
    """Corridors in which one door comes again and again. Only the notices between differ."""
    seeds, door = itertools.count(300 + 100 * seed), plain(1, 190)
    door[50:, 70:180] = facade(7 + seed)[:206, :110] // 3 + 40
    for top in (70, 160):
        cv2.rectangle(door, (85, top, 80, 70), (200, 200, 200), 3)

    def notices() -> np.ndarray:
        board = plain(2, 190)
        board[50:190, 30:226] = facade(next(seeds))[:140, :196]
        return board

    walls = ([door if n % 4 in (0, 3) else notices() for n in range(20)] for _ in range(2))
    return _two_buildings(list(map(corridor, walls)), step, 0, seed)


def shelves(seed: int, step: float = 0.6) -> Route:
    """Aisles of like racks with a few kinds of box, seen aslant."""
    rng = np.random.default_rng(seed)
    boxes = [cv2.resize(facade(5000 + 50 * seed + n)[:110, :110], (54, 62)) for n in range(14)]

    def rack() -> np.ndarray:
        front = plain(3, 60)
        for top, left in itertools.product(range(14, 200, 82), range(12, 200, 59)):
            front[top + 62 : top + 72] = 40, 120, 230
            front[top : top + 62, left : left + 54] = boxes[rng.integers(len(boxes))]
        front[:, :9] = 200, 90, 30
        front[4::12, 3:6] = 0
        return front

    aisles = [corridor([rack() for _ in range(20)], 2.0) for _ in range(2)]
    return _two_buildings(aisles, step, (0.3, 0.9, 1.5)[seed % 3], seed)


def _round(panels: list[Panel], radius: float, inward: bool, steps: int, seed: int) -> Route:
    angles = 2 * np.pi * np.arange(round(1.3 * steps)) / (steps + 0.4)
    radii = radius * (1 + 0.01 * angles)
    spots = list(
        zip(radii * np.cos(angles), radii * np.sin(angles), angles + np.pi * inward, strict=True)
    )
    return Route(seen_from(Scene(panels, CAMERA), spots, seed), angles, 1.2, steps, 2 * np.pi)


def _walls(
    half: float, across: int, height: float, texture: Callable[[int], np.ndarray]
) -> list[Panel]:
    """Round a square. `texture` is given each panel's place in its wall."""
    ends = np.linspace(-half, half, across + 1) * 1j + half
    return [
        wall((a.real, a.imag), (b.real, b.imag), height, texture(place))
        for quarter in range(4)
        for place, (a, b) in enumerate(itertools.pairwise(ends * 1j**quarter))
    ]


def room(seed: int, steps: int = 28) -> Route:
    """A turn in a room whose four walls have the same fittings, and pictures of their own."""
    seeds = itertools.count(7000 + 50 * seed)
    fitting = facade(next(seeds))

    def texture(place: int) -> np.ndarray:
        panel = plain(place, 180)
        panel[40:220, 20:236] = (fitting if place == 1 else facade(next(seeds)))[:180, :216]
        return panel

    return _round(_walls(4, 4, 3, texture), 1.0, seed % 2 == 1, steps, seed)


def courtyard(seed: int, steps: int = 24) -> Route:
    """Long strides round a yard with rows of like windows. Only the things in it differ."""
    rng, front = np.random.default_rng(seed), plain(seed, 200)
    window = cv2.resize(facade(8000 + seed)[:90, :60], (26, 40)) // 3
    window[19:21], window[:, 12:14] = 230, 230
    for top, left in itertools.product(range(20, SIDE - 40, 76), range(18, SIDE, 64)):
        front[top : top + 40, left : left + 26] = window
    panels = _walls(24, 4, 12, lambda _: front)
    for n, angle in enumerate(np.arange(0, 2 * np.pi, 0.45) + rng.uniform(0, 0.2, 14)):
        a, b = rng.uniform(17, 22) * np.exp(1j * (angle + np.array([0, 0.13])))
        panels.append(
            wall(
                (a.real, a.imag), (b.real, b.imag), rng.uniform(2, 4), facade(8100 + 20 * seed + n)
            )
        )
    return _round(panels, 9.0, True, steps, seed)


def streets(seed: int, steps: int = 40) -> Route:
    """Round a block and on, until the robot is carried to another block of the same shape."""
    count, first = round(1.3 * steps), seed % 4 * 4 + 4
    poses = [pose @ BODY_T_CAMERA for pose in laps(2, steps)]
    order = [*((20 + seed, n) for n in range(count)), *((40 + seed, first + n) for n in range(20))]
    scenes = {number: block(number, CAMERA) for number in (20 + seed, 40 + seed)}
    images = [scenes[number].render(poses[n])[0] for number, n in order]
    positions = [n % steps + (number > 30 + seed) * ELSEWHERE for number, n in order]
    return Route(images, positions, steps / 4, steps, steps, revisit_to=count)


def fork(seed: int, step: float = 0.75) -> Route:
    """Twice down a corridor whose second half is another the second time, as at a turning."""
    walls, xs = [facade(12_000 + 50 * seed + n) for n in range(36)], np.arange(1, 30, step)
    heading, images = (0.1, 0.6, 1.2)[seed % 3], []
    for walk, textures in enumerate((walls[:24], walls[:12] + walls[24:])):
        images += seen_from(corridor(textures), [(x, 0.1 * walk, heading) for x in xs], seed + walk)
    positions = [*xs, *xs + (xs > 18) * ELSEWHERE]
    return Route(images, positions, 7, len(xs), revisit_to=len(xs) + np.count_nonzero(xs < 13))


def housed(seed: int, steps: int = 40) -> Route:
    """Round a block and on, with the camera's own housing in view, which never matches."""
    rng, scene = np.random.default_rng(seed), block(1000 + seed, CAMERA)
    (width, height), (y, x) = CAMERA.size, np.indices(CAMERA.size[::-1])
    off_centre = np.hypot(x - width / 2, y - height / 2) > rng.uniform(125, 160)
    hidden = (y > rng.uniform(0.7, 0.85) * height if seed % 3 == 2 else off_centre)[..., None]
    housing = cv2.resize(facade(15_000 + seed), CAMERA.size) // (2 + seed % 2)
    views = [scene.render(pose @ BODY_T_CAMERA)[0] for pose in laps(1.3, steps)]
    images = noisy([np.where(hidden, housing, view) for view in views], seed)
    return Route(images, range(len(images)), steps / 4, steps, steps)


RENDERED = (bays, shelves, room, courtyard, streets, fork, housed)


def flight(ground: Images, seed: int) -> Route:
    """Along a strip of flat pictures and along it again to one side, as a drone looks down."""
    rng, strip = np.random.default_rng(seed), np.hstack([cv2.resize(i, (560, 440)) for i in ground])
    images, positions = [], []
    for lane in (0, rng.uniform(0.1, 0.4) * 240):
        xs = np.arange(200, strip.shape[1] - 200, 70) + rng.uniform(0, 30)
        turn, scale = rng.normal(0, 6) * bool(lane), 1 + rng.normal(0, 0.05)
        for x in xs:
            warp = cv2.getRotationMatrix2D((x, 170 + lane), turn, scale)
            warp[:, 2] += 160 - x, -50 - lane
            images.append(cv2.warpAffine(strip, warp, CAMERA.size, borderMode=cv2.BORDER_REFLECT))
        positions += list(xs)
    return Route(noisy(images, seed), positions, 340, len(xs))


# The rest are made of images from one way that never returns.


def in_pieces(images: Images, reach: int, length: int = 12) -> Route:
    """A session for each, the last first. That hides that the camera never turns back."""
    order = [
        n
        for first in range(0, len(images), length)[::-1]
        for n in range(len(images))[first:][:length]
    ]
    return Route([images[n] for n in order], order, reach, in_sessions=True)


def walked_twice(images: Images, reach: int) -> Route:
    """The even images, and then the odd ones."""
    order = [*range(0, len(images), 2), *range(1, len(images), 2)]
    return Route([images[n] for n in order], order, reach, (len(images) + 1) // 2)


def again(images: Images, reach: int, seed: int = 0) -> Route:
    """Twice over the very same spots, as on rails, and a little darker the second time."""
    second = noisy([0.85 * image for image in images], seed, 2)
    return Route([*images, *second], 2 * [*range(len(images))], reach, len(images))


def mirrored(images: Images, reach: int) -> Route:
    positions = np.arange(len(images))
    return Route(
        [*images, *(cv2.flip(i, 1) for i in images)], [*positions, *positions + ELSEWHERE], reach
    )


def in_spells(images: Images, reach: int, change: Callable[[np.ndarray], np.ndarray]) -> Route:
    """In pieces, and changed in four images out of every twelve."""
    route = in_pieces(images, reach)
    changed = [change(image) if n % 12 >= 8 else image for n, image in enumerate(route.images)]
    return replace(route, images=changed)


def poster(picture: np.ndarray, share: float, seed: int = 0) -> Callable[[np.ndarray], np.ndarray]:
    """Hangs a picture, at a slant and anywhere, over this share of an image."""
    rng, square = np.random.default_rng(seed), np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
    side = share**0.5

    def hang(image: np.ndarray) -> np.ndarray:
        size = np.array(image.shape[1::-1])
        small = cv2.resize(picture, np.int32(size * side), interpolation=cv2.INTER_AREA)
        corners = (
            square * side + rng.uniform(0, 1 - side, 2) + rng.normal(0, 0.012, (4, 2))
        ) * size
        warp = cv2.getPerspectiveTransform(np.float32(square * size * side), np.float32(corners))
        return cv2.warpPerspective(
            small, warp, size, image.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )

    return hang


def on_the_lens(kind: str, seed: int = 0) -> Callable[[np.ndarray], np.ndarray]:
    """`text`, `dirt`, or the sensor's own `noise` in the dark."""
    fresh = np.random.default_rng(seed + 1)

    def cover(image: np.ndarray) -> np.ndarray:
        rng, (height, width) = np.random.default_rng(seed), image.shape[:2]
        layer = np.zeros((360, 480), np.uint8)
        if kind == "noise":
            fixed = rng.normal(12, 5, (height, width, 1)) + fresh.normal(0, 2, (height, width, 1))
            return np.uint8((rng.uniform(0, 0.15) * image + fixed).clip(0, 255))
        for n in range(5 if kind == "text" else 70):
            if kind == "text":
                line = " ".join(f"{number:X}" for number in rng.integers(2**24, size=4))
                cv2.putText(layer, line, (6, 24 + 80 * n), cv2.FONT_HERSHEY_DUPLEX, 0.8, 255, 2)
            else:
                blot = rng.uniform(0, (480, 360)) + rng.normal(0, 6, (5, 2))
                cv2.fillPoly(layer, [np.int32(blot)], int(rng.uniform(90, 255)))
        opacity = cv2.resize(cv2.blur(layer, (2, 2)), (width, height))[..., None] / 255
        return np.uint8(image * (1 - opacity) + opacity * (250 if kind == "text" else 20))

    return cover
