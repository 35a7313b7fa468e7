"""Whether the camera moves, and what in its image does not."""

from typing import NamedTuple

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
# Energy at a quarter of the size, over that at full size. Real images have over 1, noise under 0.5.
NOISE_IMAGE, NOISE_CHANGE = 0.7, 0.55
LEARNING_STEPS = 6
LEARNING_SECONDS = 2.0


class Motion(NamedTuple):
    """What one camera has seen. It learns only on the move: to a parked camera all looks fixed."""

    reference: np.ndarray  # the image when it last moved
    energy: np.ndarray  # of that image's cells
    mean: np.ndarray
    mean_energy: np.ndarray
    time_ns: int
    steps: int = 1
    seconds: float = 0.0
    fixed: np.ndarray | None = None  # bool per cell, once anything is known to be fixed
    earlier: "tuple[Motion, ...]" = ()  # the last views that it learnt from

    @classmethod
    def of(cls, image: np.ndarray, time_ns: int, before: "Motion | None") -> "Motion":
        """After one more image. It is `before` itself unless most of the view has changed."""
        current = image.astype(np.float32)
        energy = _cell_energy(current)
        if before is None:
            return cls(current, energy, current, energy, time_ns)
        if not before._differs(current, energy):
            return before
        # A view that comes back, as when the lens is uncovered, is not fixed to the camera.
        if not all(view._differs(current, energy) for view in before.earlier):
            return before._replace(reference=current, energy=energy, time_ns=time_ns)
        return before._learning(current, energy, time_ns)

    def _differs(self, image: np.ndarray, energy: np.ndarray) -> bool:
        change, coarseness = _energies(image - self.reference)
        if coarseness < NOISE_CHANGE:
            return False
        # Noise changes every cell, so the quieter cells tell how much of it there may be.
        cells = change.flatten()
        cells.partition(quarter := len(cells) // 4)
        least = min(max(3 * float(cells[quarter]), 2 * TEXTURED), MAX_NOISE)
        votes = _votes(change, energy + self.energy, least)
        if self.fixed is not None:
            votes[self.fixed] = 0
        # Regions vote, not cells, so that a busy overlay cannot outvote a bare corridor.
        return cv2.sumElems(np.sign(cv2.boxFilter(votes, -1, (5, 5), normalize=False)))[0] > 0

    def _learning(self, image: np.ndarray, energy: np.ndarray, time_ns: int) -> "Motion":
        """The scene averages to a blur as the camera moves; edges fixed to it stay sharp."""
        step = min(max(time_ns - self.time_ns, 0) / 1e9, MAX_STEP_SECONDS)
        steps, seconds, fixed = self.steps + 1, self.seconds + step, None
        rate = max(1 / steps, step / MEMORY_SECONDS)
        mean = cv2.accumulateWeighted(image, self.mean.copy(), rate)
        mean_energy = cv2.accumulateWeighted(energy, self.mean_energy.copy(), rate)
        if steps >= LEARNING_STEPS and seconds >= LEARNING_SECONDS:
            sharp = _cell_energy(mean) > np.maximum(FIXED * mean_energy, TEXTURED)
            fixed = cv2.dilate(sharp.view(np.uint8), None).view(bool) if sharp.any() else None
        earlier = (self._replace(fixed=fixed, earlier=()),)
        return Motion(image, energy, mean, mean_energy, time_ns, steps, seconds, fixed, earlier)


def is_noise(image: np.ndarray) -> bool:
    """Does the sensor's noise, which is fine-grained, drown whatever this pyramid level shows?"""
    return _energies(image.astype(np.float32))[1] < NOISE_IMAGE


def _energies(image: np.ndarray) -> tuple[np.ndarray, float]:
    """Of each cell; and the mean at a quarter of the size, over that at full size."""
    fine, coarse = _cell_energy(image), _cell_energy(_quartered(image))
    mean = cv2.mean(fine)[0]
    return fine, cv2.mean(coarse)[0] / mean if mean and coarse.size else np.inf


@kernel
def _votes(change: np.ndarray, both: np.ndarray, least: float) -> np.ndarray:
    """1 where a cell has changed, -1 where not, and 0 where it has too little energy to tell."""
    votes = np.empty_like(change)
    for y in range(len(votes)):
        for x in range(votes.shape[1]):
            votes[y, x] = np.sign(change[y, x] - CHANGED * both[y, x]) * (both[y, x] > least)
    return votes


@kernel
def _quartered(image: np.ndarray) -> np.ndarray:
    """The mean of each four by four pixels."""
    small = np.empty((image.shape[0] // 4, image.shape[1] // 4), np.float32)
    for y in range(len(small)):
        a, b, c, d = image[4 * y], image[4 * y + 1], image[4 * y + 2], image[4 * y + 3]
        for x in range(small.shape[1]):
            total = np.float32(0)
            for at in range(np.uint64(4 * x), np.uint64(4 * x + 4)):
                total += a[at] + b[at] + c[at] + d[at]
            small[y, x] = total / np.float32(16)
    return small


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
