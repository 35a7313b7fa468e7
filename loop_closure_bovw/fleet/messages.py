"""The two messages. interfaces/msg/FleetReport.msg and FleetReply.msg explain their fields."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import BovwError
from ..maps.format import Settings

PROTOCOL = 1
MAX_NAME = 64  # characters, of a robot's name and of a token
MAX_SESSIONS = 24  # that one report asks about
SILENT_SECONDS = 5.0  # after which the other end counts as gone


@dataclass(frozen=True, kw_only=True)
class Report:
    protocol: int = PROTOCOL
    robot: str
    run: str
    link: str = ""
    serial: int = 0
    settings: str
    pose_frame: str = "camera"
    motion: str = ""
    sessions: Sequence[str] = ()
    heard: Sequence[int] = ()
    unsent: int = 0
    reference_session: str = ""
    reference: int = -1
    session: str = ""
    number: int = -1
    after: int = -1
    frame: bytes = b""


@dataclass(frozen=True, kw_only=True)
class Reply:
    run: str
    serial: int
    link: str = ""
    refusal: str = ""
    warnings: Sequence[str] = ()
    sessions: Sequence[str] = ()
    taken: Sequence[int] = ()
    loop_ids: Sequence[int] = ()
    loops: bytes = b""
    met: Sequence[str] = ()
    joined: Sequence[str] = ()
    anchor_session: str = ""
    anchor: int = -1
    anchor_pose: Sequence[float] = ()


def check_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME):
        raise BovwError(f"robot_name must be 1 to {MAX_NAME} printable characters: {name!r:.80}")


def outline(settings: Settings) -> dict[str, object]:
    """What features depend on, with a short digest in the place of the descriptor."""
    descriptor = settings.rows().get("descriptor", "")
    digest = hashlib.sha256(descriptor.encode()).hexdigest()[:12]
    return settings.values | {"descriptor_file": digest}


def settings_text(settings: Settings, network: Sequence[str] | None) -> str:
    """With the name and the fingerprint of the network whose patches the keyframes may have."""
    return json.dumps(outline(settings) | {"network": network})
