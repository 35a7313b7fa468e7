"""Learning a pattern by triplet loss."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from ..errors import BovwError
from ..features.describer import Describer
from ..features.pattern import BITS, TERMS, Pattern
from .brown import CENTRES, PATCH, PatchSet, to_sheet

# Radius, number of boxes and their side, in pixels: finest at the corner, like a retina.
RINGS = ((0, 1, 3), (3, 6, 3), (6.5, 10, 3), (10.5, 14, 5), (15, 16, 5), (20, 17, 7))
AUGMENTATIONS = 4
MAX_PATCHES = 320_000  # sampled from larger sets, which bounds time and memory
MIN_POINTS = 64
BATCH = 768
STEPS = 3000
LEARNING_RATE = 0.01
MARGIN = 0.2  # between the distances, as parts of the bits, of a match and its hardest rival


def train(
    sets: list[PatchSet],
    seed: int = 0,
    steps: int = STEPS,
    progress: Callable[[range], Iterable[int]] = iter,
) -> Pattern:
    """The pattern that best tells each patch's partners from the most alike of other patches.

    Every bit starts as a weighted sum of all boxes, and is pruned to TERMS of them as it learns.
    """
    rng = np.random.default_rng(seed)
    describer = Describer(_layout())
    measured, starts, counts = _measure(sets, describer, rng)
    areas = describer.pattern.boxes[:, 2] ** 2
    weights = rng.normal(0, 0.1, (BITS, len(areas))).astype(np.float32)
    momentum, variance = np.zeros_like(weights), np.zeros_like(weights)
    for step in progress(range(steps)):
        done = step / steps
        pruned = np.clip((done - 0.1) / 0.6, 0, 1)
        terms = round(TERMS * (weights.shape[1] / TERMS) ** ((1 - pruned) ** 2))
        if step % 10 == 0:
            kept = np.zeros(weights.shape, bool)
            np.put_along_axis(kept, _largest(weights, terms), True, axis=1)
        points = rng.choice(len(starts), min(BATCH, len(starts)), replace=False)
        first = rng.integers(counts[points])
        second = (first + rng.integers(1, counts[points])) % counts[points]
        rows = starts[points] + np.stack([first, second])
        batch = measured[rng.integers(AUGMENTATIONS, size=len(points)), rows]
        brightness = np.concatenate(batch) / areas
        brightness -= brightness.mean(axis=1, keepdims=True)
        weights = _balanced(weights, kept)
        gradient = _triplet_gradient(weights, brightness, sharpness=1.5 + 3 * done)
        gradient -= (gradient * kept).sum(axis=1, keepdims=True) / kept.sum(1, np.float32)[:, None]
        momentum += 0.1 * (gradient - momentum)  # Adam
        variance += max(0.01, 1 / (step + 1)) * (gradient**2 - variance)
        weights -= LEARNING_RATE * min(1, 4 * (1 - done)) * momentum / (np.sqrt(variance) + 1e-12)
    chosen = np.sort(_largest(weights * kept, TERMS), axis=1)
    final = _balanced(np.take_along_axis(weights, chosen, axis=1), np.ones(chosen.shape, bool))
    return Pattern(describer.pattern.boxes, chosen.astype(np.int32), final)


def _layout() -> Pattern:
    """Rings of boxes. Its bits are still blank."""
    spots = [
        (radius * np.exp(2j * np.pi * (n + ring / 2) / count), side)
        for ring, (radius, count, side) in enumerate(RINGS)
        for n in range(count)
    ]
    boxes = np.array([(z.real, z.imag, side) for z, side in spots], np.float32).round(2)
    return Pattern(boxes, np.zeros((BITS, TERMS), np.int32), np.zeros((BITS, TERMS), np.float32))


def _measure(
    sets: list[PatchSet], describer: Describer, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(AUGMENTATIONS, N, P) box sums sorted by 3D point; each point's first row and row count.

    The patches of a point are mirrored and turned together, because upright descriptors meet
    corners at every angle; each is shifted and given another response curve on its own.
    """
    share = MAX_PATCHES / sum(map(len, sets))
    parts, all_counts = [], []
    for patch_set in sets:
        _, point, counts = np.unique(patch_set.point_ids, return_inverse=True, return_counts=True)
        used = (counts > 1) & (rng.random(len(counts)) < share)
        ids = np.flatnonzero(used[point])
        turns = rng.integers(256, size=(AUGMENTATIONS, len(counts)), dtype=np.uint8)
        turns[0] = 0
        part = np.empty((AUGMENTATIONS, len(ids), len(describer.pattern.boxes)), np.uint16)
        at = 0
        for patches in patch_set.batches(ids):
            rows = slice(at, at + len(patches))
            at = rows.stop
            for n in range(AUGMENTATIONS):
                curves = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.3, (len(patches), 1)))
                tables = (255 * curves).round().astype(np.uint8)
                toned = np.array([cv2.LUT(p, t) for p, t in zip(patches, tables, strict=True)])
                sheet = to_sheet(toned[:, ::-1] if n % 2 else toned)
                shifts = rng.normal(-0.5, 0.5, (len(patches), 2)).clip(-PATCH / 16, PATCH / 16)
                centres = CENTRES[: len(patches)] + shifts.astype(np.float32)
                part[n, rows] = describer.measure(sheet, centres, turns[n, point[ids[rows]]])
        parts.append(part[:, np.argsort(point[ids], kind="stable")])
        all_counts.append(counts[used])
    counts = np.concatenate(all_counts)
    if len(counts) < MIN_POINTS:
        raise BovwError(
            f"{len(counts)} points have two patches or more; training needs {MIN_POINTS}"
        )
    return np.concatenate(parts, axis=1), counts.cumsum() - counts, counts


def _balanced(weights: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The kept weights, with sum 0 and length 1 in each row."""
    means = (weights * kept).sum(axis=1, keepdims=True) / kept.sum(1, np.float32)[:, None]
    centred = (weights - means) * kept
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def _largest(weights: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(-np.abs(weights), count - 1, axis=1)[:, :count]


def _triplet_gradient(weights: np.ndarray, brightness: np.ndarray, sharpness: float) -> np.ndarray:
    """Of a soft hinge on distance(anchor, partner) - distance(anchor, nearest other patch).

    The first half of the rows of `brightness` are anchors and the second half their partners. Bits
    are relaxed to tanh, and rivals are mined from the batch.
    """
    sums = brightness @ weights.T
    scale = np.float32(sharpness) / np.sqrt((sums**2).mean(axis=1, keepdims=True) + 1e-6)
    soft = np.tanh(sums * scale)
    anchors, partners = np.split(soft, 2)
    likeness = anchors @ partners.T / (2 * BITS)
    own, each = likeness.diagonal().copy(), np.arange(len(anchors))
    np.fill_diagonal(likeness, -1)
    pulls = np.zeros_like(likeness)
    for a, p in ((each, likeness.argmax(axis=1)), (likeness.argmax(axis=0), each)):
        strain = 1 / (1 + np.exp((own - likeness[a, p] - MARGIN) * (3 / MARGIN)))
        pulls[a, p] += strain
        pulls[each, each] -= strain
    slopes = np.concatenate([pulls @ partners, pulls.T @ anchors]) * (1 - soft**2) * scale
    slopes -= sums * (
        (slopes * sums).sum(1, keepdims=True) / ((sums**2).sum(1, keepdims=True) + 1e-6)
    )
    return slopes.T @ brightness
