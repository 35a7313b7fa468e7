"""Whether the camera moves, and what in its image does not."""

import cv2
import numpy as np

from ..kernels.compiling import kernel

LEVEL = 3  # of the pyramid: coarse enough to forgive noise and shaking
CELL = 6  # pixels of that level
TEXTURED = 8.0 * CELL**2  # gradient energy below which a cell says nothing
MAX_NOISE = 16 * TEXTURED
CHANGED = 0.5  # energy of a cell's change, as a part of its energy before and after
FIXED = 0.55  # part of a cell's energy that survives averaging over the camera's way
MEMORY_SECONDS = 20.0
MAX_STEP_SECONDS = 1.0  # a pause must not wipe the average
LEARNING_STEPS = 6
LEARNING_SECONDS = 2.0


class MotionWatcher:
    """Follows one camera. Learns only when it moves: a parked camera sees everything as fixed."""

    def __init__(self, image: np.ndarray, time_ns: int) -> None:
        self.shape = image.shape
        self.fixed: np.ndarray | None = None  # bool per cell, once anything is known to be fixed
        self._reference = image.astype(np.float32)
        self._reference_energy = _cell_energy(self._reference)
        self._mean = self._reference.copy()
        self._mean_energy = self._reference_energy.copy()
        self._time_ns = time_ns
        self._steps = 1
        self._seconds = 0.0

    def moved(self, image: np.ndarray, time_ns: int) -> bool:
        """Has most of the view changed since this last said so?"""
        current = image.astype(np.float32)
        energy = _cell_energy(current)
        both = energy + self._reference_energy
        change = _cell_energy(current - self._reference)
        # Noise changes every cell, so the quieter cells tell how much of it there may be.
        noise = np.partition(change.ravel(), change.size // 4)[change.size // 4]
        telling = both > min(max(3 * noise, 2 * TEXTURED), MAX_NOISE)
        votes = np.sign(change - CHANGED * both) * telling
        if self.fixed is not None:
            votes[self.fixed] = 0
        # Regions vote, not cells, so that a busy overlay cannot outvote a bare corridor.
        if np.sign(cv2.boxFilter(votes, -1, (5, 5), normalize=False)).sum() <= 0:
            return False
        self._reference, self._reference_energy = current, energy
        self._learn(min(max(time_ns - self._time_ns, 0) / 1e9, MAX_STEP_SECONDS))
        self._time_ns = time_ns
        return True

    def _learn(self, seconds: float) -> None:
        """The scene averages to a blur as the camera moves; edges fixed to it stay sharp."""
        self._steps += 1
        self._seconds += seconds
        rate = max(1 / self._steps, seconds / MEMORY_SECONDS)
        cv2.accumulateWeighted(self._reference, self._mean, rate)
        cv2.accumulateWeighted(self._reference_energy, self._mean_energy, rate)
        if self._steps >= LEARNING_STEPS and self._seconds >= LEARNING_SECONDS:
            sharp = _cell_energy(self._mean) > np.maximum(FIXED * self._mean_energy, TEXTURED)
            grown = cv2.dilate(sharp.view(np.uint8), None)
            self.fixed = grown.view(bool) if sharp.any() else None


@kernel
def _cell_energy(image: np.ndarray) -> np.ndarray:
    """The sum of squared gradients in each cell of a float32 image."""
    rows, columns = (image.shape[0] - 1) // CELL, (image.shape[1] - 1) // CELL
    energy = np.zeros((rows, columns), np.float32)
    band = np.empty(columns * CELL, np.float32)
    for row in range(rows):
        band[:] = 0
        for y in range(row * CELL, (row + 1) * CELL):
            here, right, below = image[y], image[y, 1:], image[y + 1]
            for x in range(len(band)):
                across, down = right[x] - here[x], below[x] - here[x]
                band[x] += across * across + down * down
        for column in range(columns):
            for x in range(CELL):
                energy[row, column] += band[np.uint64(column * CELL + x)]
    return energy
