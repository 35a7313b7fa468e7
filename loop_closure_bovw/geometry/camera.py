"""Camera models: between pixels and rays."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..errors import BovwError

MAX_INTRINSIC = 1e7  # pixels
_COEFFICIENTS = {"plumb_bob": (0, 4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}
_ALIASES = {"": "plumb_bob", "radial-tangential": "plumb_bob", "radtan": "plumb_bob"}
_ALIASES |= {"none": "plumb_bob", "fisheye": "equidistant", "equi": "equidistant"}
_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.01)
# OpenCV 5 folded the one into the other.
_undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)


class UnknownLensError(BovwError):
    """A calibration that may be sound, but has a model that is not supported."""


@dataclass(frozen=True)
class Camera:
    """The calibration of an image as it arrives. Axes are optical: x right, y down, z ahead."""

    size: tuple[int, int]  # width, height
    intrinsics: tuple[float, ...]  # fx, fy, cx, cy in pixels
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()
    # Row-major 4x4, metres, in any frame that the two cameras of a stereo pair share.
    rig_T_camera: tuple[float, ...] = tuple(np.eye(4).ravel().tolist())

    def __post_init__(self) -> None:
        name = self.model.strip().lower()
        object.__setattr__(self, "model", _ALIASES.get(name, name))
        object.__setattr__(self, "size", tuple(int(side) for side in self.size))
        for field in ("intrinsics", "distortion", "rig_T_camera"):
            values = np.ravel(getattr(self, field)).astype(float)
            if not np.isfinite(values).all():
                raise BovwError(f"the camera's {field} holds a value that is not a finite number")
            object.__setattr__(self, field, tuple(values.tolist()))
        if self.model not in _COEFFICIENTS:
            known = ", ".join(_COEFFICIENTS)
            raise UnknownLensError(f"unknown distortion model {self.model!r}; known are {known}")
        if len(self.distortion) not in _COEFFICIENTS[self.model]:
            self._fit_distortion()
        if len(self.intrinsics) != 4 or min(*self.intrinsics[:2], *self.size) <= 0:
            raise BovwError("a camera needs a size and fx, fy, cx, cy, with positive focal lengths")
        if not (min(self.intrinsics[:2]) >= 1 and np.abs(self.intrinsics).max() <= MAX_INTRINSIC):
            raise BovwError(f"fx, fy, cx and cy are in pixels, and cannot be {self.intrinsics}")
        if len(self.rig_T_camera) != 16:
            raise BovwError("a camera's place in its rig must be a 4x4 matrix")

    def _fit_distortion(self) -> None:
        """Drivers pad the list with zeros, leave zeros off, or call 8 coefficients plumb_bob."""
        used = np.trim_zeros(list(self.distortion), "b")
        if self.model == "plumb_bob" and len(used) > 5:
            object.__setattr__(self, "model", "rational_polynomial")
        length = next((n for n in _COEFFICIENTS[self.model] if n >= len(used)), None)
        if length is None:
            raise UnknownLensError(f"{self.model} cannot have {len(used)} coefficients")
        object.__setattr__(self, "distortion", (*used, *[0.0] * (length - len(used))))

    @property
    def focal(self) -> float:
        return (self.intrinsics[0] + self.intrinsics[1]) / 2

    @property
    def matrix(self) -> np.ndarray:
        fx, fy, cx, cy = self.intrinsics
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    def rays(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) float64 unit rays through (N, 2) pixels."""
        flat = (points.astype(np.float64) - self.intrinsics[2:]) / self.intrinsics[:2]
        rays = np.ones((len(points), 3))
        if self.model == "equidistant":  # OpenCV's inverse stops at 90 degrees from the axis
            bent = np.maximum(np.hypot(flat[:, 0], flat[:, 1]), 1e-12)
            angles = np.linspace(0, np.pi, 2048)
            angle = np.interp(bent, np.maximum.accumulate(self._bent(angles)), angles)
            rays[:, :2], rays[:, 2] = flat * (np.sin(angle) / bent)[:, None], np.cos(angle)
            return rays
        if any(self.distortion) and len(points):
            pixels, lens = points.astype(np.float64)[:, None], np.array(self.distortion)
            flat = _undistort(pixels, self.matrix, lens, R=None, P=None, criteria=_CONVERGED)
        rays[:, :2] = flat.reshape(-1, 2)
        return rays / np.sqrt(np.einsum("ni,ni->n", rays, rays))[:, None]

    def _bent(self, angle: np.ndarray) -> np.ndarray:
        return angle * np.polyval([*self.distortion[::-1], 1], angle**2)
