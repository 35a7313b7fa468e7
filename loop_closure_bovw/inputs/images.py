"""The one image decoder, for the node and for replay.

Messages may be rclpy's or rosbags': only their fields are used.
"""

import io
import re
import struct
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..errors import BovwError
from ..features.front_end import MAX_PIXELS

MAX_FILE_BYTES = 8 * MAX_PIXELS
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2BGR,  # OpenCV names a pattern by its second row and column
    "bggr": cv2.COLOR_BayerRG2BGR,
    "gbrg": cv2.COLOR_BayerGR2BGR,
    "grbg": cv2.COLOR_BayerGB2BGR,
}
_COLOURS = {
    "mono": (1, None),
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    **{f"bayer_{order}": (1, code) for order, code in _BAYER.items()},
}
# Element type, elements per pixel, and the conversion to grey or BGR.
_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **{f"{name}{8 * n}": (f"u{n}", *rest) for name, rest in _COLOURS.items() for n in (1, 2)},
    **{
        f"{8 * n}uc{c}": (f"u{n}", *_COLOURS[name])
        for n in (1, 2)
        for c, name in ((1, "mono"), (3, "bgr"), (4, "bgra"))
    },
    "32fc1": ("f4", 1, None),
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv", "yuy2"), ("u1", 2, cv2.COLOR_YUV2BGR_YUY2)),
    "nv12": ("u1", 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": ("u1", 1, cv2.COLOR_YUV2BGR_NV21),
    "nv24": ("u1", 1, None),
}
# From Y, U, V and 1, by BT.601 with limited range, which OpenCV uses for the other YUV encodings.
_YUV_TO_BGR = np.array(
    [[1.164, 2.018, 0, -276.93], [1.164, -0.391, -0.813, 135.49], [1.164, 0, 1.596, -222.91]]
)
_PLANAR = ("nv12", "nv21")
_AS_STORED = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH


def decode(message: Any) -> np.ndarray:
    """An Image or CompressedImage as grey or BGR, in its own uint8, uint16 or float32."""
    return _compressed(message) if hasattr(message, "format") else _raw(message)


def read_image(path: Path) -> np.ndarray:
    """An image file, likewise."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BovwError(f"the file is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        return _unpacked(path.read_bytes(), _AS_STORED)
    except (OSError, BovwError) as error:
        raise BovwError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def eight_bit(image: np.ndarray) -> np.ndarray:
    """Deeper images are stretched over the range they use, which for thermal ones is narrow."""
    if image.dtype == np.uint8:
        return image
    sample = image[:: len(image) // 48 + 1, :: image.shape[1] // 48 + 1].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, (0.5, 99.5)).tolist() if sample.size else (0.0, 0.0)
    gain = 255 / (high - low) if high > low else 0.0
    source = image
    if image.dtype != np.uint16:  # OpenCV's releases differ on what NaN and infinity become
        source = image.clip(low, high).astype(np.float32, copy=False)
        cv2.patchNaNs(source, low)
    return cv2.addWeighted(source, gain, source, 0, -gain * low, dtype=cv2.CV_8U)


def stamp_ns(stamp: Any) -> int:
    """A builtin_interfaces/Time in nanoseconds."""
    return int(stamp.sec) * 10**9 + int(stamp.nanosec)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BovwError(
            f"the image is {width}x{height}; the limit is {MAX_PIXELS // 10**6} megapixels"
        )
    if width * height == 0:
        raise BovwError("the image is empty")


def _raw(message: Any) -> np.ndarray:
    name, width, height, step = (
        message.encoding.strip().lower(),
        message.width,
        message.height,
        message.step,
    )
    if name not in _ENCODINGS:
        raise BovwError(f"unknown image encoding {message.encoding[:40]!r}")
    _check_size(width, height)
    element, channels, conversion = _ENCODINGS[name]
    kind, planar = np.dtype((">" if message.is_bigendian else "<") + element), name in _PLANAR
    odd = (planar and height % 2) or ((planar or channels == 2) and width % 2)
    if odd or min(width, height) < 2:
        raise BovwError(f"a {name} image cannot be {width}x{height}")
    rows, used = height * 3 // 2 if planar else height, width * channels * kind.itemsize
    needed = (3 * rows - 2) * step + 2 * used if name == "nv24" else (rows - 1) * step + used
    if step < used or len(message.data) < needed:
        raise BovwError(
            f"short buffer: {len(message.data)} bytes with step {step} "
            f"cannot hold {width}x{height} {name}"
        )
    strides = step, channels * kind.itemsize, kind.itemsize
    pixels = np.ndarray((rows, width, channels), kind, message.data, 0, strides)
    pixels = np.require(pixels[..., 0] if channels == 1 else pixels, element, ("C", "A"))
    if name == "nv24":  # a second plane holds U and V for every pixel
        chroma = np.ndarray((rows, width, 2), kind, message.data, rows * step, (2 * step, 2, 1))
        return cv2.transform(np.dstack([pixels, chroma]), _YUV_TO_BGR)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _compressed(message: Any) -> np.ndarray:
    data, flags = bytes(message.data), _AS_STORED | cv2.IMREAD_IGNORE_ORIENTATION
    if not data:
        raise BovwError("the message is empty")
    encoding, *rest = re.split(r"[; ]+", message.format.strip().lower())
    if "compresseddepth" not in (encoding, *rest):
        image = _unpacked(data, flags)
        order = encoding.removeprefix("bayer_")[:4]
        return cv2.cvtColor(image, _BAYER[order]) if order in _BAYER and image.ndim == 2 else image
    if "rvl" in rest:
        raise BovwError(
            "compressedDepth in RVL is not supported; set the publisher's format to png"
        )
    image = _unpacked(data[12:], flags)  # after a format number and two floats
    if encoding != "32fc1":
        return image
    scale, offset = struct.unpack_from("<ff", data, 4)
    with np.errstate(all="ignore"):
        return np.where(image > 0, scale / (image.astype(np.float32) - offset), np.float32(np.nan))


def _unpacked(data: bytes, flags: int) -> np.ndarray:
    """The size is read first, because a small file can unpack to gigabytes."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            size = Image.open(io.BytesIO(data)).size
    except Image.DecompressionBombError:
        raise BovwError(
            f"the image is past the limit of {MAX_PIXELS // 10**6} megapixels"
        ) from None
    except (OSError, ValueError):
        raise BovwError("the data is not JPEG, PNG or another known image format") from None
    _check_size(*size)
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        raise BovwError("the compressed image is damaged")
    return image
