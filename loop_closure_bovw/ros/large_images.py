"""A Fast DDS profile under which large images arrive whole. It imports nothing of ROS.

Fast DDS's shared memory holds less than one 640x480 colour image, and only the camera can enlarge
it. A node that offers UDP alone, with a large receive buffer, gets its images that way instead.
"""

import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

BUFFER_BYTES = 4 * 2**20  # with less, 720p loses most frames, and reliable cameras do worse
# Kilted reads the second name, and earlier releases the first.
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILE_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")


@dataclass(frozen=True)
class Profile:
    environment: dict[str, str] = field(default_factory=dict)  # to set before ROS starts
    advice: str = ""  # where the system does not allow it


def allowed_buffer() -> int:
    """net.core.rmem_max, up to BUFFER_BYTES. It is tried out, because containers may hide it."""
    with socket.socket(type=socket.SOCK_DGRAM) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
        return trial.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2  # Linux doubles it


def large_image_profile(environment: Mapping[str, str], allowed: int | None = None) -> Profile:
    """Nothing for another middleware, or where the user has set Fast DDS up."""
    own_set_up = (*_PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")
    if (
        "fastrtps" not in (environment.get("RMW_IMPLEMENTATION") or "fastrtps")
        or any(map(environment.get, own_set_up))
        or any(Path(name).is_file() for name in _PROFILE_FILES)
    ):
        return Profile()
    allowed = allowed or allowed_buffer()
    if allowed < BUFFER_BYTES:
        return Profile(
            advice="Large images from a best-effort camera will be lost, because net.core.rmem_max "
            f"is {allowed}. Run `sudo sysctl -w net.core.rmem_max={BUFFER_BYTES}` on "
            "the host and restart the node. A line in /etc/sysctl.conf keeps the setting."
        )
    # Humble keeps ROS_LOCALHOST_ONLY by its own transport's interfaces, which ours would escape.
    is_local = environment.get("ROS_LOCALHOST_ONLY") == "1"
    file = Path(__file__).with_name("fastdds_udp_localhost.xml" if is_local else "fastdds_udp.xml")
    return Profile(dict.fromkeys(_PROFILE_VARIABLES, str(file)))
