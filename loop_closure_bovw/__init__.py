"""Visual loop-closure detection with a vocabulary that grows as the robot drives."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .config import Config
    from .detector import LoopDetector
    from .errors import BovwError
    from .geometry.camera import Camera
    from .geometry.sensors import Sensors
    from .outcome import Loop, Outcome

__version__ = "0.2.0"
__all__ = ["BovwError", "Camera", "Config", "Loop", "LoopDetector", "Outcome", "Sensors"]

_HOMES = {
    "BovwError": "errors",
    "Camera": "geometry.camera",
    "Config": "config",
    "Loop": "outcome",
    "LoopDetector": "detector",
    "Outcome": "outcome",
    "Sensors": "geometry.sensors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `bovw --help` does not wait for numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
