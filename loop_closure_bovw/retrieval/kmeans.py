"""Cluster centres for the descriptors of a word that splits."""

import warnings

import numpy as np

from ..kernels.compiling import inlined, kernel
from ..kernels.distance import distance

ROUNDS = 3


def cluster_centres(descriptors: np.ndarray, count: int, seed: int, l1: bool) -> np.ndarray:
    """`count` centres of the descriptors' own type. They repeat if too few rows differ."""
    if descriptors.dtype == np.uint64:
        return _majority_centres(descriptors, count, seed)
    from sklearn.cluster import KMeans  # a second to import, and only SIFT needs it

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        fit = KMeans(count, n_init=1, max_iter=10, random_state=seed).fit(np.float64(descriptors))
    centres = fit.cluster_centers_
    if l1:  # the median is to L1 what the mean is to L2
        for label in np.unique(fit.labels_):
            centres[label] = np.median(descriptors[fit.labels_ == label], axis=0)
    return centres.round().clip(0, 255).astype(np.uint8)


@inlined
def nearest_centre(
    descriptors: np.ndarray, row: int, centres: np.ndarray, first: int, count: int, l1: bool
) -> int:
    """Which of `count` centres from `first` on is nearest to a row; the earliest of equals."""
    best = 1 << 30
    for centre in range(count):
        best = min(best, distance(descriptors, row, centres, first + centre, l1) << 8 | centre)
    return best & 255


@kernel
def _majority_centres(descriptors: np.ndarray, count: int, seed: int) -> np.ndarray:
    """k-means++ seeds, then rounds in which each bit of a centre follows its members' majority."""
    rows = len(descriptors)
    centres = np.empty((count, 4), np.uint64)
    gaps = np.full(rows, 1 << 20)
    state, total = seed, rows << 20
    for centre in range(count):
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        left, pick = (total * (state >> 11)) >> 20, 0
        while pick < rows - 1 and left >= gaps[pick]:
            left -= gaps[pick]
            pick += 1
        for word in range(4):
            centres[centre, word] = descriptors[pick, word]
        total = 0
        for row in range(rows):
            gap = distance(descriptors, row, centres, centre, False)
            gaps[row] = min(gaps[row], gap * gap)
            total += gaps[row]
    octets, centre_octets = descriptors.view(np.uint8), centres.view(np.uint8)
    for _ in range(ROUNDS):
        ones = np.zeros((count, 8, 32), np.int32)
        members = np.zeros(count, np.int32)
        for row in range(rows):
            centre = nearest_centre(descriptors, row, centres, 0, count, False)
            members[centre] += 1
            for bit in range(8):
                for octet in range(octets.shape[1]):
                    ones[centre, bit, octet] += octets[row, octet] >> bit & 1
        for centre in range(count):
            for octet in range(32):
                value = 0
                for bit in range(8):  # a tie keeps the bit as it was
                    was = centre_octets[centre, octet] >> bit & 1
                    value |= (2 * ones[centre, bit, octet] + was > members[centre]) << bit
                centre_octets[centre, octet] = value
    return centres
