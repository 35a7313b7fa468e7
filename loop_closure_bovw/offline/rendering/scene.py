"""Textured rectangles in space, seen through any camera. The world's z points up."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...geometry.camera import Camera
from ...kernels.compiling import kernel
from .textures import SIDE

SKY = (235, 215, 190)
_TILE = 2 * SIDE  # a texture, with ever smaller copies to its right
_ACROSS = 16  # tiles of the atlas
_COPIES = 5


@dataclass(frozen=True)
class Panel:
    corner: Sequence[float]  # of the texture's top left, metres
    right: Sequence[float]  # to its top right
    down: Sequence[float]  # to its bottom left, at a right angle
    texture: np.ndarray  # (SIDE, SIDE, 3) uint8


def wall(start: Sequence[float], end: Sequence[float], height: float, texture: np.ndarray) -> Panel:
    """An upright panel on the ground between two points x, y."""
    return Panel((*start, height), (*np.subtract(end, start), 0), (0, 0, -height), texture)


class Scene:
    def __init__(self, panels: Sequence[Panel], camera: Camera) -> None:
        self.camera = camera
        self._panels = np.array([(p.corner, p.right, p.down) for p in panels], np.float64)
        self._atlas = np.zeros((-(-len(panels) // _ACROSS) * SIDE, _ACROSS * _TILE, 3), np.uint8)
        for number, panel in enumerate(panels):
            top, left, copy = number // _ACROSS * SIDE, number % _ACROSS * _TILE, panel.texture
            for _ in range(_COPIES):
                self._atlas[top : top + len(copy), left : left + len(copy)] = copy
                left += len(copy)
                copy = cv2.resize(cv2.GaussianBlur(copy, (3, 3), 0), None, fx=0.5, fy=0.5)
        pixels = np.indices(camera.size[::-1])[::-1].reshape(2, -1).T
        self._rays = np.ascontiguousarray(camera.rays(pixels).T, np.float32)

    def render(self, world_T_camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A BGR uint8 image, and float32 depth in metres that is 0 in the sky."""
        panels = self._panels.copy()
        panels[:, 0] -= world_T_camera[:3, 3]
        corner, right, down = (panels @ world_T_camera[:3, :3]).transpose(1, 0, 2)
        # For each panel, the matrix that takes a ray to (across, down, 1) / range.
        axes = np.stack([right, down, corner], axis=2)
        facing = np.abs(np.linalg.det(axes)) > 1e-9
        solve = np.zeros_like(axes, np.float32)
        solve[facing] = np.linalg.inv(axes[facing])
        texels = SIDE / np.linalg.norm(right, axis=1) / self.camera.focal
        spots, depth = _cast(self._rays, solve, texels)
        shape = self.camera.size[::-1]
        spots = spots.reshape(*shape, 2)
        image = cv2.remap(self._atlas, spots, None, cv2.INTER_LINEAR, borderValue=SKY)
        return image, depth.reshape(shape)


@kernel
def _cast(rays: np.ndarray, solve: np.ndarray, texels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of (3, N) rays, where in the atlas it ends and at what depth."""
    size = rays.shape[1]
    nearness, hit = np.zeros(size, np.float32), np.full(size, -1, np.int32)
    for panel in range(len(solve)):
        (a, b, c), (d, e, f), (g, h, i) = solve[panel, 0], solve[panel, 1], solve[panel, 2]
        for n in range(size):
            x, y, z = rays[0, n], rays[1, n], rays[2, n]
            u, v, w = a * x + b * y + c * z, d * x + e * y + f * z, g * x + h * y + i * z
            nearer = (min(u, v) >= 0) & (max(u, v) <= w) & (w > nearness[n])
            hit[n] = panel if nearer else hit[n]
            nearness[n] = w if nearer else nearness[n]
    spots, depth = np.full((size, 2), -9, np.float32), np.zeros(size, np.float32)
    for n in range(size):
        panel = hit[n]
        if panel >= 0:
            far, side, left = 1 / nearness[n], SIDE, panel % _ACROSS * _TILE
            while texels[panel] * far * side > 1.5 * SIDE and side > SIDE >> (_COPIES - 1):
                left, side = left + side, side // 2
            for axis, start in enumerate((left, panel // _ACROSS * SIDE)):
                row = solve[panel, axis]
                part = (row[0] * rays[0, n] + row[1] * rays[1, n] + row[2] * rays[2, n]) * far
                spots[n, axis] = start + min(max(part * side - 0.5, 0), side - 1)
            depth[n] = far * rays[2, n]
    return spots, depth
