"""What geometry says about two views: how many matches hold, and how much they prove."""

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ..config import Config
from ..features.features import Features
from ..kernels.compiling import kernel
from ..kernels.distance import distance
from .camera import Camera
from .matching import Matcher
from .two_view import MIN_FORWARD, fit_homography, fit_two_views

PREFILTER = 0.4  # of the features, matched at a sixth of the cost of all
CHANCE = 0.025  # matches per corner; revisits that convince on their own have far more
SAME_SPOT = 6.0  # working pixels within which inliers count once
REGION = 25.0  # working pixels around an inlier that it speaks for
RARITY_SAMPLE = 48  # inliers
RARITY_SLACK = 5  # bits by which a match elsewhere may be worse and still be a rival


# Views of other places: some from the way since the keyframe, and some that look most alike.
Negatives = list[list[Features]]
Views = tuple[Features, Features]  # the query and the keyframe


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
    prefiltered: bool = False  # only a part of the features was matched, and gave too little


def fit_views(
    query: Features, other: Features, cameras: tuple[Camera | None, Camera | None], config: Config
) -> tuple[Evidence, np.ndarray]:
    """Match two views and fit a model. Also gives the (M, 2) inliers with close ones left out."""
    pairs = Matcher.of(config).match(query, other)
    matches = len(pairs)
    if matches < config.min_inliers:
        return Evidence(matches), pairs[:0]
    here, there = _flat(query, pairs[:, 0], cameras[0]), _flat(other, pairs[:, 1], cameras[1])
    usable = np.isfinite(here[:, 0] + there[:, 0])
    if not usable.all():
        pairs, here, there = pairs[usable], here[usable], there[usable]
    fit = fit_two_views(here, there, config.ransac_threshold_pixels)
    pairs = pairs.compress(fit.inliers, axis=0)
    ends = _working(query).take(pairs[:, 0], axis=0), _working(other).take(pairs[:, 1], axis=0)
    distinct = pairs.compress(_first_of_each_spot(*ends), axis=0)
    return Evidence(matches, len(distinct), fit.model, pairs=pairs), distinct


def measured(
    fit: Evidence, views: Views, distinct: np.ndarray, negatives: Negatives, matcher: Matcher
) -> Evidence:
    """With how much the inliers of `fit_views` prove."""
    (query, other), (here, there) = views, map(_working, views)
    a, b = here.take(distinct[:, 0], axis=0), there.take(distinct[:, 1], axis=0)
    spread = max(_spread(here, a, b, other), _spread(there, b, a, query))
    rise = a[:, 1] / _working_size(query)[1] - b[:, 1] / _working_size(other)[1]
    shift = abs(float(np.partition(rise, len(rise) // 2)[len(rise) // 2]))
    rarity, gap = _rarity(query, other, distinct, negatives, matcher)
    return replace(fit, rarity=rarity, spread=spread, distance=gap, vertical_shift=shift)


def prefilter(
    query: Features, other: Features, matcher: Matcher, times: int = 1
) -> tuple[int, bool]:
    """The number of matches among the best features, and whether that is so many times chance."""
    matches = len(matcher.match(query, other, PREFILTER))
    return matches, matches >= times * CHANCE * min(len(query), len(other))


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
        ahead = np.where(rays[:, 2:] > MIN_FORWARD, rays[:, 2:], np.nan)
        points = camera.focal * rays[:, :2] / ahead
    return (points / features.pixel_size).astype(np.float32)


def _spread(corners: np.ndarray, here: np.ndarray, there: np.ndarray, other: Features) -> float:
    """How many inliers, strewn at random, would reach as many corners of the overlap; per inlier.

    Dense matches in one region beside texture that fails to match is the mark of a poster that
    hangs in two rooms.
    """
    rows = np.column_stack([here, np.ones(len(here))])
    _, affine = cv2.solve(rows, there.astype(float), flags=cv2.DECOMP_NORMAL | cv2.DECOMP_LU)
    reached, overlap, crowding = _reach(corners, here, affine, *_working_size(other))
    return min(-math.log(1 - reached / (overlap + 1)) * overlap / max(crowding, 1), 1.0)


def _rarity(
    query: Features, other: Features, pairs: np.ndarray, negatives: Negatives, matcher: Matcher
) -> tuple[float, float]:
    """The part of the inliers that a negative does not show, and their mean distance in bits."""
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
        for views in negatives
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


@kernel
def _reach(
    corners: np.ndarray, inliers: np.ndarray, affine: np.ndarray, width: float, height: float
) -> tuple[int, int, int]:
    """Of the corners inside the other image: those near an inlier, all, and all nearnesses."""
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
