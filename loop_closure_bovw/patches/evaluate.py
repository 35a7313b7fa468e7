"""FPR95 of our descriptor, ORB and SIFT on the same pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ..errors import BovwError
from ..features.describer import Describer
from ..features.pattern import Pattern
from .brown import ACROSS, CENTRES, PATCH, PatchSet, to_sheet

MAX_PAIRS = 100_000  # the field's usual number; a longer list is thinned evenly
SCALE_SEARCH_PAIRS = 4000
# Each descriptor covers about this part of the patch's width. The best is kept.
COVERAGES = (0.4, 0.5, 0.63, 0.77, 0.88, 1.0)
_OWN_WIDTH, _ORB_WIDTH, _SIFT_WIDTH = 49, 33, 7.5  # pixels; SIFT's is in keypoint sizes

Describe = Callable[[np.ndarray, float], np.ndarray]  # patches and coverage to descriptors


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
    ids, sample_pairs = np.unique(pairs[few], return_inverse=True)
    sample = np.concatenate(list(patches.batches(ids)))
    sheets = np.array_split(sample, len(sample) // len(CENTRES) + 1)
    ids, all_pairs = np.unique(pairs[many], return_inverse=True)
    results = {}
    for name, describe in describers.items():
        trials = [_distances([describe(s, c) for s in sheets], sample_pairs) for c in COVERAGES]
        coverage = COVERAGES[np.argmin([fpr95(trial, matching[few]) for trial in trials])]
        distances = _distances([describe(s, coverage) for s in patches.batches(ids)], all_pairs)
        results[name] = Result(
            fpr95(distances, matching[many]), coverage, distances, matching[many]
        )
    return results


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


def _distances(parts: list[np.ndarray], pairs: np.ndarray) -> np.ndarray:
    a, b = np.concatenate(parts)[pairs.reshape(-1, 2).T]
    if a.dtype == np.uint8:
        return np.unpackbits(a ^ b, axis=1).sum(axis=1, dtype=np.float32)
    return np.linalg.norm(a - b, axis=1)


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
