"""Stamped messages that accompany a camera's images, kept until the images have used them."""

import statistics
from collections import deque
from collections.abc import Sequence
from operator import itemgetter
from typing import Generic, TypeVar

T = TypeVar("T")
WAIT_NS = 2 * 10**9  # how far a stream may lag behind the images, and still be waited for


def pairing_limit(tolerance_ns: float, steps_ns: Sequence[int]) -> float:
    """How far a partner may be from an image, given the steps between the partners' stamps.

    One that is a whole step away belongs to another image: this one's own partner was lost.
    """
    return min(tolerance_ns, 0.75 * statistics.median_low(steps_ns)) if steps_ns else tolerance_ns


def no_partner(role: str, tolerance_seconds: float) -> str:
    """The fault of a frame without its depth or right image."""
    return (
        f"The image has no {role} image. None came with a stamp within sync_tolerance_seconds "
        f"({tolerance_seconds:g})."
    )


class Stream(Generic[T]):
    """Messages stay in the order in which they came, and go when an image has used a later one.

    So time may start over, and one wrong stamp harms no other message.
    """

    def __init__(self, size: int) -> None:
        self.expected = False  # whether images should look for it at all
        self._stalled = False  # an image has waited in vain, so the next ones do not wait
        self._kept_up_with = 0  # the number of the image beside which it last came in time
        self._held: deque[tuple[int, T]] = deque(maxlen=size)
        self._steps: deque[int] = deque(maxlen=5)
        self._latest: int | None = None

    def add(self, stamp: int, item: T, image_stamp: int, image_number: int) -> None:
        """The last two are those of the latest image."""
        if self._latest is not None and stamp > self._latest:
            self._steps.append(stamp - self._latest)
        self._held.append((stamp, item))
        self._latest = stamp
        if abs(stamp - image_stamp) < WAIT_NS:
            self._stalled, self._kept_up_with = False, image_number

    def missed(self, image_number: int) -> None:
        """This image waits no longer. Nor do later ones, unless the stream has kept up since."""
        self._stalled = self._kept_up_with <= image_number

    def start_over(self) -> None:
        """The images' stamps have stepped back, so the latest stamp no longer shows progress."""
        self._latest = None

    def holds_up(self, stamp: int, tolerance_ns: float = 0) -> bool:
        """Should the image with this stamp wait, because a nearer message may still come?"""
        if not self.expected or self._stalled:
            return False
        if self._latest is not None and stamp < self._latest <= stamp + WAIT_NS:
            return False
        near = min(tolerance_ns, min(self._steps, default=0) / 2)
        return all(abs(held - stamp) > near for held, _ in self._held)

    def take_nearest(self, stamp: int, tolerance_ns: float) -> T | None:
        """The message nearest to the stamp, if it is near enough to belong to it."""
        gaps = ((abs(held - stamp), n) for n, (held, _) in enumerate(self._held))
        gap, position = min(gaps, default=(None, 0))
        if gap is None or gap > pairing_limit(tolerance_ns, self._steps):
            return None
        item = self._held[position][1]
        self._drop(position + (gap == 0))  # where all stamps are equal, each serves one image
        return item

    def take_around(self, stamp: int) -> tuple[tuple[int, T] | None, tuple[int, T] | None]:
        """The last message up to the stamp, and the first after it."""
        earlier = [(held, n) for n, (held, _) in enumerate(self._held) if held <= stamp]
        if earlier:
            self._drop(max(earlier)[1])
        after = min((e for e in self._held if e[0] > stamp), key=itemgetter(0), default=None)
        return self._held[0] if earlier else None, after

    def _drop(self, count: int) -> None:
        for _ in range(count):
            self._held.popleft()
