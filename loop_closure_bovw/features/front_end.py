"""One camera's images, turned into features."""

from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..config import Config
from ..errors import BovwError
from .colour import colour_signature
from .features import Extractor, Features
from .learned import ORIENTED_SHARE, LearnedExtractor
from .motion import LEVEL, Motion, is_noise
from .opencv import OpenCvExtractor
from .pattern import Pattern, load_pattern
from .pyramid import pyramid, working_image

MIN_SIDE = 64
MAX_PIXELS = 40_000_000
MAX_ASPECT = 12

# All that the features of a frame depend on, besides the images.
FRONT_END_PARAMETERS = (
    *("features", "max_features", "descriptor_file", "learn_mask", "mask_file", "use_colour"),
    *("colour_brightness_bins", "colour_chroma_bins", "colour_bands", "deep_model"),
)


@dataclass(frozen=True, slots=True)
class FrameFeatures:
    """All that recognition needs of an image. It does not depend on the map."""

    features: Features
    moved: bool  # since the last frame of this camera for which it was true
    colour: np.ndarray | None = None  # see features.colour
    # For the network, which looks at only some frames: the working image, and 255 where it may
    image: np.ndarray | None = None
    allowed: np.ndarray | None = None


def make_extractor(config: Config, pattern: Pattern | None = None) -> Extractor:
    """The extractor that the `features` parameter names."""
    if config.features == "learned":
        pattern = pattern or load_pattern(config.descriptor_file)
        return LearnedExtractor(pattern, config.max_features)
    return OpenCvExtractor(config.features, config.max_features)


def max_descriptors(config: Config) -> int:
    """Of one frame, from that extractor."""
    twice = ORIENTED_SHARE if config.features == "learned" else 0
    return config.max_features + int(config.max_features * twice)


def image_fault(image: object) -> str | None:
    """Why this cannot be looked at, if so."""
    if isinstance(image, BovwError):
        return str(image)
    if not isinstance(image, np.ndarray):
        return f"the image is {type(image).__name__}, not an array"
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        return f"the image is {image.dtype} of shape {image.shape}, not grey or BGR uint8"
    height, width = image.shape[:2]
    if min(width, height) < MIN_SIDE:
        return f"the image is {width}x{height}; each side needs {MIN_SIDE} pixels"
    if width * height > MAX_PIXELS:
        return f"the image is {width}x{height}; the limit is {MAX_PIXELS // 10**6} megapixels"
    if max(width, height) > MAX_ASPECT * min(width, height):
        return f"the image is {width}x{height}; one side may be {MAX_ASPECT} times the other"
    return None


class FrontEnd:
    """Extracts features, away from what is masked or has been learnt to be fixed to the camera."""

    def __init__(self, config: Config, extractor: Extractor, camera: str = "") -> None:
        self._config, self._extractor = config, extractor
        self._mask = read_mask(config, camera)
        self._motion: Motion | None = None

    def look(self, image: Any, time_ns: int) -> tuple[FrameFeatures, "FrontEnd"]:
        """The features of an image that has no `image_fault`, and the front end after it."""
        if isinstance(image, FrameFeatures):
            return image, self
        levels, after, config = pyramid(working_image(image)), copy(self), self._config
        known = self._motion and self._motion.reference.shape == levels[LEVEL].shape
        motion = after._motion = Motion.of(levels[LEVEL], time_ns, self._motion if known else None)
        allowed = np.zeros((1, 1), np.uint8) if is_noise(levels[LEVEL]) else self._allowed(motion)
        features = self._extractor.extract(levels, image.shape[1::-1], allowed)
        colour = colour_signature(image, config.colour_bins) if config.use_colour else None
        for_network = (levels[0], allowed) if config.deep_model else (None, None)
        return FrameFeatures(features, motion is not self._motion, colour, *for_network), after

    def extract(self, image: np.ndarray, time_ns: int) -> FrameFeatures:
        """Look at the next image, and learn from it."""
        features, after = self.look(image, time_ns)
        self._motion = after._motion
        return features

    @property
    def allowed(self) -> np.ndarray | None:
        """A small image, 0 where the last image was masked. None if nothing was."""
        return self._allowed(self._motion) if self._motion else self._mask

    def _allowed(self, motion: Motion) -> np.ndarray | None:
        if motion.fixed is None or not self._config.learn_mask:
            return self._mask
        free = np.where(motion.fixed, np.uint8(0), np.uint8(255))
        if self._mask is None:
            return free
        return cv2.min(self._mask, cv2.resize(free, self._mask.shape[::-1]))


def read_mask(config: Config, camera: str) -> np.ndarray | None:
    """A small copy of a camera's mask: 255 where features may lie, 0 elsewhere."""
    path = config.mask_file.replace("{camera}", camera)
    if not path:
        return None
    file = Path(path).expanduser()
    mask = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) if file.is_file() else None
    if mask is None:
        raise BovwError(f"mask_file {path} is missing or is not an image")
    if not mask.any():
        raise BovwError(f"mask_file {path} is all black, which would hide everything")
    # Against the brightest value, so that masks of 0 and 1 and JPEG noise both read right.
    free = np.where(mask > mask.max() / 2, np.uint8(255), np.uint8(0))
    return cv2.resize(free, (160, 120), interpolation=cv2.INTER_AREA)
