"""What geometry says about two views: how many matches hold, and what speaks against them."""

import math
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from ..config import Config
from ..features.features import Features
from ..kernels.compiling import kernel
from ..kernels.distance import distance
from .camera import Camera
from .coverage import Placed, coverage, from_one_spot, relief
from .image_motion import step_from, unmoved
from .matching import Matcher
from .two_view import MIN_FORWARD, fit_homography, fit_two_views

PREFILTER = 0.4  # of the features, matched at a sixth of the cost of all
CHANCE = 0.025  # matches per corner at the prefilter; revisits that convince alone have far more
SAME_SPOT = 6.0  # working pixels within which inliers count once
UPRIGHT = 0.3  # radians of roll within which upright descriptors match
SAMPLE = 64  # inliers
RARITY_SLACK = 5  # bits by which a match elsewhere may be worse and still be a rival
FLOW = "flow"  # the model of a loop that is only followed; see recognition.following

# Views of other places: some from the way since the keyframe, and some that look most alike.
Negatives = list[list[Features]]
Views = tuple[Features, Features]  # the query and the keyframe


@dataclass(frozen=True, slots=True)
class Evidence:
    recogniser: ClassVar[str] = "corners"

    matches: int = 0  # that passed the ratio test, cross-check and their neighbours
    inliers: int = 0  # of RANSAC, close ones counted once
    model: str = "none"
    # (M, 2) corner numbers of all inliers, in the query and in the keyframe
    pairs: np.ndarray = field(
        default_factory=lambda: np.empty((0, 2), np.int32), compare=False, repr=False
    )
    prefiltered: bool = False  # only a part of the features was matched, and gave too little
    mirrored: bool = False  # the inliers of one view are a reflection of the other's
    rarity: float = 0.0  # part of the inliers that a view of another place does not match as well
    distance: float = 0.0  # mean, in bits, between the descriptors of an inlier
    coherence: float = 0.0  # part of the inliers that move with the image as a whole
    relief: float = 0.0  # working pixels of parallax between neighbouring inliers
    overlap: float = 0.0  # part of the corners that lie in the other view, in the view with least
    area: float = 0.0  # part of the image that the inliers span, likewise
    confirmed: float = 0.0  # part of the overlap's corners that have a like one where it should be
    patchiness: float = 0.0  # deviation of that part between regions
    vertical_shift: float = 0.0  # median, as a part of the image height
    motion: tuple[float, ...] = (0.0,) * 4  # from the keyframe, see geometry.image_motion

    @property
    def agreement(self) -> float:
        """The part of the matches that the model explains."""
        return len(self.pairs) / max(self.matches, 1)


def scene_matches(
    query: Features, other: Features, matcher: Matcher, part: float = 1
) -> np.ndarray:
    """Matches without those that may be fixed to the camera: any that lie at the same pixel."""
    pairs = matcher.match(query, other, part)
    still = unmoved(query, other, pairs)
    if np.count_nonzero(still) > len(pairs) / 4 and from_one_spot(query, other, matcher.l1):
        return pairs
    return pairs.compress(~still, axis=0)


def prefilter(query: Features, other: Features, matcher: Matcher) -> tuple[int, bool]:
    """The number of matches among the best features, and whether that is more than chance."""
    matches = len(scene_matches(query, other, matcher, PREFILTER))
    return matches, matches >= beyond_chance(query, other)


def beyond_chance(query: Features, other: Features) -> int:
    """The fewest matches that pass the prefilter."""
    return math.ceil(CHANCE * min(len(query), len(other)))


def fit_views(
    query: Features, other: Features, cameras: tuple[Camera | None, Camera | None], config: Config
) -> tuple[Evidence, np.ndarray]:
    """Match two views and fit a model. Also gives the (M, 2) inliers with close ones left out."""
    pairs = scene_matches(query, other, Matcher.of(config))
    matches = len(pairs)
    if matches < config.min_inliers:
        return Evidence(matches), pairs[:0]
    here, there = _flat(query, pairs[:, 0], cameras[0]), _flat(other, pairs[:, 1], cameras[1])
    usable = np.isfinite(here[:, 0] + there[:, 0])
    if not usable.all():
        pairs, here, there = pairs[usable], here[usable], there[usable]
    fit = fit_two_views(here, there, config.ransac_threshold_pixels)
    pairs = pairs.compress(fit.inliers, axis=0)
    ends = (Placed.of(view).points.take(pairs[:, n], 0) for n, view in enumerate((query, other)))
    distinct = pairs.compress(_first_of_each_spot(*ends), axis=0)
    return Evidence(matches, len(distinct), fit.model, pairs), distinct


def measured(
    fit: Evidence, views: Views, distinct: np.ndarray, negatives: Negatives, matcher: Matcher
) -> Evidence:
    """With how much the inliers of `fit_views` prove."""
    (query, other), (here, there) = views, map(Placed.of, views)
    a, b = here.points.take(distinct[:, 0], axis=0), there.points.take(distinct[:, 1], axis=0)
    motion, coherent = step_from(other, query, distinct)
    if abs(motion[2]) > UPRIGHT:
        here, there = (Placed.of(view, rolled=True) for view in views)
    sides = coverage(here, a, there, b, matcher.l1), coverage(there, b, here, a, matcher.l1)
    rarity, gap = _rarity(query, other, distinct, negatives, matcher)
    rise = a[:, 1] / here.height - b[:, 1] / there.height
    return replace(
        fit,
        mirrored=any(side.mirrored for side in sides),
        rarity=rarity,
        distance=gap,
        coherence=coherent / len(distinct),
        relief=relief(a, b),
        overlap=min(side.overlap for side in sides),
        area=min(side.area for side in sides),
        confirmed=min(side.confirmed for side in sides),
        patchiness=sum(side.patchiness for side in sides) / 2,
        vertical_shift=abs(float(np.partition(rise, len(rise) // 2)[len(rise) // 2])),
        motion=tuple(motion.tolist()),
    )


def homography_inliers(a: Features, b: Features, matcher: Matcher, threshold: float) -> int:
    """How many distinct matches of two views one homography explains."""
    pairs = matcher.match(a, b)
    here, there = Placed.of(a).points[pairs[:, 0]], Placed.of(b).points[pairs[:, 1]]
    inliers = fit_homography(here, there, threshold).inliers
    return int(_first_of_each_spot(here[inliers], there[inliers]).sum())


def _flat(features: Features, corners: np.ndarray, camera: Camera | None) -> np.ndarray:
    """Corners as an ideal pinhole would see them, in working pixels; NaN where it would not."""
    points = features.points.take(corners, axis=0)
    if camera is not None and (camera.model == "equidistant" or any(camera.distortion)):
        rays = camera.rays(points)
        ahead = np.where(rays[:, 2:] > MIN_FORWARD, rays[:, 2:], np.nan)
        points = camera.focal * rays[:, :2] / ahead
    return (points / features.pixel_size).astype(np.float32)


def _rarity(
    query: Features, other: Features, pairs: np.ndarray, negatives: Negatives, matcher: Matcher
) -> tuple[float, float]:
    """The part of the inliers that a negative does not show, and their mean distance in bits."""
    sample = pairs[:: -(-len(pairs) // SAMPLE)]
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
def _row_distances(a: np.ndarray, b: np.ndarray, l1: bool) -> np.ndarray:
    gaps = np.empty(len(a), np.int32)
    for i in range(len(a)):
        gaps[i] = distance(a, i, b, i, l1)
    return gaps
