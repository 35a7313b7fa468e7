"""Matches between the features of two images."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..config import Config
from ..features.features import LEVEL_SCALE, Features
from ..kernels.compiling import inlined, kernel
from ..kernels.distance import SIFT_L1_PER_BIT, SIFT_L2_PER_BIT
from ..kernels.hamming import nearest_binary

MAX_MATCH_DISTANCE = 80  # bits
SAME_FEATURE_DISTANCE = 45  # bits; nearer than this, a match needs no other support
OVERLAP_SAMPLE = 128  # descriptors
FLANN_FROM = 1500  # SIFT descriptors; brute force is exact, and faster for fewer
NEIGHBOUR_RADIUS = 70.0  # working pixels
MIN_SUPPORT = 2  # neighbours
SLACK = 0.4  # of the distance to a neighbour, by which it may miss its predicted place
MAX_TURN = 24  # 256ths of a turn by which a match may differ from the images' common roll
_SCALES = LEVEL_SCALE ** np.arange(-255.0, 256.0)  # by levels apart
_TURNED = np.exp(1j * np.pi / 128 * np.arange(256)).view(float).reshape(-1, 2)  # cosine and sine

Corners = tuple[np.ndarray, np.ndarray, np.ndarray]  # see _corners


@dataclass(frozen=True, slots=True)
class Matcher:
    ratio: float
    l1: bool = False

    @classmethod
    def of(cls, config: Config) -> "Matcher":
        return cls(config.match_ratio, config.sift_distance == "l1")

    def match(self, query: Features, other: Features, part: float = 1.0) -> np.ndarray:
        """(M, 2) corner numbers in `query` and `other`, the best supported first.

        Matches pass the ratio test and the cross-check, turn as most others do, and have two
        neighbours that moved the same way. Only the best `part` of the features is used.
        """
        upright, oriented = (
            self.mutual(a[: round(part * len(a))], b[: round(part * len(b))])
            for a, b in ((query.upright, other.upright), (query.oriented, other.oriented))
        )
        pairs = np.concatenate([upright, oriented])
        support = _support(pairs, len(upright), _corners(query), _corners(other))
        return pairs.take((-support).argsort(kind="stable")[: np.count_nonzero(support)], axis=0)

    def overlap(self, query: Features, other: Features) -> float:
        """The part of the query's features that `other` shows too, estimated from a sample."""
        sample = query.first_kind[:OVERLAP_SAMPLE]
        shared = self.mutual(sample, other.first_kind, SAME_FEATURE_DISTANCE)
        return len(shared) / max(len(sample), 1)

    def mutual(
        self, query: np.ndarray, other: np.ndarray, limit: int = MAX_MATCH_DISTANCE
    ) -> np.ndarray:
        """(M, 2) rows of two descriptor sets that are each other's nearest, and clearly so."""
        if len(query) == 0 or len(other) < 2:
            return np.empty((0, 2), np.int32)
        return _clear_and_mutual(*self._nearest(query, other, limit), self.ratio, limit)

    def gaps(self, query: np.ndarray, other: np.ndarray) -> np.ndarray:
        """(N,) distances from each row of a descriptor set to its nearest in another."""
        return self._nearest(query, other, -1)[1]

    def _nearest(self, query: np.ndarray, other: np.ndarray, limit: int) -> tuple[np.ndarray, ...]:
        """As `nearest_binary`, for either kind. With a negative `limit` only distances count."""
        if query.dtype == np.uint64:
            return nearest_binary(query, other, limit)
        a, b = query.astype(np.float32), other.astype(np.float32)
        if self.l1 or min(len(a), len(b)) >= FLANN_FROM:
            forth, gaps = self._two_nearest(a, b)
            back = self._two_nearest(b, a)[0] if limit >= 0 else np.empty((1, 0), np.int32)
        else:
            forth, gaps, back = _nearest_of(_squared_distances(a, b))
        bits = gaps / SIFT_L1_PER_BIT if self.l1 else np.sqrt(gaps) / SIFT_L2_PER_BIT
        return tuple(np.array(row, np.int32) for row in (forth[0], bits[0], bits[-1], back[0]))

    def _two_nearest(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(2, N) each: the two nearest rows, and their L1 or squared L2 distances."""
        if min(len(a), len(b)) < FLANN_FROM:
            gaps, rows = cv2.batchDistance(a, b, cv2.CV_32F, normType=cv2.NORM_L1, K=2)
        else:
            cv2.setRNGSeed(0)  # FLANN's trees are random
            index = cv2.flann_Index(b, {"algorithm": 1, "trees": 4}, 2 if self.l1 else 1)
            rows, gaps = index.knnSearch(a, 2, params={"checks": 48})
        return rows.T, gaps.T


def _squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """By a matrix product. For SIFT they are whole numbers that float32 holds exactly."""
    table = (-2 * a) @ b.T
    table += np.einsum("ni,ni->n", a, a)[:, None]
    table += np.einsum("ni,ni->n", b, b)
    return table


@kernel
def _nearest_of(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(1, N) where each row is least, (2, N) its two least, (1, M) where each column is least."""
    rows, columns = table.shape
    forth, back = np.zeros((1, rows), np.int32), np.zeros((1, columns), np.int32)
    least, records = np.empty((2, rows), np.float32), np.full(columns, 1e9, np.float32)
    for i in range(rows):
        best = second = np.float32(1e9)
        for j in range(columns):
            gap = table[i, j]
            if gap < second:
                second = max(gap, best)
                if gap < best:
                    forth[0, i], best = j, gap
            if gap < records[j]:
                back[0, j], records[j] = i, gap
        least[0, i], least[1, i] = best, second
    return forth, least, back


def _corners(features: Features) -> Corners:
    return features.working_points, features.angles, features.levels


@inlined
def _gathered(corners: Corners, pairs: np.ndarray, side: int) -> tuple[np.ndarray, ...]:
    """Of one side's matched corners: x and y in working pixels, angles and levels."""
    points, angles, levels = corners
    x, y = np.empty(len(pairs), np.float32), np.empty(len(pairs), np.float32)
    angle, level = np.empty(len(pairs), np.int64), np.empty(len(pairs), np.int64)
    for i in range(len(pairs)):
        n = pairs[i, side]
        x[i], y[i] = points[n, 0], points[n, 1]
        angle[i], level[i] = angles[n], levels[n]
    return x, y, angle, level


@kernel
def _clear_and_mutual(
    forth: np.ndarray,
    best: np.ndarray,
    second: np.ndarray,
    back: np.ndarray,
    ratio: float,
    limit: int,
) -> np.ndarray:
    pairs = np.empty((len(forth), 2), np.int32)
    count = 0
    for i in range(len(forth)):
        if best[i] <= limit and best[i] < ratio * second[i] and back[forth[i]] == i:
            pairs[count, 0], pairs[count, 1] = i, forth[i]
            count += 1
    return pairs[:count]


@kernel
def _support(pairs: np.ndarray, upright_count: int, query: Corners, other: Corners) -> np.ndarray:
    """Per match, how many neighbours its own turn and scale predict; 0 for a match to drop."""
    size, f = len(pairs), np.float32
    x, y, angles, levels = _gathered(query, pairs, 0)
    u, v, turns, octaves = _gathered(other, pairs, 1)
    support = np.zeros(size, np.int32)
    rolls = np.zeros(256, np.int32)
    for i in range(size):
        turns[i] = 0 if i < upright_count else (turns[i] - angles[i]) & 255
        scale, (along, across) = _SCALES[octaves[i] - levels[i] + 255], _TURNED[turns[i]]
        cos, sin = f(scale * along), f(scale * across)
        slack, count = f(SLACK * SLACK * scale * scale), np.int32(0)
        for j in range(size):
            dx, dy = x[j] - x[i], y[j] - y[i]
            miss_x, miss_y = u[j] - u[i] - cos * dx + sin * dy, v[j] - v[i] - sin * dx - cos * dy
            apart = dx * dx + dy * dy
            near = (apart > f(25)) & (apart < f(NEIGHBOUR_RADIUS**2))
            count = np.int32(count + (near & (miss_x * miss_x + miss_y * miss_y < slack * apart)))
        if count >= MIN_SUPPORT:
            support[i] = count
            rolls[turns[i]] += 1
    roll, most = 0, 0
    for centre in range(0, 256, 4):
        total = 0
        for step in range(-MAX_TURN, MAX_TURN + 1):
            total += rolls[(centre + step) & 255] * (MAX_TURN + 1 - abs(step))
        if total > most:
            roll, most = centre, total
    for i in range(size):
        if (turns[i] - roll + MAX_TURN) & 255 > 2 * MAX_TURN:
            support[i] = 0
    return support
