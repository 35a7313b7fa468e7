"""Compiling or loading every kernel ahead of the first real frame."""

from dataclasses import replace

import cv2
import numpy as np

from .config import Config
from .detector import LoopDetector
from .features.pyramid import working_image
from .geometry.camera import Camera
from .geometry.equations import triangulate
from .geometry.pose import transform
from .geometry.solvers import Sightings, metric_pose, monocular_pose, refined_direction
from .network.matching import match_patches
from .network.patches import BITS, Background


def warm_up(config: Config) -> None:
    """Close a loop in a scratch detector with the same kind of features."""
    kept = "features", "sift_distance", "scoring", "use_colour"
    scratch = replace(
        Config(memory_limit_megabytes=1), **{name: getattr(config, name) for name in kept}
    )
    rng, detector = np.random.default_rng(0), LoopDetector(scratch)
    images = [
        cv2.resize(rng.integers(256, size=(24, 32, 3), dtype=np.uint8), (160, 120))
        for _ in range(3)
    ]
    for second, image in enumerate([np.roll(images[0], 12, axis=1), *images, images[0]]):
        detector.process(image, 10 * second * 10**9)
    if config.deep_model:
        patches = Background().patches(rng.random((4, 4, BITS), np.float32))
        match_patches(patches, patches)
    working_image(np.zeros((720, 1280, 3), np.uint8))
    rays = Camera((160, 120), (100, 100, 80, 60)).rays(rng.uniform(0, 120, (20, 2)))
    seen = Sightings(rays, rays, np.full(len(rays), 1e-3))
    metric_pose(seen, rng.uniform((2, 0.01), (4, 0.02), (len(rays), 2)))
    monocular_pose(seen, planar=False)
    aside = transform(np.eye(3), np.array([1.0, 0, 0]))
    refined_direction(seen, aside)
    triangulate(aside, rays, rays)
