"""A walk along a wall, and the same in snow at dusk, which hides its corners but not its shapes."""

import functools

import cv2
import numpy as np
from support import picture

STEPS = 30


@functools.cache
def walk(seed=100, aside=0):
    wall = np.hstack([picture(seed + n)[:240] for n in range(12)])
    return tuple(wall[:, x : x + 320] for x in range(aside, aside + 120 * STEPS, 120))


def in_snow(images, flakes=300):
    rng, snowy = np.random.default_rng(0), []
    for image in images:
        snowy.append(np.uint8(0.4 * cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)))
        for centre in rng.integers(0, image.shape[1::-1], (flakes, 2)).tolist():
            cv2.circle(snowy[-1], centre, 2, 255, -1)
    return snowy


def winter_walk():
    return in_snow(walk(aside=25))


def check_winter(pairs):
    """For frames of `winter_walk` and of `walk`, each counted from 0."""
    assert [(query, match) for query, match in pairs if abs(query - match) > 2] == []
    assert len(pairs) >= 0.6 * STEPS
