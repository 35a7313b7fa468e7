"""The features of one image."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

LEVEL_SCALE = 1.3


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


class Extractor(Protocol):
    def extract(
        self, pyramid: list[np.ndarray], image_size: tuple[int, int], allowed: np.ndarray | None
    ) -> Features:
        """Features of a pyramid, placed in an image of this size, where `allowed` is not zero."""
