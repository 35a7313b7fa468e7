"""An image as a grid of binary patches. Nothing here needs the network's packages."""

import math
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

PATCH = 14  # pixels along a side, in the image that the network sees
MAX_PATCHES = 256
BITS = 256
MEAN_RATE = 0.06  # per view; from 0.015 to 0.1, true and false pairs are about as far apart
_HEADER = struct.Struct("<3H")  # columns, rows, patches


class Identity(NamedTuple):
    """Of the network that patches are from. Patches match where the fingerprints are equal."""

    name: str
    fingerprint: str


def grid_of(width: int, height: int) -> tuple[int, int]:
    """Columns and rows of nearly square patches, for an image of any shape."""
    short = round(math.sqrt(MAX_PATCHES * min(width, height) / max(width, height)))
    return (MAX_PATCHES // short, short) if width >= height else (short, MAX_PATCHES // short)


@dataclass(frozen=True, slots=True, eq=False)
class Patches:
    """The N patches of an image that no mask hides."""

    grid: tuple[int, int]  # columns, rows
    cells: np.ndarray  # (N,) uint8, row * columns + column
    descriptors: np.ndarray  # (N, 4) uint64
    appearance: np.ndarray  # (BITS,) int8: the direction of the mean token, which light turns

    def __len__(self) -> int:
        return len(self.cells)

    def described(self, descriptors: np.ndarray) -> "Patches":
        """The same patches with these descriptors."""
        return Patches(self.grid, self.cells, descriptors, self.appearance)

    @property
    def places(self) -> np.ndarray:
        """(N, 2) int16: the column and row of each patch."""
        return np.stack(np.divmod(self.cells.astype(np.int16), self.grid[0])[::-1], axis=1)

    def points(self, image_size: tuple[int, int]) -> np.ndarray:
        """(N, 2) float32: their centres, in pixels of an image of this width and height."""
        return ((self.places + 0.5) * np.divide(image_size, self.grid) - 0.5).astype(np.float32)

    def to_bytes(self) -> bytes:
        arrays = self.cells, self.descriptors, self.appearance
        return _HEADER.pack(*self.grid, len(self)) + b"".join(a.tobytes() for a in arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Patches":
        """Raises ValueError for bytes that `to_bytes` cannot have made."""
        columns, rows, count = _HEADER.unpack(data[: _HEADER.size].ljust(_HEADER.size))
        rest = np.frombuffer(data[_HEADER.size :], np.uint8)
        whole = len(rest) == count * (1 + BITS // 8) + BITS
        if not (whole and max(count, rest[:count].max(initial=0) + 1.0) <= columns * rows <= 256):
            raise ValueError("a keyframe's patches do not fit their grid")
        cells, octets, appearance = (p.copy() for p in np.split(rest, [count, -BITS]))
        descriptors = octets.view(np.uint64).reshape(count, BITS // 64)
        return cls((columns, rows), cells, descriptors, appearance.view(np.int8))


class Background(NamedTuple):
    """The running mean of one camera's tokens at each place of the grid.

    It holds what all its views share: the position itself, the light, a fisheye's rim, the usual
    road. A descriptor says how a patch differs from that.
    """

    tokens: np.ndarray | None = None  # (rows, columns, BITS) float32
    views: int = 0

    def patches(self, tokens: np.ndarray, allowed: np.ndarray | None = None) -> Patches:
        """From an image's (rows, columns, BITS) tokens, and (rows, columns) bool if masked."""
        rows, columns, _ = tokens.shape
        cells = np.arange(rows * columns) if allowed is None else np.flatnonzero(allowed)
        own = (tokens - self._mean(tokens)).reshape(-1, BITS)[cells]
        # The running mean takes many views to follow a change of light. The view's own does not.
        signs = own > own.sum(axis=0) / max(len(cells), 1)
        total = tokens.reshape(-1, BITS)[cells].sum(axis=0)
        appearance = np.round(127 * total / max(np.abs(total).max(), 1e-9)).astype(np.int8)
        descriptors = np.packbits(signs, axis=1).view(np.uint64)
        return Patches((columns, rows), cells.astype(np.uint8), descriptors, appearance)

    def including(self, tokens: np.ndarray) -> "Background":
        """After one more view. Give it only views from new places, or a stop would fill it."""
        views, mean = self.views if self._fits(tokens) else 0, self._mean(tokens)
        return Background(
            mean + np.float32(max(MEAN_RATE, 1 / (views + 2))) * (tokens - mean), views + 1
        )

    def _fits(self, tokens: np.ndarray) -> bool:
        return self.tokens is not None and self.tokens.shape == tokens.shape

    def _mean(self, tokens: np.ndarray) -> np.ndarray:
        """It starts again when the camera's images change their shape."""
        return np.asarray(self.tokens) if self._fits(tokens) else np.zeros_like(tokens)
