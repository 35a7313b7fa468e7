"""The messages in the files of a ROS 1 or ROS 2 bag."""

import logging
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ..errors import BovwError
from .recording import natural_order
from .recovery import Message, is_ros1, is_whole_mcap, recovered

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ENDINGS = re.compile(r"(\.orig)?\.(db3|mcap|bag)(\.active)?(\.zstd)?$", re.IGNORECASE)
log = logging.getLogger(__name__)


def storage_files(path: Path) -> list[Path]:
    """The files of the bag at this path, in order; none if it is not a bag."""
    found = sorted(path.iterdir(), key=natural_order) if path.is_dir() else [path]
    endings = (".db3", ".mcap", ".bag", ".bag.active")
    named = (p for p in found if p.name.lower().removesuffix(".zstd").endswith(endings))
    return [p for p in named if p.is_file() and (p == path or p.name[0] != ".")]


def _note_missing_parts(files: list[Path]) -> None:
    """A recorder numbers the parts of a split bag one after another."""
    found = (re.fullmatch(r"(.*_)(\d+)", _ENDINGS.sub("", file.name)) for file in files)
    parts = sorted({(part[1], int(part[2])) for part in found if part})
    for (name, number), (next_name, next_number) in pairwise(parts):
        if name == next_name and next_number > number + 1:
            log.warning("The bag in %s lacks its part %s%d.", files[0].parent, name, number + 1)


@cache
def message_types(ros1: bool) -> Typestore:
    """The standard messages. rosbags' store for ROS 1 lacks that of the transforms."""
    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if (name := "tf2_msgs/msg/TFMessage") not in types.types:
        types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return types


class Bag:
    """Only standard messages are read, so neither metadata.yaml nor type definitions matter."""

    def __init__(self, files: list[Path]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="bovw-")
        self._unindexed: set[Path] = set()
        self._damaged: set[Path] = set()
        _note_missing_parts(files)
        # Playing x.mcap.zstd leaves x.mcap beside it, and converting x.bag may leave x.db3.
        copies: dict[str, list[tuple[Path, Path]]] = {}
        for file in files:
            copies.setdefault(_ENDINGS.sub("", file.name), []).append((file, self._unpacked(file)))
        self._files: list[Path] = []
        counts: Counter[tuple[str, str]] = Counter()
        for twins in copies.values():
            counted = [(self._count(plain), file, plain) for file, plain in twins]
            held, file, plain = max(
                counted, key=lambda c: (c[0].total(), c[2] not in self._unindexed)
            )
            if plain in self._unindexed and not held and len(copies) == 1:
                raise BovwError(f"{file} is not a bag, or is damaged before its first message")
            if plain in self._unindexed and not is_whole_mcap(plain):
                log.warning("%s was cut off; reading its %d whole messages.", file, held.total())
            for other in (other for other, _ in twins if other != file):
                log.warning("%s is taken for a copy of %s, and is not read.", other, file.name)
            self._files.append(plain)
            counts += held
        self.topics = dict(sorted(counts))  # to their types
        self.counts = {topic: count for (topic, _), count in counts.items()}

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Topic and message, in recorded order. A message that cannot be read is None."""
        for file in self._files:
            ros1 = is_ros1(file)
            types = message_types(ros1)
            for topic, kind, data in self._serialised(file, topics):
                try:
                    if ros1:
                        message = types.deserialize_ros1(data, kind)
                    else:
                        packed = data[:4] == _ZSTD_MAGIC
                        plain = (
                            zstandard.ZstdDecompressor().stream_reader(data).read(2**30)
                            if packed
                            else data
                        )
                        message = types.deserialize_cdr(plain, kind)
                except Exception:  # generated code, which raises whatever the bytes provoke
                    message = None
                yield topic, message

    def only(self, topic: str) -> Iterator[Any]:
        """The readable messages of one topic."""
        return (message for _, message in self.messages([topic]) if message is not None)

    def _reader(self, file: Path) -> rosbag1.Reader | rosbag2.Reader:
        return rosbag1.Reader(file) if is_ros1(file) else rosbag2.Reader(file)

    def _count(self, file: Path) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        # rosbags does not look into the write-ahead log that a crashed recorder leaves.
        if not file.with_name(file.name + "-wal").exists():
            with suppress(Exception), self._reader(file) as reader:
                for connection in reader.connections:
                    counts[connection.topic, connection.msgtype] += connection.msgcount
                return counts
        self._unindexed.add(file)
        return Counter((topic, kind) for topic, kind, _ in recovered(file))

    def _serialised(self, file: Path, topics: Collection[str]) -> Iterator[Message]:
        if file in self._unindexed:
            yield from (message for message in recovered(file) if message[0] in topics)
            return
        try:
            with self._reader(file) as reader:
                wanted = [c for c in reader.connections if c.topic in topics]
                for connection, _, data in reader.messages(wanted) if wanted else ():
                    yield connection.topic, connection.msgtype, data
        except Exception as error:  # each storage library has errors of its own
            if file not in self._damaged:  # it is read several times
                self._damaged.add(file)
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
