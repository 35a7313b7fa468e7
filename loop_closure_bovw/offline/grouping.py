"""Images grouped by place: single linkage on the fused distance of colour and features."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ..config import Config
from ..features.colour import REFERENCE_BINS, colour_distance, colour_signature, fused_distance
from ..features.features import Features
from ..features.front_end import FrameFeatures, FrontEnd, make_extractor
from ..geometry.evidence import homography_inliers
from ..geometry.matching import Matcher

LINK = 0.5  # images at most this far apart are in one group
HALFWAY_INLIERS = 12  # of a homography, at which the feature distance is 0.5
PHOTO_SAMPLES = 150

Distances = dict[tuple[int, int], float]


def feature_distance(a: Features, b: Features, config: Config) -> float:
    """1 without a homography, falling towards 0 as its inliers grow."""
    inliers = homography_inliers(a, b, Matcher.of(config), config.ransac_threshold_pixels)
    return HALFWAY_INLIERS / (HALFWAY_INLIERS + inliers)


def single_linkage(count: int, distances: Distances, link: float = LINK) -> np.ndarray:
    """(count,) group numbers, in order of first member. Pairs that are not given are far apart."""
    near = [pair for pair, distance in distances.items() if distance <= link]
    graph = coo_matrix((np.ones(len(near)), np.array(near, int).reshape(-1, 2).T), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def photo_views(images: Iterable[np.ndarray], config: Config) -> list[FrameFeatures]:
    """With colour at the reference binning."""
    front_end = FrontEnd(config, make_extractor(config))
    seen = ((front_end.look(image, 0)[0], image) for image in images)
    return [replace(f, colour=colour_signature(i, REFERENCE_BINS, PHOTO_SAMPLES)) for f, i in seen]


def odd_ones_out(
    images: Iterable[np.ndarray], config: Config, colour: bool = True, features: bool = True
) -> list[int]:
    """The positions of the photos outside the largest group; the earliest of equals stays."""
    views, distances = photo_views(images, config), {}
    for (i, a), (j, b) in itertools.combinations(enumerate(views), 2):
        by_colour = colour_distance(a.colour, b.colour) if colour else 1.0
        by_features = feature_distance(a.features, b.features, config) if features else 1.0
        distances[i, j] = fused_distance(by_colour, by_features, config.colour_weight)
    groups = single_linkage(len(views), distances)
    return np.flatnonzero(groups != np.bincount(groups).argmax()).tolist()
