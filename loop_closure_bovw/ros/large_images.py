"""A Fast DDS profile under which large images arrive whole. It imports nothing of ROS.

Fast DDS's shared memory holds less than one 640x480 colour image, and only the camera can enlarge
it. A node that offers UDP alone, with a large receive buffer, gets its images that way instead.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

BUFFER_BYTES = 4 * 2**20  # with less, 720p loses most frames, and reliable cameras do worse
BUFFER_LIMIT = Path("/proc/sys/net/core/rmem_max")
# Kilted reads the second name, and earlier releases the first.
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILE_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")


@dataclass(frozen=True)
class Profile:
    environment: dict[str, str] = field(default_factory=dict)  # to set before ROS starts
    advice: str = ""  # where the system does not allow it


def large_image_profile(environment: Mapping[str, str], limit: Path = BUFFER_LIMIT) -> Profile:
    """Nothing for another middleware, or where the user has set Fast DDS up."""
    own_set_up = (*_PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")
    if (
        "fastrtps" not in (environment.get("RMW_IMPLEMENTATION") or "fastrtps")
        or any(map(environment.get, own_set_up))
        or any(Path(name).is_file() for name in _PROFILE_FILES)
    ):
        return Profile()
    allowed = int(limit.read_text()) if limit.is_file() else 0
    if allowed < BUFFER_BYTES:
        return Profile(
            advice="Large images from a best-effort camera will be lost, because net.core.rmem_max "
            f"is {allowed or 'unknown'}. Run `sudo sysctl -w net.core.rmem_max={BUFFER_BYTES}` on "
            "the host and restart the node. A line in /etc/sysctl.conf keeps the setting."
        )
    # Humble keeps ROS_LOCALHOST_ONLY by its own transport's interfaces, which ours would escape.
    is_local = environment.get("ROS_LOCALHOST_ONLY") == "1"
    file = Path(__file__).with_name("fastdds_udp_localhost.xml" if is_local else "fastdds_udp.xml")
    return Profile(dict.fromkeys(_PROFILE_VARIABLES, str(file)))
