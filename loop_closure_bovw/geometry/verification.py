"""What geometry says about two views: how many matches hold, and how much they prove."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..config import Config
from ..features.features import Features
from ..kernels.compiling import inlined, kernel
from ..kernels.distance import distance
from .camera import Camera
from .matching import Matcher
from .two_view import MIN_FORWARD, fit_homography, fit_two_views

GLANCE = 0.4  # of the features, matched at a sixth of the cost of all
MIN_GLIMPSED = 0.025  # matches per corner; revisits that convince on their own have far more
SAME_SPOT = 6.0  # working pixels within which inliers count once
REGION = 25.0  # working pixels around an inlier that it speaks for
RARITY_SAMPLE = 48  # inliers
RARITY_SLACK = 5  # bits by which a match elsewhere may be worse and still be a rival


# Views of other places: some from the way since the keyframe, and some that look most alike.
Witnesses = tuple[list[Features], list[Features]]


@dataclass(frozen=True, slots=True)
class Evidence:
    matches: int = 0  # that passed the ratio test, cross-check and their neighbours
    inliers: int = 0  # of RANSAC, close ones counted once
    model: str = "none"
    rarity: float = 0.0  # part of the inliers that a view of another place does not match as well
    spread: float = 0.0  # 1 when the inliers lie all over the views' overlap, near 0 in one spot
    distance: float = 0.0  # mean, in bits, between the descriptors of an inlier
    vertical_shift: float = 0.0  # median, as a part of the image height
    # (M, 2) corner numbers of all inliers, in the query and in the keyframe
    pairs: np.ndarray = field(
        default_factory=lambda: np.empty((0, 2), np.int32), compare=False, repr=False
    )
    glanced: bool = False  # only a part of the features was matched, and gave too little


def verify(
    query: Features,
    other: Features,
    cameras: tuple[Camera | None, Camera | None],
    witnesses: Callable[[], Witnesses],
    config: Config,
    doubt: float = 0.0,
) -> Evidence:
    """Match two views and fit a model.

    Most candidates are wrong, so one in `doubt` must first show that many times chance at a glance.
    """
    matcher = Matcher.of(config)
    if doubt:
        glimpsed, promising = glance(query, other, matcher, doubt)
        if not promising:
            return Evidence(glimpsed, glanced=True)
    pairs = matcher.match(query, other)
    matches = len(pairs)
    if matches < config.min_inliers:
        return Evidence(matches)
    here, there = _flat(query, pairs[:, 0], cameras[0]), _flat(other, pairs[:, 1], cameras[1])
    usable = np.isfinite(here[:, 0] + there[:, 0])
    if not usable.all():
        pairs, here, there = pairs[usable], here[usable], there[usable]
    fit = fit_two_views(here, there, config.ransac_threshold_pixels)
    pairs = pairs.compress(fit.inliers, axis=0)
    here, there = _working(query), _working(other)
    a, b = here.take(pairs[:, 0], axis=0), there.take(pairs[:, 1], axis=0)
    first = _first_of_each_spot(a, b)
    once, a, b = (rows.compress(first, axis=0) for rows in (pairs, a, b))
    if len(once) < config.min_inliers:
        return Evidence(matches, len(once), fit.model, pairs=pairs)
    spread = max(_spread(here, a, b, other), _spread(there, b, a, query))
    rise = a[:, 1] / _working_size(query)[1] - b[:, 1] / _working_size(other)[1]
    shift = abs(float(np.partition(rise, len(rise) // 2)[len(rise) // 2]))
    rarity, gap = _rarity(query, other, once, witnesses(), matcher)
    return Evidence(matches, len(once), fit.model, rarity, spread, gap, shift, pairs)


def glance(
    query: Features, other: Features, matcher: Matcher, doubt: float = 1.0
) -> tuple[int, bool]:
    """The number of matches among the best features, and whether that is more than chance."""
    glimpsed = len(matcher.match(query, other, GLANCE))
    return glimpsed, glimpsed >= doubt * MIN_GLIMPSED * min(len(query), len(other))


def homography_inliers(a: Features, b: Features, matcher: Matcher, threshold: float) -> int:
    """How many distinct matches of two views one homography explains."""
    pairs = matcher.match(a, b)
    here, there = _working(a)[pairs[:, 0]], _working(b)[pairs[:, 1]]
    inliers = fit_homography(here, there, threshold).inliers
    return int(_first_of_each_spot(here[inliers], there[inliers]).sum())


def _working(features: Features) -> np.ndarray:
    return features.points / np.float32(features.pixel_size)


def _working_size(features: Features) -> tuple[float, float]:
    width, height = features.image_size
    return width / features.pixel_size, height / features.pixel_size


def _flat(features: Features, corners: np.ndarray, camera: Camera | None) -> np.ndarray:
    """Corners as an ideal pinhole would see them, in working pixels; NaN where it would not."""
    points = features.points.take(corners, axis=0)
    if camera is not None and (camera.model == "equidistant" or any(camera.distortion)):
        rays = camera.rays(points)
        points = (
            camera.focal * rays[:, :2] / np.where(rays[:, 2:] > MIN_FORWARD, rays[:, 2:], np.nan)
        )
    return (points / features.pixel_size).astype(np.float32)


def _spread(corners: np.ndarray, here: np.ndarray, there: np.ndarray, other: Features) -> float:
    """How many inliers, strewn at random, would reach as many corners of the overlap; per inlier.

    Dense matches in one region beside texture that fails to match is the mark of a poster that
    hangs in two rooms.
    """
    reached, overlap, crowding = _reach(corners, here, there, *_working_size(other))
    return min(-math.log(1 - reached / (overlap + 1)) * overlap / max(crowding, 1), 1.0)


def _rarity(
    query: Features, other: Features, pairs: np.ndarray, witnesses: Witnesses, matcher: Matcher
) -> tuple[float, float]:
    """The part of the inliers that a witness does not show, and their mean distance in bits."""
    sample = pairs[:: -(-len(pairs) // RARITY_SAMPLE)]
    own = query.first_kind.take(sample[:, 0], axis=0)
    partner = other.first_kind.take(sample[:, 1], axis=0)
    gaps = _row_distances(own, partner, matcher.l1)
    turned = (sample[:, 0] < len(query.oriented)) & (sample[:, 1] < len(other.oriented))
    rolled = query.oriented.take(sample[turned, 0], 0), other.oriented.take(sample[turned, 1], 0)
    gaps[turned] = np.minimum(gaps[turned], _row_distances(*rolled, matcher.l1))
    rivalling = gaps + RARITY_SLACK
    on_the_way, alike = (
        sorted(np.count_nonzero(matcher.gaps(own, w.first_kind) <= rivalling) for w in views)
        for views in witnesses
    )
    # The view on the way that shows most may be another visit to this very place.
    seen = on_the_way[:2] + alike
    return 1 - int(sum(seen)) / max(len(seen), 1) / len(own), int(gaps.sum()) / len(own)


@kernel
def _first_of_each_spot(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """(M,) bool: no earlier match that counts lies close by, in either image."""
    counts = np.zeros(len(here), np.bool_)
    x, y = np.empty(len(here), np.float32), np.empty(len(here), np.float32)
    u, v = np.empty(len(here), np.float32), np.empty(len(here), np.float32)
    kept = 0
    for i in range(len(here)):
        x[kept], y[kept], u[kept], v[kept] = here[i, 0], here[i, 1], there[i, 0], there[i, 1]
        close = False
        for j in range(kept):
            dx, dy, du, dv = x[j] - x[kept], y[j] - y[kept], u[j] - u[kept], v[j] - v[kept]
            close |= min(dx * dx + dy * dy, du * du + dv * dv) < np.float32(SAME_SPOT**2)
        counts[i] = not close
        kept += not close
    return counts


@inlined
def _affine(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """The (3, 2) least-squares map from (x, y, 1) here to there."""
    size, affine = len(here), np.empty((3, 2))
    x0 = y0 = xx = xy = yy = 0.0
    for n in range(size):
        x0, y0 = x0 + here[n, 0] / size, y0 + here[n, 1] / size
    for n in range(size):
        x, y = here[n, 0] - x0, here[n, 1] - y0
        xx, xy, yy = xx + x * x + 1e-6, xy + x * y, yy + y * y + 1e-6
    for axis in range(2):
        mean = xu = yu = 0.0
        for n in range(size):
            u = there[n, axis]
            mean, xu, yu = mean + u / size, xu + (here[n, 0] - x0) * u, yu + (here[n, 1] - y0) * u
        a, b = (xu * yy - yu * xy) / (xx * yy - xy * xy), (yu * xx - xu * xy) / (xx * yy - xy * xy)
        affine[0, axis], affine[1, axis], affine[2, axis] = a, b, mean - a * x0 - b * y0
    return affine


@kernel
def _reach(
    corners: np.ndarray, inliers: np.ndarray, there: np.ndarray, width: float, height: float
) -> tuple[int, int, int]:
    """Of the corners inside the other image: those near an inlier, all, and all nearnesses."""
    affine = _affine(inliers, there)
    x, y = np.empty(len(inliers), np.float32), np.empty(len(inliers), np.float32)
    for j in range(len(inliers)):
        x[j], y[j] = inliers[j, 0], inliers[j, 1]
    reached = overlap = crowding = 0
    for i in range(len(corners)):
        cx, cy = corners[i, 0], corners[i, 1]
        u = cx * affine[0, 0] + cy * affine[1, 0] + affine[2, 0]
        v = cx * affine[0, 1] + cy * affine[1, 1] + affine[2, 1]
        if 0 <= u < width and 0 <= v < height:
            near = np.int32(0)
            for j in range(len(x)):
                dx, dy = x[j] - cx, y[j] - cy
                near = np.int32(near + (dx * dx + dy * dy < np.float32(REGION**2)))
            reached, overlap, crowding = reached + int(near > 0), overlap + 1, crowding + int(near)
    return reached, overlap, crowding


@kernel
def _row_distances(a: np.ndarray, b: np.ndarray, l1: bool) -> np.ndarray:
    gaps = np.empty(len(a), np.int32)
    for i in range(len(a)):
        gaps[i] = distance(a, i, b, i, l1)
    return gaps
