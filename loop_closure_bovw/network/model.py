"""The network in ONNX Runtime. Its packages are imported only when one is made."""

from pathlib import Path
from types import ModuleType

import cv2
import numpy as np

from ..errors import BovwError
from .patches import PATCH, Identity, grid_of

_SUFFIX = "ExecutionProvider"


class Network:
    """Turns images into tokens. It keeps nothing of them, so cameras and sessions can share it."""

    def __init__(self, name: str, provider: str = "cpu", int8: bool | None = None) -> None:
        """`int8` is on by default for the CPU, where it halves the cost. GPUs do without."""
        try:
            import onnxruntime

            from .weights import converted_model
        except ImportError as error:
            raise BovwError(
                f"deep_model needs the package {error.name or error}, which cannot be imported. "
                "Install the extra `deep`, as docs/network.md shows."
            ) from None
        chosen = _provider(onnxruntime, provider)
        model = converted_model(name, chosen == "CPU" + _SUFFIX if int8 is None else int8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the robot needs its other cores
        self._session = onnxruntime.InferenceSession(model.graph, options, providers=[chosen])
        if self._session.get_providers()[0] != chosen:  # it would fall back to the CPU
            raise BovwError(
                f"deep_provider {provider} is installed but did not start. Check its drivers."
            )
        # A map must not carry a path of this machine.
        shown = Path(name).expanduser().resolve().name if Path(name).expanduser().exists() else name
        self.identity = Identity(shown, model.fingerprint)
        self._trained_positions = model.positions
        self._positions: dict[tuple[int, int], np.ndarray] = {}

    def tokens(self, image: np.ndarray) -> np.ndarray:
        """(rows, columns, BITS) float32, for a grey uint8 image of any size."""
        columns, rows = grid = grid_of(image.shape[1], image.shape[0])
        size = columns * PATCH, rows * PATCH
        shrinks = image.shape[1] > size[0]
        image = cv2.resize(
            image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        )
        pixels = image.reshape(rows, PATCH, columns, PATCH).swapaxes(1, 2).reshape(-1, PATCH**2)
        if grid not in self._positions:
            self._positions[grid] = _resampled(self._trained_positions, grid)
        given = {"pixels": pixels.astype(np.float32), "positions": self._positions[grid]}
        return self._session.run(None, given)[0].reshape(rows, columns, -1)


def _resampled(positions: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """(rows * columns, width). OpenCV's bicubic kernel is PyTorch's."""
    planes = np.ascontiguousarray(positions.transpose(2, 0, 1))
    resized = [cv2.resize(plane, grid, interpolation=cv2.INTER_CUBIC).ravel() for plane in planes]
    return np.stack(resized, axis=1)


def _provider(onnxruntime: ModuleType, wanted: str) -> str:
    """ONNX Runtime's own name of an installed provider."""
    installed = {p.removesuffix(_SUFFIX).lower(): p for p in onnxruntime.get_available_providers()}
    if found := installed.get(wanted.lower().removesuffix(_SUFFIX.lower())):
        return found
    raise BovwError(
        f"deep_provider {wanted} is not in this ONNX Runtime, which has {', '.join(installed)}. "
        "For cuda or tensorrt, install onnxruntime-gpu in place of onnxruntime."
    )
