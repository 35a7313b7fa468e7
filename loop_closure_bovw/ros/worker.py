"""Work outside the callbacks, behind a bounded queue."""

import threading
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class Worker(Generic[T]):
    def __init__(self, size: int, work: Callable[[T], None]) -> None:
        self.failure: str | None = None  # the traceback that killed the thread
        self._work = work
        self._queue: deque[T] = deque()
        self._size, self._spare = size, 0
        self._changed = threading.Condition()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="detector", daemon=True)
        self._thread.start()

    def put(self, items: Sequence[T]) -> int:
        """Returns how many of the oldest items had to be dropped.

        Items that come at once, having waited elsewhere, get room until the queue has drained.
        """
        with self._changed:
            self._spare = max(min(self._spare, len(self._queue)), len(items) - 1)
            self._queue.extend(items)
            excess = max(len(self._queue) - self._size - self._spare, 0)
            for _ in range(excess):
                self._queue.popleft()
            self._changed.notify()
        return excess

    def stop(self) -> None:
        """Finish the item in hand, and drop the rest."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._queue or self._stopping)
                    if self._stopping:
                        return
                    item = self._queue.popleft()
                self._work(item)
        except Exception:
            self.failure = traceback.format_exc()
