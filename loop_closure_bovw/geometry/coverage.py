"""Where in two views the matches lie, and where texture that should match does not."""

from typing import NamedTuple

import cv2
import numpy as np

from ..features.features import Features
from ..kernels.compiling import kernel
from ..kernels.distance import MAX_DISTANCE, distance
from .image_motion import SAME_PIXEL
from .matching import SAME_FEATURE_DISTANCE

# Two views are from one spot if this part of their coarse corners match at the same pixels. Those
# see too much of the scene for a drop or a hot pixel to make them match.
IDENTICAL, COARSE_LEVEL = 0.5, 3
# And this part of all corners, in the mean over regions. Text may hold most corners of a dim scene,
# but not in most regions.
EVERYWHERE = 0.87
GUIDES = 64  # inliers from which the other corners' places are predicted
RADIUS, RADIUS_GROWTH, MAX_RADIUS = 6.0, 0.2, 30.0  # working pixels; it grows away from an inlier
BORDER = 10.0  # working pixels along the edges, where a corner may well not be found
ALIKE = 70  # bits; unrelated corners within such a radius are seldom this near
REGION, FULL_REGION = 36.0, 6  # working pixels across, and corners from which it weighs fully


class Placed(NamedTuple):
    """Corners in working pixels, with one descriptor each."""

    points: np.ndarray
    descriptors: np.ndarray
    width: float
    height: float

    @classmethod
    def of(cls, features: Features, rolled: bool = False) -> "Placed":
        """If the views are `rolled` against each other, with their oriented descriptors."""
        (width, height), size = features.image_size, features.pixel_size
        descriptors = (
            features.oriented if rolled and len(features.oriented) else features.first_kind
        )
        points = features.working_points[: len(descriptors)]
        return cls(points, descriptors, width / size, height / size)


class Coverage(NamedTuple):
    """Of one view by another. `Evidence` has the meanings."""

    mirrored: bool
    area: float
    overlap: float
    confirmed: float
    patchiness: float


def coverage(own: Placed, here: np.ndarray, other: Placed, there: np.ndarray, l1: bool) -> Coverage:
    """From (M, 2) inliers in each view, the corners of `own` are sought where they should be."""
    rows = np.column_stack([here, np.ones(len(here))])
    _, affine = cv2.solve(rows, there.astype(float), flags=cv2.DECOMP_NORMAL | cv2.DECOMP_LU)
    step = -(-len(here) // GUIDES)
    spots, radii = _predicted(own.points, here[::step].copy(), there[::step].copy(), affine)
    inside = (spots >= BORDER) & (spots < (other.width - BORDER, other.height - BORDER))
    inside = inside[:, 0] & inside[:, 1]
    gaps = _nearest_around(
        spots, radii * inside, other.points, own.descriptors, other.descriptors, l1
    )
    mirrored = affine[0, 0] * affine[1, 1] <= affine[0, 1] * affine[1, 0]
    area = cv2.contourArea(cv2.convexHull(here)) / (own.width * own.height)
    return Coverage(bool(mirrored), area, *_by_region(own.points, inside, gaps < ALIKE))


def from_one_spot(query: Features, other: Features, l1: bool) -> bool:
    """Do the corners match at the same pixels all over? Like windows in a row do so too."""
    here, there = Placed.of(query), Placed.of(other)
    spots = here.points * np.array((there.width / here.width, there.height / here.height), "f4")
    radii = np.full(len(spots), SAME_PIXEL, np.float32)
    gaps = _nearest_around(spots, radii, there.points, here.descriptors, there.descriptors, l1)
    same, coarse = gaps < SAME_FEATURE_DISTANCE, query.levels >= COARSE_LEVEL
    if np.count_nonzero(same & coarse) <= IDENTICAL * np.count_nonzero(coarse):
        return False
    regions = np.unique((here.points // REGION) @ (1, 4096), return_inverse=True)[1]
    return bool((np.bincount(regions, same) / np.bincount(regions)).mean() > EVERYWHERE)


@kernel
def relief(here: np.ndarray, there: np.ndarray) -> float:
    """The median difference between the shifts of an inlier and of the one nearest to it."""
    step = -(-len(here) // GUIDES)
    differences = np.empty(-(-len(here) // step))
    for n in range(len(differences)):
        i, nearest, least = n * step, 0, np.inf
        for j in range(len(here)):
            apart = (here[j, 0] - here[i, 0]) ** 2 + (here[j, 1] - here[i, 1]) ** 2
            if j != i and apart < least:
                nearest, least = j, apart
        across = there[nearest, 0] - here[nearest, 0] - there[i, 0] + here[i, 0]
        down = there[nearest, 1] - here[nearest, 1] - there[i, 1] + here[i, 1]
        gap, at = np.hypot(across, down), n
        while at and differences[at - 1] > gap:  # np.median takes seconds to compile
            differences[at], at = differences[at - 1], at - 1
        differences[at] = gap
    return differences[len(differences) // 2]


@kernel
def _predicted(
    corners: np.ndarray, here: np.ndarray, there: np.ndarray, affine: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each corner's spot in the other view, by the inliers near it, and a radius to search in."""
    f, size = np.float32, len(corners)
    (a, b), (c, d), (e, g) = affine[0], affine[1], affine[2]
    x, y = np.empty(size, f), np.empty(size, f)
    for n in range(size):
        x[n], y[n] = corners[n, 0], corners[n, 1]
    total, across, down = np.zeros(size, f), np.zeros(size, f), np.zeros(size, f)
    nearest = np.full(size, 1e9, f)
    for j in range(len(here)):
        u, v = here[j, 0], here[j, 1]
        miss_x, miss_y = f(there[j, 0] - a * u - c * v - e), f(there[j, 1] - b * u - d * v - g)
        for n in range(size):
            apart = (x[n] - u) ** 2 + (y[n] - v) ** 2
            weight = f(1e6) / (apart + f(100)) ** 2
            total[n] += weight
            across[n] += weight * miss_x
            down[n] += weight * miss_y
            nearest[n] = min(nearest[n], apart)
    spots = np.empty((size, 2), f)
    for n in range(size):
        spots[n, 0] = a * x[n] + c * y[n] + e + across[n] / total[n]
        spots[n, 1] = b * x[n] + d * y[n] + g + down[n] / total[n]
        nearest[n] = min(RADIUS + RADIUS_GROWTH * np.sqrt(nearest[n]), MAX_RADIUS)
    return spots, nearest


@kernel
def _nearest_around(
    spots: np.ndarray,
    radii: np.ndarray,
    corners: np.ndarray,
    own: np.ndarray,
    others: np.ndarray,
    l1: bool,
) -> np.ndarray:
    """For each of `own` descriptors, the distance to the nearest of the corners around its spot."""
    bands = 128  # of the corners by x, four pixels each, wrapping around
    starts, rows = np.zeros(bands + 2, np.int64), np.empty(len(corners), np.int64)
    for j in range(len(corners)):
        starts[int(corners[j, 0] / 4) % bands + 2] += 1
    for band in range(bands):
        starts[band + 2] += starts[band + 1]
    for j in range(len(corners)):
        band = int(corners[j, 0] / 4) % bands + 1
        rows[starts[band]] = j
        starts[band] += 1
    gaps = np.full(len(spots), MAX_DISTANCE)
    for i in range(len(spots)):
        x, y, radius = spots[i, 0], spots[i, 1], radii[i]
        if radius > 0:
            for band in range(int((x - radius) / 4), int((x + radius) / 4) + 1):
                for at in range(starts[band % bands], starts[band % bands + 1]):
                    j = rows[at]
                    if (corners[j, 0] - x) ** 2 + (corners[j, 1] - y) ** 2 < radius * radius:
                        gaps[i] = min(gaps[i], distance(own, i, others, j, l1))
    return gaps


@kernel
def _by_region(
    corners: np.ndarray, inside: np.ndarray, confirmed: np.ndarray
) -> tuple[float, float, float]:
    """The part that is inside; of those the part confirmed, and its deviation between regions."""
    side = 48  # regions across and down, wrapping around
    counts, good = np.zeros(side * side), np.zeros(side * side)
    held = found = 0
    for n in range(len(corners)):
        region = int(corners[n, 1] / REGION) % side * side + int(corners[n, 0] / REGION) % side
        counts[region] += inside[n]
        good[region] += confirmed[n]
        held, found = held + inside[n], found + confirmed[n]
    mean, squares, weights = found / max(held, 1), 0.0, 1e-9
    for region in range(len(counts)):
        if counts[region]:
            squares += (
                min(counts[region], FULL_REGION) * (good[region] / counts[region] - mean) ** 2
            )
            weights += min(counts[region], FULL_REGION)
    return held / len(corners), mean, np.sqrt(squares / weights)
