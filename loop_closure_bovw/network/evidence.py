"""What patches say about two views."""

from dataclasses import dataclass, field
from typing import ClassVar

import cv2
import numpy as np

from ..geometry.evidence import Evidence
from ..geometry.two_view import fit_homography
from .matching import Matches, appearance_change
from .patches import Patches

MIN_NEIGHBOURS = 3  # that agree with a match; without them it is left out of RANSAC
THRESHOLD = 1.5  # patches from the homography

Size = tuple[int, int]


@dataclass(frozen=True, slots=True)
class PatchEvidence(Evidence):
    """Of the inherited fields it has the counts, `distance`, `area` and `vertical_shift`."""

    recogniser: ClassVar[str] = "network"

    support: float = 0.0  # of the inliers; see network.matching
    rival: float = 0.0  # the support that other places reach, now or as a rule
    change: float = 0.0  # of the two views' appearance; see network.matching
    run: int = 0  # keyframes that the revisit has matched in order, with this one
    # (M, 4) float32: the centre of each inlier in the query image, then in the keyframe's
    points: np.ndarray = field(
        default_factory=lambda: np.empty((0, 4), np.float32), compare=False, repr=False
    )
    corners: Evidence | None = None  # that agree with the patches, if enough do for a pose


def fit_patches(
    views: tuple[Patches, Patches], sizes: tuple[Size, Size], found: Matches, rival: float
) -> PatchEvidence:
    """RANSAC for a homography. Epipolar geometry would fit almost any matches this coarse."""
    kept = np.flatnonzero(found.agreement * len(views[0]) > MIN_NEIGHBOURS - 0.5)
    ends = (view.places[found.pairs[kept, n]].astype(np.float32) for n, view in enumerate(views))
    fit = fit_homography(next(ends), next(ends), THRESHOLD)
    inliers = kept[fit.inliers]
    if not len(inliers):
        return PatchEvidence(len(kept), rival=rival)
    here, there = (views[n].points(sizes[n])[found.pairs[inliers, n]] for n in (0, 1))
    rise = here[:, 1] / sizes[0][1] - there[:, 1] / sizes[1][1]
    return PatchEvidence(
        matches=len(kept),
        inliers=len(inliers),
        model=fit.model,
        distance=float(found.distances[inliers].mean()),
        vertical_shift=abs(float(np.median(rise))),
        area=_covered(views, found.pairs[inliers]),
        support=float(found.agreement[inliers].sum()),
        rival=rival,
        change=appearance_change(*views),
        points=np.hstack((here, there)),
    )


def _covered(views: tuple[Patches, Patches], pairs: np.ndarray) -> float:
    """The part of the query's patches that have an inlier beside them."""
    reached = np.zeros(views[0].grid[::-1], np.uint8)
    reached.flat[views[0].cells[pairs[:, 0]]] = 1
    return float(cv2.dilate(reached, None).flat[views[0].cells].mean())
