"""FPR95 of our descriptor, ORB and SIFT on the same pairs."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ..errors import BovwError
from ..features.describer import Describer
from ..features.pattern import Pattern
from .brown import ACROSS, CENTRES, PATCH, PER_SHEET, PatchSet, to_sheet

MAX_PAIRS = 100_000  # the field's usual number; a longer list is thinned evenly
SCALE_SEARCH_PAIRS = 4000
# Each descriptor covers about this part of the patch's width. The best is kept.
COVERAGES = (0.4, 0.5, 0.63, 0.77, 0.88, 1.0)
_OWN_WIDTH, _ORB_WIDTH, _SIFT_WIDTH = 49, 33, 7.5  # pixels; SIFT's is in keypoint sizes

Describe = Callable[..., np.ndarray]  # patches, and their `coverage`, to descriptors


@dataclass(frozen=True)
class Result:
    fpr95: float
    coverage: float
    distances: np.ndarray  # (M,)
    matching: np.ndarray  # (M,) bool


def fpr95(distances: np.ndarray, matching: np.ndarray) -> float:
    """FP / (FP + TN) at the least distance that accepts 95% of matches. Ties are accepted."""
    true = np.sort(distances[matching])
    threshold = true[(95 * len(true) + 99) // 100 - 1]
    return float((distances[~matching] <= threshold).mean())


def evaluate(
    patches: PatchSet, pattern: Pattern, pair_list: Path | None = None
) -> dict[str, Result]:
    """Results for "learned", "orb" and "sift", each at its own best scale."""
    pairs, matching = patches.pairs(pair_list)
    if matching.all() or not matching.any():
        raise BovwError(f"the pairs of {patches.folder} must hold both matches and non-matches")
    describers: dict[str, Describe] = {
        "learned": partial(_learned, Describer(pattern)),
        "orb": _orb,
        "sift": _sift,
    }
    few, many = _thinned(matching, SCALE_SEARCH_PAIRS), _thinned(matching, MAX_PAIRS)
    trials = [partial(d, coverage=c) for d in describers.values() for c in COVERAGES]
    rates = [fpr95(found, matching[few]) for found in _distances(patches, pairs[few], trials)]
    coverages = [COVERAGES[best] for best in np.reshape(rates, (-1, len(COVERAGES))).argmin(axis=1)]
    chosen = [partial(d, coverage=c) for d, c in zip(describers.values(), coverages, strict=True)]
    results = zip(describers, coverages, _distances(patches, pairs[many], chosen), strict=True)
    return {n: Result(fpr95(d, matching[many]), c, d, matching[many]) for n, c, d in results}


def plot_roc(results: dict[str, Result], path: Path) -> None:
    from matplotlib.figure import Figure
    from sklearn.metrics import roc_curve

    figure = Figure(figsize=(6, 4.5), layout="tight")
    axes = figure.subplots()
    for name, result in results.items():
        false, true, _ = roc_curve(result.matching, -result.distances)
        axes.plot(false, true, label=f"{name}: FPR95 {result.fpr95:.2%}")
    axes.axhline(0.95, color="grey", linestyle=":")
    axes.set(xscale="log", xlim=(1e-4, 1), ylim=(0.5, 1))
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    axes.legend(loc="lower right")
    figure.savefig(path)


def _thinned(matching: np.ndarray, most: int) -> np.ndarray:
    """Rows of at most half this many matches and as many non-matches, evenly spread."""
    kinds = np.flatnonzero(matching), np.flatnonzero(~matching)
    counts = [min(len(rows), most // 2) for rows in kinds]
    return np.concatenate(
        [r[np.arange(n) * len(r) // n] for r, n in zip(kinds, counts, strict=True)]
    )


def _distances(
    patches: PatchSet, pairs: np.ndarray, describers: Sequence[Describe]
) -> Iterator[np.ndarray]:
    """Of (M, 2) patch ids, by each describer. Each core reads and describes a sheet's worth."""

    def described(some: np.ndarray) -> list[np.ndarray]:
        batch = np.concatenate(list(patches.batches(some)))
        return [describe(batch) for describe in describers]

    ids, rows = np.unique(pairs, return_inverse=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = list(pool.map(described, np.split(ids, range(PER_SHEET, len(ids), PER_SHEET))))
    for descriptors in zip(*parts, strict=True):
        a, b = np.concatenate(descriptors)[rows.reshape(-1, 2).T]
        if a.dtype == np.uint8:
            yield np.unpackbits(a ^ b, axis=1).sum(axis=1, dtype=np.float32)
        else:
            yield np.linalg.norm(a - b, axis=1)


def _zoomed(patches: np.ndarray, zoom: float) -> tuple[np.ndarray, np.ndarray]:
    """The patches as one image, enlarged by about `zoom`, and the (n, 2) centres in it."""
    side, rows = round(PATCH * zoom), -(-len(patches) // ACROSS)
    method = cv2.INTER_AREA if side < PATCH else cv2.INTER_LINEAR
    size = side * ACROSS, side * rows
    sheet = cv2.resize(to_sheet(patches)[: rows * PATCH], size, interpolation=method)
    return sheet, CENTRES[: len(patches)] * np.float32(side / PATCH) - np.float32(0.5)


def _learned(describer: Describer, patches: np.ndarray, coverage: float) -> np.ndarray:
    sheet, centres = _zoomed(patches, _OWN_WIDTH / (coverage * PATCH))
    measured = describer.measure(sheet, centres, np.zeros(len(centres), np.uint8))
    return describer.bits(measured).view(np.uint8)


def _orb(patches: np.ndarray, coverage: float) -> np.ndarray:
    sheet, centres = _zoomed(patches, _ORB_WIDTH / (coverage * PATCH))
    keypoints = [cv2.KeyPoint(x, y, 31, 0) for x, y in centres.tolist()]
    return cv2.ORB.create(nlevels=1, edgeThreshold=0).compute(sheet, keypoints)[1]


def _sift(patches: np.ndarray, coverage: float) -> np.ndarray:
    # Shrunk until the keypoint has the size for which SIFT's own first blur is meant.
    size = 4.0
    sheet, centres = _zoomed(patches, _SIFT_WIDTH * size / (coverage * PATCH))
    keypoints = [cv2.KeyPoint(x, y, size, 0) for x, y in centres.tolist()]
    return cv2.SIFT.create(nOctaveLayers=1).compute(sheet, keypoints)[1]
