"""Other views of one image: warped, and in other light."""

import cv2
import numpy as np


def random_homography(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """A turn, zoom, slant and tilt about the centre of an image of this width and height."""

    def turn(angle: float) -> np.ndarray:
        return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])

    axis, slant = turn(rng.uniform(0, np.pi)), np.exp(rng.normal(0, 0.11))
    shape = axis @ np.diag([slant, 1 / slant]) @ axis.T
    warp, centre = np.eye(3), np.eye(3)
    warp[:2, :2] = np.exp(rng.uniform(-0.3, 0.3)) * turn(rng.normal(0, 0.1)) @ shape
    warp[2, :2] = rng.normal(0, 0.15, 2) / size
    centre[:2, 2] = np.divide(size, 2)
    return centre @ warp @ np.linalg.inv(centre)


def relit(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A grey image with other shadows, exposure and response, and with blur and noise."""
    height, width = image.shape

    def field(across: int) -> np.ndarray:
        coarse = rng.standard_normal((max(across * height // width, 2), across), np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    harshness = rng.uniform(0, 1)
    shadows = np.tanh(field(int(rng.integers(6, 24))) * rng.uniform(1, 8))
    light = np.exp(harshness * (0.3 * field(5) + 0.15 * field(40) + 0.35 * shadows))
    scene = cv2.GaussianBlur(image / np.float32(255) * light, (0, 0), rng.uniform(0.3, 1.4))
    scene = np.clip(scene * np.exp(rng.normal(0, 0.3)), 0, 1) ** np.exp(rng.normal(0, 0.35))
    grain = field(width // int(rng.integers(1, 4))) * rng.uniform(0, 0.06) * harshness
    return (255 * (scene + grain)).clip(0, 255).astype(np.uint8)
