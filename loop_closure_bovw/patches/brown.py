"""Patch sets in the Brown (PhotoTour) format."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ..errors import BovwError
from ..inputs.tables import read_table

PATCH = 64
ACROSS = 16
PER_SHEET = ACROSS * ACROSS
SHEET = PATCH * ACROSS
# (256, 2) float32: x and y of the pixel at the centre of each patch of a sheet
CENTRES = (
    np.indices((ACROSS, ACROSS), np.float32)[::-1].reshape(2, -1).T.copy() * PATCH + PATCH // 2
)


def to_sheet(patches: np.ndarray) -> np.ndarray:
    """Up to 256 patches as one 1024x1024 image, left to right and then top to bottom."""
    full = np.zeros((PER_SHEET, PATCH, PATCH), np.uint8)
    full[: len(patches)] = patches
    return full.reshape(ACROSS, ACROSS, PATCH, PATCH).swapaxes(1, 2).reshape(SHEET, SHEET)


def _sheet_path(folder: Path, number: int) -> Path:
    return folder / f"patches{number:04d}.bmp"


class PatchSet:
    """A set on disk. Sheets are read when they are needed."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        info = read_table(self.folder / "info.txt")
        if not info.rows:
            raise BovwError(f"{info.path} lists no patches")
        self.point_ids = info.numbers([0], whole=True)[:, 0]  # (N,); equal ids show one 3D point
        for sheet, line in enumerate(info.lines[::PER_SHEET]):
            path = _sheet_path(self.folder, sheet)
            if not path.is_file():
                raise info.fault(line, f"this patch is on {path.name}, which is missing")

    def __len__(self) -> int:
        return len(self.point_ids)

    def batches(self, ids: np.ndarray) -> Iterator[np.ndarray]:
        """The (n, 64, 64) uint8 patches with these ascending ids, a sheet at a time."""
        if len(ids) and not 0 <= ids[0] <= ids[-1] < len(self):
            raise BovwError(f"{self.folder} has only the patches 0 to {len(self) - 1}")
        sheets, starts = np.unique(ids // PER_SHEET, return_index=True)
        for sheet, part in zip(sheets, np.split(ids, starts)[1:], strict=True):
            path = _sheet_path(self.folder, sheet)
            image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
            if image is None or image.shape != (SHEET, SHEET):
                raise BovwError(f"{path} is cut short or is not a {SHEET}x{SHEET} image")
            rows, columns = np.divmod(part % PER_SHEET, ACROSS)
            yield image.reshape(ACROSS, PATCH, ACROSS, PATCH)[rows, :, columns]

    def __getitem__(self, patch: int) -> np.ndarray:
        return next(self.batches(np.array([patch])))[0]

    def interest_points(self) -> np.ndarray:
        """(N, 5): image id, x, y, orientation in radians and log2 of the scale."""
        table = read_table(self.folder / "interest.txt")
        if len(table.rows) < len(self):
            last = table.lines[-1] if table.lines else 0
            raise table.fault(last + 1, f"the file ends, but info.txt lists {len(self)} patches")
        return table.numbers(range(5))[: len(self)]

    def pairs(self, path: Path | None = None) -> tuple[np.ndarray, np.ndarray]:
        """(M, 2) patch ids and (M,) whether each pair matches.

        The default is the field's usual m50_100000_100000_0.txt, or else the longest list.
        """
        if path is None:
            lists = sorted(self.folder.glob("m50_*.txt"))
            if not lists:
                raise BovwError(f"{self.folder} has no list of pairs (m50_*.txt)")
            path = max(lists, key=lambda p: (p.stem == "m50_100000_100000_0", p.stat().st_size))
        table = read_table(path)
        values = table.numbers([0, 3, 1, 4], whole=True)
        ids, points = values[:, :2], values[:, 2:]
        for row, side in np.argwhere((ids < 0) | (ids >= len(self)))[:1]:
            problem = f"patch {ids[row, side]} is out of range; the set has {len(self)}"
            raise table.fault(table.lines[row], problem)
        return ids, points[:, 0] == points[:, 1]


class PatchWriter:
    """Writes a set a sheet at a time into an existing folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting = np.empty((0, PATCH, PATCH), np.uint8)
        self._sheets = 0
        self._point_ids: list[int] = []
        self._interest: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self._point_ids)

    def add(self, patches: np.ndarray, point_ids: np.ndarray, interest: np.ndarray) -> None:
        """Append (n, 64, 64) patches, their (n,) point ids and (n, 5) interest points."""
        self._point_ids += point_ids.tolist()
        self._interest.append(interest)
        self._waiting = np.concatenate([self._waiting, patches])
        while len(self._waiting) >= PER_SHEET:
            self._write_sheet()

    def finish(self, pairs: np.ndarray) -> None:
        """Write the last sheet and the lists. `pairs` is (M, 2) patch ids."""
        if len(self._waiting):
            self._write_sheet()
        folder, points = self._folder, np.array(self._point_ids)
        np.savetxt(folder / "info.txt", points, "%d 0")
        np.savetxt(
            folder / "interest.txt", np.concatenate(self._interest), "%d %.3f %.3f %.5f %.5f"
        )
        a, b = pairs.T
        matches = int((points[a] == points[b]).sum())
        path = folder / f"m50_{matches}_{len(pairs) - matches}_0.txt"
        np.savetxt(path, np.stack([a, points[a], b, points[b]], 1), "%d %d 0 %d %d 0")

    def _write_sheet(self) -> None:
        sheet, self._waiting = to_sheet(self._waiting[:PER_SHEET]), self._waiting[PER_SHEET:]
        _sheet_path(self._folder, self._sheets).write_bytes(cv2.imencode(".bmp", sheet)[1].data)
        self._sheets += 1
