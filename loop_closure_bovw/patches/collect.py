"""Scenes with known correspondences, turned into a patch set."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import BovwError
from ..features.features import LEVEL_SCALE
from ..features.learned import LearnedExtractor
from ..features.pattern import load_pattern
from ..features.pyramid import pyramid
from .brown import PATCH, PatchWriter
from .correspondences import Scene, Transfer
from .frames import extract_patches, similarity_frames

# The format's rule: matches agree within these, and non-matches lie outside twice these.
MATCH_PIXELS, MATCH_OCTAVES, MATCH_RADIANS = 5.0, 0.25, np.pi / 8
MATCH_LEVEL_PIXELS = 3.0  # on fine levels 5 pixels would be another corner
CORNERS = 1000
PROBE = 8.0  # pixels between the points that show how a neighbourhood is warped


@dataclass(frozen=True)
class _Corners:
    points: np.ndarray  # (N, 2) float32
    scales: np.ndarray  # (N,) image pixels per pixel of the corner's level
    angles: np.ndarray  # (N,) radians


def collect(scenes: Iterable[Scene], folder: Path, seed: int, max_patches: int) -> tuple[int, int]:
    """Write a set into an empty folder; returns its numbers of patches and of pairs.

    Corners are detected in each image on its own, so patches carry the detector's real jitter.
    """
    rng = np.random.default_rng(seed)
    extractor = LearnedExtractor(load_pattern(), CORNERS)
    writer = PatchWriter(folder)
    pairs, images = [], 0
    for scene in scenes:
        views = [scene.first, *(image for image, _ in scene.others)]
        corners = [_detect(extractor, view) for view in views]
        partners = [np.arange(len(corners[0].points))]
        for other, (_, transfer) in zip(corners[1:], scene.others, strict=True):
            partners.append(_partners(corners[0], other, transfer))
        table = np.stack(partners, 1)
        table = table[(table[:, 1:] >= 0).any(axis=1)]  # (points, views) corner numbers, or -1
        if len(table) < 2:
            continue
        point, view = np.nonzero(table >= 0)
        patches = np.empty((len(point), PATCH, PATCH), np.uint8)
        interest = np.empty((len(point), 5))
        for n, (image, found) in enumerate(zip(views, corners, strict=True)):
            rows = table[point[view == n], n]
            at, scales, angles = found.points[rows], found.scales[rows], found.angles[rows]
            frames = similarity_frames(at, scales, angles)
            patches[view == n] = extract_patches(image, frames, PATCH, PATCH / 2)
            ids = np.full(len(rows), images + n)
            interest[view == n] = np.column_stack([ids, at, angles, np.log2(scales)])
        pairs.append(len(writer) + _pairs(point, view, interest[view == 0, 1:3], rng))
        writer.add(patches, len(writer) + point, interest)
        images += len(views)
        if len(writer) >= max_patches:
            break
    if not pairs:
        raise BovwError("no corner was found in two views; the images need texture and overlap")
    writer.finish(np.concatenate(pairs))
    return len(writer), sum(map(len, pairs))


def _detect(extractor: LearnedExtractor, image: np.ndarray) -> _Corners:
    found = extractor.extract(pyramid(image), (image.shape[1], image.shape[0]), None)
    return _Corners(
        found.points, LEVEL_SCALE ** found.levels.astype(float), found.angles / 128 * np.pi
    )


def _partners(first: _Corners, other: _Corners, transfer: Transfer) -> np.ndarray:
    """For each corner of the first view, the one of the other that matches it, or -1."""
    partners = np.full(len(first.points), -1)
    if len(first.points) == 0 or len(other.points) == 0:
        return partners
    probes = first.points + np.array([[[0, 0]], [[PROBE, 0]], [[0, PROBE]]], np.float32)
    centre, right, below = transfer(probes.reshape(-1, 2)).reshape(3, -1, 2) @ (1, 1j)
    across, down = (right - centre) / PROBE, (below - centre) / PROBE
    scales = first.scales * np.sqrt(np.abs((across.conj() * down).imag) + 1e-12)
    angles = np.angle(across * np.cos(first.angles) + down * np.sin(first.angles))
    gaps = np.abs(centre[:, None] - other.points @ (1, 1j))
    a, b = np.nonzero(gaps < np.minimum(MATCH_PIXELS, MATCH_LEVEL_PIXELS * other.scales))
    turn = np.abs((angles[a] - other.angles[b] + np.pi) % (2 * np.pi) - np.pi)
    agree = (np.abs(np.log2(scales[a] / other.scales[b])) < MATCH_OCTAVES) & (turn < MATCH_RADIANS)
    taken = set()
    for _, i, j in sorted(zip(gaps[a, b][agree], a[agree], b[agree], strict=True)):
        if partners[i] < 0 and j not in taken:
            partners[i] = j
            taken.add(j)
    return partners


def _pairs(
    point: np.ndarray, view: np.ndarray, places: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(M, 2) patches of one scene: each match with the first view, and a non-match for each."""
    first, later = np.flatnonzero(view == 0), np.flatnonzero(view > 0)
    stranger = rng.integers(len(first), size=len(later))
    apart = np.linalg.norm(places[stranger] - places[point[later]], axis=1) > 2 * MATCH_PIXELS
    matches = np.stack([first[point[later]], later], 1)
    return np.concatenate([matches, np.stack([first[stranger], later], 1)[apart]])
