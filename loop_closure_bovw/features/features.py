"""The features of one image."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

LEVEL_SCALE = 1.3
_NO_CORNERS = np.empty((0, 2), "f4"), np.empty(0, "u1"), np.empty(0, "u1"), np.empty((0, 4), "u8")


@dataclass(frozen=True, slots=True)
class Features:
    """N corners, ordered so that any first part of them is a fair sample.

    Upright descriptors survive changes of light best, oriented ones survive camera roll, so an
    image has both: the first `upright_count` rows of `descriptors` are upright and describe the
    first corners; the other rows are oriented and again describe the first corners.
    """

    points: np.ndarray  # (N, 2) float32, x and y in pixels of the image as it was given
    levels: np.ndarray  # (N,) uint8, pyramid level; a level is LEVEL_SCALE times the one before
    angles: np.ndarray  # (N,) uint8, direction in 256ths of a turn, from x towards y
    descriptors: np.ndarray  # (D, 4) uint64 when binary, (D, 128) uint8 for SIFT
    upright_count: int
    image_size: tuple[int, int]  # width, height
    pixel_size: float  # image pixels per pixel of the working image

    def __len__(self) -> int:
        return len(self.points)

    def described(self, descriptors: np.ndarray) -> "Features":
        """The same corners with these descriptors."""
        about = self.upright_count, self.image_size, self.pixel_size
        return Features(self.points, self.levels, self.angles, descriptors, *about)

    def best(self, count: int) -> np.ndarray:
        """The first so many descriptors, with a fair part of each kind."""
        upright, oriented = _parts(count, self.upright_count, len(self.descriptors))
        return np.concatenate([self.upright[:upright], self.oriented[:oriented]])

    def without_best(self, count: int) -> "Features":
        """Only for `with_best` to undo."""
        upright, oriented = _parts(count, self.upright_count, len(self.descriptors))
        return self.described(np.concatenate([self.upright[upright:], self.oriented[oriented:]]))

    def with_best(self, best: np.ndarray) -> "Features":
        rest = self.descriptors
        upright, _ = _parts(len(best), self.upright_count, len(best) + len(rest))
        cut = self.upright_count - upright
        return self.described(
            np.concatenate([best[:upright], rest[:cut], best[upright:], rest[cut:]])
        )

    def bare(self) -> "Features":
        """Of the same image, with no corners."""
        return Features(*_NO_CORNERS, 0, self.image_size, self.pixel_size)

    @property
    def working_points(self) -> np.ndarray:
        """`points` in pixels of the working image."""
        return self.points / np.float32(self.pixel_size)

    @property
    def upright(self) -> np.ndarray:
        return self.descriptors[: self.upright_count]

    @property
    def first_kind(self) -> np.ndarray:
        """One descriptor per corner: upright, if there are such."""
        return self.descriptors[: len(self.points)]

    @property
    def oriented(self) -> np.ndarray:
        return self.descriptors[self.upright_count :]


def _parts(count: int, upright: int, total: int) -> tuple[int, int]:
    """How many of so many descriptors are upright, and how many oriented."""
    count = min(count, total)
    first = count * upright // max(total, 1)
    return first, count - first


class Extractor(Protocol):
    def extract(
        self, pyramid: list[np.ndarray], image_size: tuple[int, int], allowed: np.ndarray | None
    ) -> Features:
        """Features of a pyramid, placed in an image of this size, where `allowed` is not zero."""
