"""Work outside the callbacks, behind a bounded queue."""

import threading
import traceback
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Worker(Generic[T]):
    def __init__(self, size: int, work: Callable[[T], None]) -> None:
        self.failure: str | None = None  # the traceback that killed the thread
        self._work = work
        self._queue: deque[T] = deque(maxlen=size)
        self._changed = threading.Condition()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="detector", daemon=True)
        self._thread.start()

    def put(self, item: T) -> bool:
        """Returns whether the oldest item had to be dropped for it."""
        with self._changed:
            full = len(self._queue) == self._queue.maxlen
            self._queue.append(item)
            self._changed.notify()
        return full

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
