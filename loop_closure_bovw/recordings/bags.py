"""A bag as a recording: its messages go the way that the node's do, in recorded order."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..config import Config
from ..errors import BovwError
from ..inputs.assembly import FrameAssembler
from ..inputs.body import Body
from ..inputs.calibration import configured_rig
from ..inputs.frames import EncodedFrame
from ..inputs.topics import POSE_TYPES, transform_topics
from .bag_files import Bag
from .bag_topics import ImageTopic, ImageTopics
from .recording import Recording

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topics:
    """Those that the user has named."""

    image: str | None = None
    depth: str | None = None
    right: str | None = None
    odometry: str | None = None  # empty takes the bag's only Odometry topic, if it has one


def open_bag(
    path: Path, files: list[Path], config: Config, wanted: Topics, needs_mounting: bool = False
) -> Recording:
    """`needs_mounting` says that odometry comes from elsewhere."""
    bag = Bag(files)
    roles = _image_topics(ImageTopics(bag, path, config), config, wanted)
    names = {role: topic.name for role, topic in roles.items()}
    poses = None if config.odom_frame else _pose_topic(bag, path, wanted.odometry)
    has_odometry = bool(poses or config.odom_frame)
    static = _transform_topics(bag, names["image"], "tf_static")
    moving = needs_mounting or has_odometry or config.pose_frame == "body"
    dynamic = _transform_topics(bag, names["image"], "tf") if moving else []

    def encoded_frames() -> Iterator[EncodedFrame]:
        body = Body(config)
        assembler = FrameAssembler(config, body, names)
        assembler.odometry.expected, assembler.expects_transforms = has_odometry, bool(dynamic)
        takers: dict[str, list[Callable[[Any], None]]] = defaultdict(list)
        for role, topic in roles.items():
            if role != "image":
                assembler.partners[role].expected = True
                takers[topic.name].append(partial(assembler.add_partner, role))
            if topic.info_topic:
                takers[topic.info_topic].append(partial(assembler.add_info, role))
                # Like a latched topic, it holds from the start.
                if (first := next(bag.only(topic.info_topic), None)) is not None:
                    assembler.add_info(role, first)
        for name in static:
            for message in bag.only(name):
                body.add_transforms(message, static=True)
        for name in dynamic:
            takers[name].append(partial(body.add_transforms, static=False))
        if poses:
            takers[poses].append(body.add_pose)

        for name, message in bag.messages({names["image"], *takers}):
            if name == names["image"]:
                assembler.add_image(message)
            elif message is not None:
                for take in takers[name]:
                    take(message)
            yield from assembler.take_ready()
        yield from assembler.take_ready(received_before=math.inf)

    recording = Recording(path, "bag", bag.counts[names["image"]], encoded_frames, files)
    recording.topic = names["image"]
    recording.second_image = next((role for role in roles if role != "image"), "")
    recording.has_odometry = recording.odometry_is_ros = has_odometry
    return recording


def _image_topics(topics: ImageTopics, config: Config, wanted: Topics) -> dict[str, ImageTopic]:
    """By role."""
    if wanted.image:
        image = topics.named(wanted.image, "--topic")
    else:
        rig = configured_rig(config)
        image = topics.camera([wanted.right or "", rig.right_topic if rig else ""])
    named = {"depth": wanted.depth, "right": wanted.right}
    roles = {"image": image}
    for role, name in named.items():
        if name and config.second_image not in ("auto", role):
            raise BovwError(
                f"--{role}-topic does not apply with second_image {config.second_image}"
            )
        if name:
            roles[role] = topics.named(name, f"--{role}-topic")
            if roles[role] == image:
                raise BovwError(
                    f"--{role}-topic {name} is the image itself; name that with --topic"
                )
    rig = configured_rig(config, topic=image.name)
    if len(roles) == 1:
        listed = topics.find(rig.right_topic) if rig and rig.right_topic else None
        found = {"depth": topics.depth_of(image), "right": listed or topics.right_of(image)}
        roles |= {r: t for r, t in found.items() if t and config.second_image in ("auto", r)}
    if len(roles) > 1 and not (rig or image.info_topic):
        log.warning(
            "%s has no camera_info beside it, so loops have no pose. Set calibration_file.",
            image.name,
        )
    return roles


def _transform_topics(bag: Bag, image_topic: str, name: str) -> list[str]:
    """Those in the camera's namespaces; failing that, the only one in the bag."""
    found = [topic for topic in bag.topics if topic.rpartition("/")[2] == name]
    own = [t for t in found if "/" + t.lstrip("/") in transform_topics(image_topic, name)]
    return sorted(own, key=len) or found * (len(found) == 1)


def _pose_topic(bag: Bag, path: Path, wanted: str | None) -> str | None:
    topics = [name for name, kind in bag.topics.items() if kind in POSE_TYPES]
    if not wanted:  # never a bare pose topic, which may well be the ground truth
        odometry = [name for name in topics if bag.topics[name] == POSE_TYPES[0]]
        if wanted is None or not odometry:
            return None
        if len(odometry) > 1:
            log.warning("No odometry is used; choose with --odometry: %s", ", ".join(odometry))
            return None
        log.info("Using the odometry on %s; --odometry none leaves it out.", odometry[0])
        return odometry[0]
    for name in topics:
        if name.strip("/") == wanted.strip("/"):
            return name
    raise BovwError(
        f"--odometry {wanted} is no file, and no pose topic of {path}, which has: "
        f"{', '.join(topics) or 'none'}. For odometry in the transforms, set odom_frame."
    )
