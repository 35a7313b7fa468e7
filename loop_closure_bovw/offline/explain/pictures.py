"""The matches that were kept and dropped, and the mask."""

from typing import NamedTuple

import cv2
import numpy as np

from ...config import Config
from ...geometry.evidence import fit_views, scene_matches
from ...geometry.matching import Matcher
from ...maps.keyframe import Keyframe
from ...maps.pictures import Thumbnail
from ...network.matching import match_patches
from .pair import Moment, Pair

WIDTH, GAP, CAPTION = 720, 8, 30  # pixels: of each image, between two, and of a line of text
MAX_LINES = 60  # of each kind; the other matches get only their dots
GREEN, RED, BLUE, YELLOW = (70, 235, 70), (70, 70, 255), (255, 180, 60), (0, 220, 255)
WHITE = 255, 255, 255


class Lines(NamedTuple):
    meaning: str
    colour: tuple[int, int, int]
    points: np.ndarray  # (M, 4) x and y in the query, then in the other image
    remark: str = ""


def matches_picture(
    images: tuple[np.ndarray, np.ndarray], query: Keyframe, pair: Pair, config: Config
) -> np.ndarray:
    """BGR uint8: the query on the left, with what was kept above and what was dropped below."""
    by_corners = pair.candidate.recogniser == "corners"
    kept, *dropped = _corners(query, pair, config) if by_corners else _patches(query, pair)
    shown = [_resized(image) for image in images]
    height = max(map(len, shown))
    left, right = (np.pad(s, ((0, height - len(s)), (0, 0), (0, 0))) for s in shown)
    both = np.hstack([left, np.zeros((height, GAP, 3), np.uint8), right])
    scales = np.repeat([WIDTH / image.shape[1] for image in images], 2)
    title = f"Frame {query.frame.position} (left) and frame {pair.match.frame.position} (right)"
    rows = [_caption(title, WHITE, both)]
    for kinds in ([kept], dropped):
        canvas = both.copy()
        for meaning, colour, points, remark in kinds:
            ends = (points * scales + (0, 0, WIDTH + GAP, 0)).reshape(-1, 2, 2).astype(np.int32)
            few = list(ends[:: len(ends) // MAX_LINES + 1])
            cv2.polylines(canvas, few, False, colour, 1, cv2.LINE_AA)
            _dots(canvas, ends.reshape(-1, 2), colour)
            rows.append(_caption(f"{meaning}: {len(points)}{remark}", colour, both))
        rows.append(canvas)
    return np.vstack(rows)


def mask_picture(image: np.ndarray, moment: Moment) -> np.ndarray:
    """BGR uint8: the query with its corners, and tinted where it is masked."""
    canvas, points = _resized(image), moment.query.features.points
    masked = np.zeros(canvas.shape[:2], bool)
    if moment.allowed is not None:
        size = canvas.shape[1::-1]
        masked = cv2.resize(moment.allowed, size, interpolation=cv2.INTER_NEAREST) == 0
    canvas[masked] = canvas[masked] // 2 + np.array(RED, np.uint8) // 2
    _dots(canvas, points * WIDTH / image.shape[1], GREEN)
    corners = _caption(
        f"Corners of frame {moment.query.frame.position}: {len(points)}", GREEN, canvas
    )
    return np.vstack([corners, _caption(f"Masked: {masked.mean():.0%}", RED, canvas), canvas])


def stored_image(keyframe: Keyframe) -> np.ndarray:
    """At its first size: the picture that a map keeps of a keyframe, or else plain grey."""
    grey = np.full((1, 1, 3), 80, np.uint8)
    small = Thumbnail(keyframe.picture, 1).pixels() if keyframe.picture else grey
    return np.asarray(cv2.resize(small, keyframe.features.image_size))


def _corners(query: Keyframe, pair: Pair, config: Config) -> list[Lines]:
    """All corners are matched, also where the strongest have already ruled the pair out."""
    a, b, matcher = query.features, pair.match.features, Matcher.of(config)
    fit, _ = fit_views(a, b, (query.calibration, pair.match.calibration), config)
    alike = np.vstack(
        [matcher.mutual(a.upright, b.upright), matcher.mutual(a.oriented, b.oriented)]
    )
    steps = alike, matcher.match(a, b), scene_matches(a, b, matcher), fit.pairs
    alike, supported, moving, kept = (
        np.hstack([a.points[pairs[:, 0]], b.points[pairs[:, 1]]]) for pairs in steps
    )
    moot = (
        "The detector stops at the strongest corners, which fail."
        * pair.candidate.evidence.prefiltered
    )
    return [
        Lines("Kept by geometry", GREEN, kept, f", or {fit.inliers} inliers. {moot}"),
        Lines("Dropped, as no neighbours move alike", YELLOW, _without(alike, supported)),
        Lines("Dropped, as fixed to the camera", BLUE, _without(supported, moving)),
        Lines("Dropped by geometry", RED, _without(moving, kept)),
    ]


def _patches(query: Keyframe, pair: Pair) -> list[Lines]:
    kept = matched = pair.candidate.points
    if (a := query.patches) and (b := pair.match.patches):
        pairs = match_patches(a, b).pairs
        here, there = a.points(query.features.image_size), b.points(pair.match.features.image_size)
        matched = np.hstack([here[pairs[:, 0]], there[pairs[:, 1]]])
    return [
        Lines("Patches kept by geometry", GREEN, kept),
        Lines("Patches dropped", RED, _without(matched, kept)),
    ]


def _without(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    known = set(map(tuple, others.tolist()))
    return points[np.array([tuple(row) not in known for row in points.tolist()], bool)]


def _resized(image: np.ndarray) -> np.ndarray:
    size = WIDTH, max(round(WIDTH * image.shape[0] / image.shape[1]), 1)
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return np.asarray(
        cv2.cvtColor(small, cv2.COLOR_GRAY2BGR) if small.ndim == 2 else small[..., :3].copy()
    )


def _dots(canvas: np.ndarray, points: np.ndarray, colour: tuple[int, int, int]) -> None:
    for x, y in points.round().astype(int).tolist():
        cv2.circle(canvas, (x, y), 2, colour, -1, cv2.LINE_AA)


def _caption(text: str, colour: tuple[int, int, int], above: np.ndarray) -> np.ndarray:
    strip = np.zeros((CAPTION, above.shape[1], 3), np.uint8)
    cv2.putText(strip, text, (8, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 1, cv2.LINE_AA)
    return strip
