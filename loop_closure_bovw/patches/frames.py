"""Local affine frames, and the patches around them.

A frame is a 2x3 matrix [A | centre] that maps the unit circle onto a keypoint's region, in pixels.
Every kind of keypoint becomes (N, 2, 3) float64 frames.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from ..errors import BovwError


def similarity_frames(points: np.ndarray, radii: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """From (N, 2) centres, (N,) radii in pixels and (N,) angles in radians from x towards y."""
    cos, sin = radii * np.cos(angles), radii * np.sin(angles)
    return from_xya(np.column_stack([points, cos, -sin, sin, cos]))


def from_keypoints(
    keypoints: Sequence[cv2.KeyPoint], affine: np.ndarray | None = None
) -> np.ndarray:
    """From OpenCV keypoints, each optionally with a (2, 2) shape applied after its turn."""
    rows = np.array([(*k.pt, k.size / 2, 0 if k.angle == -1 else k.angle) for k in keypoints])
    rows = rows.reshape(-1, 4)
    frames = similarity_frames(rows[:, :2], rows[:, 2], np.radians(rows[:, 3]))
    if affine is not None:
        frames[:, :, :2] = np.asarray(affine) @ frames[:, :, :2]
    return frames


def from_ellipses(rows: np.ndarray) -> np.ndarray:
    """From rows x y a b c, where a(u-x)^2 + 2b(u-x)(v-y) + c(v-y)^2 = 1. Up stays up."""
    x, y, a, b, c = np.asarray(rows, np.float64).T
    determinant = a * c - b * b
    if not ((determinant > 0) & (c > 0)).all():
        raise BovwError("an ellipse needs a > 0, c > 0 and a*c > b*b")
    across = np.sqrt(c / determinant)
    return from_xya(np.column_stack([x, y, across, 0 * x, -b / c * across, 1 / np.sqrt(c)]))


def from_xya(rows: np.ndarray) -> np.ndarray:
    """From rows x y a11 a12 a21 a22."""
    return np.asarray(rows, np.float64)[:, [2, 3, 0, 4, 5, 1]].reshape(-1, 2, 3)


def to_frames(keypoints: Sequence[cv2.KeyPoint] | np.ndarray) -> np.ndarray:
    """From OpenCV keypoints, (N, 5) ellipses, (N, 6) xyA rows or (N, 2, 3) frames."""
    if len(keypoints) == 0 or isinstance(keypoints[0], cv2.KeyPoint):
        return from_keypoints(list(keypoints))
    rows = np.asarray(keypoints, np.float64)
    if rows.shape[1:] not in ((5,), (6,), (2, 3)):
        raise BovwError(f"keypoints of shape {rows.shape} are not (N, 5), (N, 6) or (N, 2, 3)")
    if not np.isfinite(rows).all():
        raise BovwError("a keypoint holds a value that is not a finite number")
    return rows if rows.ndim == 3 else from_ellipses(rows) if rows.shape[1] == 5 else from_xya(rows)


def extract_patches(
    image: np.ndarray,
    keypoints: Sequence[cv2.KeyPoint] | np.ndarray,
    size: int = 64,
    magnification: float = 6.0,
) -> np.ndarray:
    """(N, size, size) patches that reach `magnification` times each keypoint's radius.

    Each is read from the level of a Gaussian pyramid whose pixels are nearest its own in size.
    Borders are replicated.
    """
    frames = to_frames(keypoints)
    steps = frames[:, :, :2] * (2 * magnification / size)
    origins = frames[:, :, 2] - steps.sum(axis=2) * (size - 1) / 2
    areas = np.maximum(np.abs(np.linalg.det(steps)), 1)
    levels = np.minimum(np.log2(areas) / 2 + 0.25, np.log2(min(image.shape[:2]))).astype(int)
    warps = np.dstack([steps, origins]) / 2.0 ** levels[:, None, None]
    pyramid = [image]
    while len(pyramid) <= levels.max(initial=0):
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    patches = np.empty((len(frames), size, size, *image.shape[2:]), image.dtype)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for patch, warp, level in zip(patches, warps, levels, strict=True):
        cv2.warpAffine(pyramid[level], warp, (size, size), patch, flags, cv2.BORDER_REPLICATE)
    return patches
