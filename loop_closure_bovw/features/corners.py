"""FAST corners, spread over the image."""

import cv2
import numpy as np

from ..kernels.compiling import inlined, kernel

CELL = 6  # pixels; a cell gives at most one corner
MARGIN = 6  # pixels without corners along the edges
MIN_SCORE = 4  # grey levels; weaker corners are sensor and JPEG noise
NEIGHBOURHOOD = 7  # cells against which a corner is ranked
DIM_SCORE = 3.0  # added to the neighbourhood's mean, so that noise on a bare wall ranks low
RANKS = 512


def find_corners(image: np.ndarray, count: int, allowed: np.ndarray | None) -> np.ndarray:
    """Up to `count` corners of a grey image as (N, 2) float32 x and y, the best first.

    A corner is ranked against its neighbourhood, so dim regions keep some. `allowed` is a uint8
    mask of any size, stretched over the image.
    """
    scores = fast_scores(image)
    cells = _cell_maxima(scores)
    if allowed is not None:
        cells[cv2.resize(allowed, cells.shape[::-1], interpolation=cv2.INTER_LINEAR) < 128] = 0
    around = cv2.blur(cells, (NEIGHBOURHOOD, NEIGHBOURHOOD))
    return _locate(scores, cells, _best_cells_first(cells, around), count)


@inlined
def _arc_extremes(a, b, c, d, e, f, g, h, i, j):  # type: ignore[no-untyped-def]
    """Over the arcs a..i and b..j: the higher of their minima and the lower of their maxima."""
    low = min(min(min(b, c), min(d, e)), min(min(f, g), min(h, i)))
    high = max(max(max(b, c), max(d, e)), max(max(f, g), max(h, i)))
    return min(low, max(a, j)), max(high, min(a, j))


@kernel
def fast_scores(image: np.ndarray) -> np.ndarray:
    """By how much nine neighbours in a row on each pixel's ring are all brighter or all darker.

    Written without branches over one flat run of uint8, so that it vectorises.
    """
    height, width = image.shape
    scores = np.zeros(height * width, np.uint8)
    flat = image.reshape(-1)
    w, u = np.uint64(width), np.uint64
    for at in range(u(3 * width + 3), u((height - 3) * width - 3)):
        up1, up2, up3 = at - w, at - w - w, at - w - w - w
        down1, down2, down3 = at + w, at + w + w, at + w + w + w
        a, b, c, d = flat[up3], flat[up3 + u(1)], flat[up2 + u(2)], flat[up1 + u(3)]
        e, f, g, h = flat[at + u(3)], flat[down1 + u(3)], flat[down2 + u(2)], flat[down3 + u(1)]
        i, j, k, m = flat[down3], flat[down3 - u(1)], flat[down2 - u(2)], flat[down1 - u(3)]
        n, o, p, q = flat[at - u(3)], flat[up1 - u(3)], flat[up2 - u(2)], flat[up3 - u(1)]
        b0, d0 = _arc_extremes(a, b, c, d, e, f, g, h, i, j)
        b1, d1 = _arc_extremes(c, d, e, f, g, h, i, j, k, m)
        b2, d2 = _arc_extremes(e, f, g, h, i, j, k, m, n, o)
        b3, d3 = _arc_extremes(g, h, i, j, k, m, n, o, p, q)
        b4, d4 = _arc_extremes(i, j, k, m, n, o, p, q, a, b)
        b5, d5 = _arc_extremes(k, m, n, o, p, q, a, b, c, d)
        b6, d6 = _arc_extremes(n, o, p, q, a, b, c, d, e, f)
        b7, d7 = _arc_extremes(p, q, a, b, c, d, e, f, g, h)
        centre = flat[at]
        bright = max(max(max(b0, b1), max(b2, b3)), max(max(b4, b5), max(b6, b7)))
        dark = min(min(min(d0, d1), min(d2, d3)), min(min(d4, d5), min(d6, d7)))
        brighter = np.uint8(max(bright, centre) - centre)
        scores[at] = max(brighter, np.uint8(centre - min(dark, centre)))
    return scores.reshape(height, width)


@kernel
def _cell_maxima(scores: np.ndarray) -> np.ndarray:
    height, width = scores.shape
    rows, columns = (height - 2 * MARGIN) // CELL, (width - 2 * MARGIN) // CELL
    cells = np.empty((rows, columns), np.uint8)
    tallest = np.empty(width, np.uint8)
    for row in range(rows):
        band = scores[MARGIN + row * CELL :]
        for x in range(width):
            best = band[0, x]
            for y in range(1, CELL):
                best = max(best, band[y, x])
            tallest[x] = best
        for column in range(columns):
            best = np.uint8(0)
            for x in range(CELL):
                best = max(best, tallest[np.uint64(MARGIN + column * CELL + x)])
            cells[row, column] = best
    return cells


@kernel
def _best_cells_first(cells: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Flat indices of the cells that hold a corner, by a counting sort on their rank."""
    score, mean = cells.reshape(-1), around.reshape(-1)
    ranks = np.empty(score.size, np.uint16)
    for cell in range(score.size):
        own = np.float32(score[cell])
        share = own / (own + np.float32(mean[cell]) + np.float32(DIM_SCORE))
        rank = np.int32((np.float32(1) - share) * np.float32(RANKS - 1))
        ranks[cell] = rank if score[cell] >= MIN_SCORE else RANKS
    starts = np.zeros(RANKS + 2, np.uint32)
    for taken in ranks:
        starts[taken + 1] += 1
    for step in range(RANKS + 1):
        starts[step + 1] += starts[step]
    order = np.empty(starts[RANKS], np.uint32)
    for cell in range(score.size):
        rank = ranks[cell]
        if rank < RANKS:
            order[starts[rank]] = cell
            starts[rank] += 1
    return order


@kernel
def _locate(scores: np.ndarray, cells: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """The sub-pixel peak of each cell in `order`, unless a better peak lies right beside it."""
    points = np.empty((count, 2), np.float32)
    found = 0
    for cell in order:
        if found == count:
            break
        row, column = divmod(np.int64(cell), cells.shape[1])
        top, left = MARGIN + row * CELL, MARGIN + column * CELL
        best = np.int64(0)
        for dy in range(CELL):
            for dx in range(CELL):
                score = scores[np.uint64(top + dy), np.uint64(left + dx)]
                best = max(best, np.int64(score) << 8 | dy << 4 | dx)
        y, x = top + (best >> 4 & 15), left + (best & 15)
        # Ties go to the later pixel, as they do inside a cell.
        peak, rival = best >> 8, np.int64(0)
        for dy in range(-2, 3):
            for dx in range(-2, 3):
                later = dy > 0 or (dy == 0 and dx > 0)
                rival = max(rival, np.int64(scores[np.uint64(y + dy), np.uint64(x + dx)]) + later)
        if rival > peak:
            continue
        total = sum_x = sum_y = np.int64(0)
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                weight = np.int64(scores[np.uint64(y + dy), np.uint64(x + dx)])
                total += weight
                sum_x += weight * dx
                sum_y += weight * dy
        points[found, 0], points[found, 1] = x + sum_x / total, y + sum_y / total
        found += 1
    return points[:found]
