"""The messages in the files of a ROS 1 or ROS 2 bag."""

import logging
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from ..errors import BovwError
from .recording import natural_order
from .recovery import Message, recovered

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
log = logging.getLogger(__name__)


def storage_files(path: Path) -> list[Path]:
    """The files of the bag at this path, in order; none if it is not a bag."""
    found = sorted(path.iterdir(), key=natural_order) if path.is_dir() else [path]
    endings = (".db3", ".mcap", ".bag", ".bag.active")
    return [
        p for p in found if p.name.lower().removesuffix(".zstd").endswith(endings) and p.is_file()
    ]


class Bag:
    """Only standard messages are read, so neither metadata.yaml nor type definitions matter."""

    def __init__(self, files: list[Path]) -> None:
        self._ros1 = ".bag" in map(str.lower, files[0].suffixes[-2:])
        self._types = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE)
        self._scratch = tempfile.TemporaryDirectory(prefix="bovw-")
        self._files = [self._unpacked(file) for file in files]
        self._damaged: set[Path] = set()
        counts: Counter[tuple[str, str]] = Counter()
        for file in self._files:
            counts += self._count(file)
        self.topics = dict(sorted(counts))  # to their types
        self.counts = {topic: count for (topic, _), count in counts.items()}

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Topic and message, in recorded order. A message that cannot be read is None."""
        for file in self._files:
            for topic, kind, data in self._serialised(file, topics):
                try:
                    if self._ros1:
                        message = self._types.deserialize_ros1(data, kind)
                    else:
                        packed = data[:4] == _ZSTD_MAGIC
                        plain = (
                            zstandard.ZstdDecompressor().stream_reader(data).read(2**30)
                            if packed
                            else data
                        )
                        message = self._types.deserialize_cdr(plain, kind)
                except Exception:  # generated code, which raises whatever the bytes provoke
                    message = None
                yield topic, message

    def only(self, topic: str) -> Iterator[Any]:
        """The readable messages of one topic."""
        return (message for _, message in self.messages([topic]) if message is not None)

    def _reader(self, file: Path) -> rosbag1.Reader | rosbag2.Reader:
        return rosbag1.Reader(file) if self._ros1 else rosbag2.Reader(file)

    def _count(self, file: Path) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        # rosbags does not look into the write-ahead log that a crashed recorder leaves.
        if not file.with_name(file.name + "-wal").exists():
            with suppress(Exception), self._reader(file) as reader:
                for connection in reader.connections:
                    counts[connection.topic, connection.msgtype] += connection.msgcount
                return counts
        counts = Counter((topic, kind) for topic, kind, _ in recovered(file))
        if not counts and len(self._files) == 1:
            raise BovwError(f"{file} is not a bag, or is damaged before its first message")
        log.warning("%s was cut off; reading the %d messages that are whole.", file, counts.total())
        self._damaged.add(file)
        return counts

    def _serialised(self, file: Path, topics: Collection[str]) -> Iterator[Message]:
        if file in self._damaged:
            yield from (message for message in recovered(file) if message[0] in topics)
            return
        try:
            with self._reader(file) as reader:
                wanted = [c for c in reader.connections if c.topic in topics]
                for connection, _, data in reader.messages(wanted) if wanted else ():
                    yield connection.topic, connection.msgtype, data
        except Exception as error:  # each storage library has errors of its own
            log.warning("%s is damaged; the rest of it is left out: %s", file, error)

    def _unpacked(self, file: Path) -> Path:
        """A file that rosbag2 compressed as a whole must be unpacked to be read."""
        if file.suffix.lower() != ".zstd":
            return file
        plain = Path(self._scratch.name, file.stem)
        with (
            zstandard.open(file, "rb") as source,
            plain.open("wb") as target,
            suppress(zstandard.ZstdError),
        ):
            shutil.copyfileobj(source, target)
        return plain
