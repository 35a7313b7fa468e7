"""The Fast DDS profile that our executables give themselves. It imports nothing of ROS.

Fast DDS's shared memory holds less than one 640x480 colour image, and only the camera can enlarge
it. A node that offers UDP alone, with a large receive buffer, gets its images that way instead.

By default Fast DDS also sends a keyframe as one datagram of 30 packets, which is lost with any one
of them, and looks for losses every 3 s. So the fleet's writers get settings for Wi-Fi.
"""

import atexit
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..fleet import REPORTS_TOPIC

BUFFER_BYTES = 4 * 2**20  # with less, 720p loses most frames, and reliable cameras do worse
_PROFILE_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")


class _Release(NamedTuple):
    library: str
    variable: str
    heartbeat_tag: str


_RELEASES = (
    _Release("libfastrtps", "FASTRTPS_DEFAULT_PROFILES_FILE", "heartbeatPeriod"),  # up to Jazzy
    _Release("libfastdds", "FASTDDS_DEFAULT_PROFILES_FILE", "heartbeat_period"),
)
_VARIABLES = tuple(release.variable for release in _RELEASES)

_PROFILES = '<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">{}</profiles>'
# Without the list of locators, the shared memory that ROS adds in localhost mode would be used.
_UDP = """
<transport_descriptors><transport_descriptor>
  <transport_id>udp_with_a_large_buffer</transport_id>
  <type>UDPv4</type>
  <receiveBufferSize>16777216</receiveBufferSize>{interfaces}
</transport_descriptor></transport_descriptors>
<participant profile_name="large_images" is_default_profile="true"><rtps>
  <userTransports><transport_id>udp_with_a_large_buffer</transport_id></userTransports>
  <useBuiltinTransports>false</useBuiltinTransports>
  <defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>
</rtps></participant>"""
_LOOPBACK = "<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>"
# Two packets a datagram. With one, the headers would add 14% to a keyframe, not 8%.
_WRITER = """
<data_writer profile_name="{topic}" is_default_profile="{everywhere}">{times}
  <propertiesPolicy><properties>
    <property><name>fastdds.max_message_size</name><value>2952</value></property>
  </properties></propertiesPolicy>
</data_writer>"""
_TIMES = "<times><{tag}><sec>0</sec><nanosec>100000000</nanosec></{tag}></times>"


@dataclass(frozen=True)
class Profile:
    environment: dict[str, str] = field(default_factory=dict)  # to set before ROS starts
    advice: str = ""  # where the system does not allow large images
    remove: Callable[[], None] = lambda: None  # its file, which otherwise goes at exit


def allowed_buffer() -> int:
    """net.core.rmem_max, up to BUFFER_BYTES. It is tried out, because containers may hide it."""
    with socket.socket(type=socket.SOCK_DGRAM) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
        return trial.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2  # Linux doubles it


def fast_dds_profile(
    environment: Mapping[str, str], allowed: int | None = None, is_server: bool = False
) -> Profile:
    """Nothing for another middleware, or where the user has set Fast DDS up."""
    if (
        "fastrtps" not in (environment.get("RMW_IMPLEMENTATION") or "fastrtps")
        or any(map(environment.get, _VARIABLES))
        or any(Path(name).is_file() for name in _PROFILE_FILES)
    ):
        return Profile()
    allowed, transport, advice = allowed or allowed_buffer(), "", ""
    own_transports = bool(environment.get("FASTDDS_BUILTIN_TRANSPORTS"))
    if allowed >= BUFFER_BYTES and not own_transports:
        # Humble keeps this by its own transport's interfaces, which ours would escape.
        is_local = environment.get("ROS_LOCALHOST_ONLY") == "1"
        transport = _UDP.format(interfaces=_LOOPBACK * is_local)
    elif not (own_transports or is_server):
        advice = (
            "Large images from a best-effort camera will be lost, because net.core.rmem_max "
            f"is {allowed}. Run `sudo sysctl -w net.core.rmem_max={BUFFER_BYTES}` on "
            "the host and restart the node. A line in /etc/sysctl.conf keeps the setting."
        )
    # ROS gives a writer the profile that is named after its topic. The server has one per robot.
    writer = {"topic": REPORTS_TOPIC, "everywhere": str(is_server).lower()}
    variables, times = list(_VARIABLES), ""
    if len(found := _releases_in(environment)) == 1:  # a wrong tag would void the whole profile
        variables, times = [found[0].variable], _TIMES.format(tag=found[0].heartbeat_tag)
    file = tempfile.NamedTemporaryFile("w", suffix=".xml", prefix="fast_dds_")  # noqa: SIM115
    atexit.register(file.close)
    file.write(_PROFILES.format(transport + _WRITER.format(times=times, **writer)))
    file.flush()
    return Profile(dict.fromkeys(variables, file.name), advice, file.close)


def _releases_in(environment: Mapping[str, str]) -> list[_Release]:
    folders = [*environment.get("LD_LIBRARY_PATH", "").split(":"), f"{sys.prefix}/lib"]
    return [
        release
        for release in _RELEASES
        if any(any(Path(folder).glob(f"{release.library}.so*")) for folder in folders if folder)
    ]
