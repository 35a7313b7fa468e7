"""One camera's images, turned into views."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..config import Config
from ..errors import BovwError
from .colour import colour_signature
from .features import Features
from .learned import LearnedExtractor
from .motion import LEVEL, MotionWatcher
from .opencv import OpenCvExtractor
from .pattern import Pattern, load_pattern
from .pyramid import pyramid, working_image

MIN_SIDE = 64
MAX_PIXELS = 40_000_000
MAX_ASPECT = 12

# All that a view depends on, besides the images.
FRONT_END_PARAMETERS = (
    *("features", "max_features", "descriptor_file", "learn_mask", "mask_file", "use_colour"),
    *("colour_brightness_bins", "colour_chroma_bins", "colour_bands"),
)

Extractor = LearnedExtractor | OpenCvExtractor


@dataclass(frozen=True, slots=True)
class FrameFeatures:
    """All that recognition needs of an image. It does not depend on the map."""

    features: Features
    moved: bool  # since the last view of this camera for which it was true
    colour: np.ndarray | None = None  # see features.colour


def make_extractor(config: Config, pattern: Pattern | None = None) -> Extractor:
    """The extractor that the `features` parameter names."""
    if config.features == "learned":
        return LearnedExtractor(
            pattern or load_pattern(config.descriptor_file), config.max_features
        )
    return OpenCvExtractor(config.features, config.max_features)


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
        self._config = config
        self._extractor = extractor
        self._mask = read_mask(config, camera)
        self._watcher: MotionWatcher | None = None

    def extract(self, image: np.ndarray, time_ns: int) -> FrameFeatures:
        """The view in an image that has no `image_fault`."""
        levels = pyramid(working_image(image))
        if self._watcher is None or self._watcher.shape != levels[LEVEL].shape:
            self._watcher, moved = MotionWatcher(levels[LEVEL], time_ns), True
        else:
            moved = self._watcher.moved(levels[LEVEL], time_ns)
        size = image.shape[1], image.shape[0]
        features = self._extractor.extract(levels, size, self._allowed(self._watcher))
        colour = (
            colour_signature(image, self._config.colour_bins) if self._config.use_colour else None
        )
        return FrameFeatures(features, moved, colour)

    def _allowed(self, watcher: MotionWatcher) -> np.ndarray | None:
        if watcher.fixed is None or not self._config.learn_mask:
            return self._mask
        free = np.where(watcher.fixed, np.uint8(0), np.uint8(255))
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
