"""Small pictures of frames and of their matches."""

from dataclasses import dataclass

import cv2
import numpy as np

THUMBNAIL_AREA = 100_000
PICTURE_AREA = 160 * 120  # of the picture that a map may keep of a keyframe
MAX_LINES = 40


@dataclass(frozen=True, slots=True)
class Thumbnail:
    jpeg: bytes
    scale: float  # of the image it was made from

    @classmethod
    def of(cls, image: np.ndarray, area: int = THUMBNAIL_AREA) -> "Thumbnail":
        height, width = image.shape[:2]
        scale = min((area / (height * width)) ** 0.5, 1.0)
        small = cv2.resize(image, (round(width * scale), round(height * scale)))
        return cls(cv2.imencode(".jpg", small, (cv2.IMWRITE_JPEG_QUALITY, 60))[1].tobytes(), scale)

    def pixels(self) -> np.ndarray:
        """BGR uint8."""
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR))


def small_picture(image: np.ndarray) -> bytes:
    """A JPEG of about 5 kB."""
    return Thumbnail.of(image, PICTURE_AREA).jpeg


def few_lines(points: np.ndarray) -> np.ndarray:
    """An even sample of (M, 4) matched points that leaves a picture readable."""
    return points[:: len(points) // MAX_LINES + 1]


def side_by_side(query: Thumbnail, match: Thumbnail, points: np.ndarray) -> np.ndarray:
    """BGR uint8: the query on the left, with lines for (M, 4) matched image points."""
    left, right = query.pixels(), match.pixels()
    picture = np.zeros((max(len(left), len(right)), left.shape[1] + right.shape[1], 3), np.uint8)
    picture[: len(left), : left.shape[1]], picture[: len(right), left.shape[1] :] = left, right
    ends = few_lines(points) * np.repeat((query.scale, match.scale), 2) + (0, 0, left.shape[1], 0)
    cv2.polylines(
        picture, list(ends.reshape(-1, 2, 2).astype(np.int32)), False, (60, 230, 60), 1, cv2.LINE_AA
    )
    return picture
