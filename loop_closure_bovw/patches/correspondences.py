"""Where the points of one image lie in others, found without any descriptor."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ..errors import BovwError
from ..features.flow import flow
from ..features.pyramid import working_image
from ..geometry.two_view import fit_two_views
from ..inputs.tables import read_table
from .relight import random_homography, relit

WARPS = 4  # views made from a single image
MAX_TRACK_FRAMES = 15
ENOUGH_FLOW = 20.0  # pixels of median motion, after which a recording's view counts as another
EASY_STEP = 5.0  # pixels of median motion
WINDOW = 16  # pixels that flow compares; OpenCV takes eight at a time
ROUND_TRIP = 1.0  # pixels by which flow may miss its start on the way back

Transfer = Callable[[np.ndarray], np.ndarray]  # (N, 2) float32 points; NaN where lost


@dataclass(frozen=True)
class Scene:
    """Grey working images: a first, and others with the way from the first into each."""

    first: np.ndarray
    others: list[tuple[np.ndarray, Transfer]]


def warped_scene(image: np.ndarray, rng: np.random.Generator) -> Scene:
    """From a single image, by warping and relighting it."""
    first = working_image(image)
    size = first.shape[1], first.shape[0]
    others: list[tuple[np.ndarray, Transfer]] = []
    for _ in range(WARPS):
        homography = random_homography(size, rng)
        view = cv2.warpPerspective(first, homography, size, borderMode=cv2.BORDER_REFLECT)
        others.append((relit(view, rng), partial(_project, homography)))
    return Scene(first, others)


def homography_scene(folder: Path, images: list[np.ndarray]) -> Scene:
    """From images 1 to N and the files H1to2p to H1toNp, as in the Oxford affine set."""
    views = [working_image(image) for image in images]
    shrink = []
    for view, image in zip(views, images, strict=True):
        x, y = view.shape[1] / image.shape[1], view.shape[0] / image.shape[0]
        shrink.append(np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]))
    others: list[tuple[np.ndarray, Transfer]] = []
    for n in range(1, len(images)):
        path = folder / f"H1to{n + 1}p"
        matrix = read_table(path).numbers(range(3))
        if len(matrix) != 3:
            raise BovwError(f"{path} has {len(matrix)} rows; a homography has 3")
        others.append((views[n], partial(_project, shrink[n] @ matrix @ np.linalg.inv(shrink[0]))))
    return Scene(views[0], others)


def tracked_scenes(images: Iterable[np.ndarray]) -> Iterator[Scene]:
    """From a recording, by optical flow that holds both ways and fits two-view geometry."""
    chain: list[np.ndarray] = []
    ways: list[float] = []  # the median motion from the first view of the chain to each
    probes = start = np.empty((0, 2), np.float32)
    for view in map(working_image, images):
        if chain and view.shape == chain[0].shape:
            probes = flow(chain[-1], view, probes, WINDOW, ROUND_TRIP)
            chain.append(view)
            ways.append(np.median(np.nan_to_num(np.hypot(*(probes - start).T), nan=np.inf)))
            if ways[-1] < ENOUGH_FLOW and len(chain) < MAX_TRACK_FRAMES:
                continue
            yield Scene(chain[0], [(view, partial(_track, _thinned(chain, ways)))])
        chain, ways = [view], [0.0]
        corners = cv2.goodFeaturesToTrack(view, 50, 0.01, 20)
        probes = start = np.zeros((1, 2), np.float32) if corners is None else corners.reshape(-1, 2)


def _thinned(chain: list[np.ndarray], ways: list[float]) -> list[np.ndarray]:
    """Without the views that flow can do without."""
    kept = [0]
    for n in range(1, len(chain) - 1):
        if ways[n + 1] - ways[kept[-1]] > EASY_STEP:
            kept.append(n)
    return [chain[n] for n in (*kept, -1)]


def _project(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(points[None], homography)[0]


def _track(chain: list[np.ndarray], points: np.ndarray) -> np.ndarray:
    ends = points
    for before, after in itertools.pairwise(chain):
        ends = flow(before, after, ends, WINDOW, ROUND_TRIP)
    alive = np.flatnonzero(np.isfinite(ends[:, 0]))
    ends[alive[~fit_two_views(points[alive], ends[alive], 3.0).inliers]] = np.nan
    return ends
