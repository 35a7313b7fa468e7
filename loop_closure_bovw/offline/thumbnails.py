"""Thumbnails of a run's frames, made on another thread and kept on disk."""

import os
import tempfile
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ..maps.pictures import Thumbnail

MAX_WAITING = 8


class Thumbnails:
    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._worker = ThreadPoolExecutor(1, "thumbnails")
        self._waiting: deque[Future[None]] = deque()
        self._entries: dict[int, tuple[int, int, float]] = {}  # offset, size and scale
        self.widths: dict[int, int] = {}  # of the images as they were given

    def add(self, key: int, image: np.ndarray) -> None:
        self.widths[key] = image.shape[1]
        self._waiting.append(self._worker.submit(self._write, key, image))
        self._wait(MAX_WAITING)

    def get(self, key: int) -> Thumbnail | None:
        self._wait(0)
        if key not in self._entries:
            return None
        offset, size, scale = self._entries[key]
        return Thumbnail(os.pread(self._file.fileno(), size, offset), scale)

    def close(self) -> None:
        self._worker.shutdown()
        self._file.close()

    def _wait(self, most: int) -> None:
        while len(self._waiting) > most:
            self._waiting.popleft().result()

    def _write(self, key: int, image: np.ndarray) -> None:
        thumbnail = Thumbnail.of(image)
        self._entries[key] = self._file.tell(), len(thumbnail.jpeg), thumbnail.scale
        self._file.write(thumbnail.jpeg)
