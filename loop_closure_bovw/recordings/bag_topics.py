"""Which of a bag's image topics is the camera, and which are its depth and its right image."""

import re
import shlex
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path

from ..config import Config
from ..errors import BovwError
from ..geometry.camera import Camera
from ..inputs.camera_info import from_camera_info, has_baseline, is_rectified, same_view
from ..inputs.topics import info_topics, plain_name
from .bag_files import Bag

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_STEREO_NAMES = (("left", "right"), ("infra1", "infra2"), ("fisheye1", "fisheye2"))
# Images that have the encoding of depth without being depth.
_DEEP_CAMERA = re.compile(r"(?<![a-z])ir(?![a-z])|thermal|amplitude")
_BY_PRODUCT = re.compile(r"confidence|disparity")
LOOKED_AT = 5  # messages of each topic


@dataclass(frozen=True)
class ImageTopic:
    name: str
    frame_id: str
    encoding: str  # or a compressed image's format, in lower case
    info_topic: str | None
    camera: Camera | None

    @property
    def has_depth_encoding(self) -> bool:
        deep = any(word in self.encoding for word in ("16uc1", "32fc1", "compresseddepth"))
        return deep and not (_DEEP_CAMERA.search(self._ending) or self.is_by_product)

    @property
    def has_depth_name(self) -> bool:
        return any("depth" in part and "camera" not in part for part in self._ending.split("/"))

    @property
    def is_by_product(self) -> bool:
        return bool(_BY_PRODUCT.search(self._ending))

    @property
    def is_depth(self) -> bool:
        return self.has_depth_encoding or self.has_depth_name

    @property
    def _ending(self) -> str:
        """Some drivers call the whole device a depth camera, so only the last names count."""
        return "/".join(self.name.lower().removesuffix("/compressed").split("/")[-2:])

    def is_left_of(self, other: "ImageTopic") -> bool:
        """By their names, or by calibrations that are those of a rectified pair."""
        if other.is_depth or self.is_depth:
            return False
        name = plain_name(self.name)
        if any(
            a in name and name.replace(a, b) == plain_name(other.name) for a, b in _STEREO_NAMES
        ):
            return True
        a, b = self.camera, other.camera
        if a is None or b is None or a.size != b.size or not same_view(a, b, 1e-4):
            return False
        is_named_right = any(right in name for _, right in _STEREO_NAMES)
        return (
            has_baseline(a, b) and a.rig_T_camera[3] == 0 < b.rig_T_camera[3] and not is_named_right
        )


class ImageTopics:
    """A bag's image topics, without those that hold nothing to decode."""

    def __init__(self, bag: Bag, path: Path, config: Config) -> None:
        self._path = path
        names = (n for n, kind in bag.topics.items() if kind in _IMAGE_TYPES)
        found = (_describe(bag, name, config) for name in names if not name.endswith("/zstd"))
        self._all = [topic for topic in found if topic]
        if not self._all:
            raise BovwError(f"the bag {path} has no Image or CompressedImage messages to decode")

    def named(self, wanted: str, option: str) -> ImageTopic:
        """The topic itself, or else its compressed twin."""
        if topic := self.find(wanted):
            return topic
        raise BovwError(f"the bag {self._path} has no images on {wanted}; {self._options(option)}")

    def find(self, wanted: str) -> ImageTopic | None:
        same = (t for t in self._all if plain_name(t.name) == plain_name(wanted))
        return min(same, key=lambda t: t.name.strip("/") != wanted.strip("/"), default=None)

    def camera(self, right_topics: list[str]) -> ImageTopic:
        """The only one that is not depth, a right image or a compressed twin."""
        rights = {plain_name(name) for name in right_topics}
        rights |= {plain_name(b.name) for a in self._all for b in self._all if a.is_left_of(b)}
        cameras = [t for t in self._all if not (t.is_depth or t.is_by_product)]
        cameras = [t for t in cameras if plain_name(t.name) not in rights]
        if len({plain_name(topic.name) for topic in cameras or self._all}) > 1:
            raise BovwError(
                f"the bag {self._path} has several image topics; {self._options('--topic')}"
            )
        return (cameras or self._all)[0]

    def depth_of(self, image: ImageTopic) -> ImageTopic | None:
        """The likeliest to be registered. Whether it is, is checked frame by frame."""

        def merit(depth: ImageTopic) -> tuple[bool | float, ...]:
            alike = bool(image.camera and depth.camera and same_view(image.camera, depth.camera))
            same_frame = depth.frame_id.lstrip("/") == image.frame_id.lstrip("/")
            kind = depth.has_depth_encoding, depth.has_depth_name
            return same_frame, *kind, alike, _likeness(image, depth)

        depths = (t for t in self._all if t.is_depth and not image.is_depth)
        return max(depths, key=merit, default=None)

    def right_of(self, image: ImageTopic) -> ImageTopic | None:
        rights = filter(image.is_left_of, self._all)
        return max(rights, key=lambda right: _likeness(image, right), default=None)

    def _options(self, option: str) -> str:
        return "choose one:  " + "  ".join(f"{option} {shlex.quote(t.name)}" for t in self._all)


def _likeness(a: ImageTopic, b: ImageTopic) -> float:
    return SequenceMatcher(None, a.name, b.name).ratio()


def _describe(bag: Bag, name: str, config: Config) -> ImageTopic | None:
    first = list(islice(bag.only(name), LOOKED_AT))
    message = next((message for message in first if len(message.data)), None)
    if message is None:
        # image_transport leaves empty messages on a twin that cannot hold the encoding.
        return None if first else ImageTopic(name, "", "", None, None)
    infos = (t for t in info_topics(name) for t in (t, t.lstrip("/")))
    info_topic = next((t for t in infos if bag.topics.get(t, "").endswith("/CameraInfo")), None)
    info = next(bag.only(info_topic), None) if info_topic else None
    try:
        camera = None if info is None else from_camera_info(info, is_rectified(name, config))
    except BovwError:
        camera = None  # it is named when the frames are put together
    encoding = message.format if hasattr(message, "format") else message.encoding
    return ImageTopic(name, message.header.frame_id, encoding.lower(), info_topic, camera)
