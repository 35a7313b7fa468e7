"""The Fast DDS profile that the node gives itself."""

import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from robot import BEST_EFFORT, image_message

from loop_closure_bovw.ros.fast_dds import BUFFER_BYTES, fast_dds_profile


@pytest.mark.parametrize(
    "environment",
    [
        {"FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml"},
        {"FASTDDS_DEFAULT_PROFILES_FILE": "mine.xml"},
        {"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp"},
    ],
)
def test_a_users_own_set_up_is_left_alone(environment):
    profile = fast_dds_profile(environment, BUFFER_BYTES)
    assert (profile.environment, profile.advice) == ({}, "")


def text_of(profile):
    (file,) = set(profile.environment.values())
    return Path(file).read_text()


def test_heartbeats_are_set_only_where_the_release_is_certain(tmp_path):
    assert "<heartbeatPeriod>" in text_of(fast_dds_profile({}))  # the tests run on Jazzy
    (tmp_path / "libfastdds.so.3").touch()
    assert "heartbeat" not in text_of(fast_dds_profile({"LD_LIBRARY_PATH": str(tmp_path)}))


def test_a_small_buffer_or_a_users_transports_keep_the_transport():
    profile, own = fast_dds_profile({}, 212992), {"FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA"}
    for text in text_of(profile), text_of(fast_dds_profile(own, BUFFER_BYTES)):
        assert [part.tag.split("}")[1] for part in ElementTree.fromstring(text)] == ["data_writer"]
    assert "sysctl -w net.core.rmem_max=4194304" in profile.advice


@pytest.mark.parametrize("local", ["0", "1"])
def test_localhost_only_keeps_the_transport_on_loopback(local):
    text = text_of(fast_dds_profile({"ROS_LOCALHOST_ONLY": local}, BUFFER_BYTES))
    assert ("<address>127.0.0.1</address>" in text) == (local == "1")


@pytest.mark.skipif(bool(fast_dds_profile({}).advice), reason="net.core.rmem_max is under 4 MB")
def test_a_best_effort_720p_camera_delivers_its_frames(robot):
    robot.start()
    camera, image = robot.publisher(qos=BEST_EFFORT), np.zeros((720, 1280, 3), np.uint8)
    robot.show(camera, image_message(image, 1))
    before = len(robot.outcomes)
    for n in range(2, 42):  # one at a time, so that a busy machine loses none
        count, deadline = len(robot.outcomes), time.monotonic() + 1
        camera.publish(image_message(image, n))
        robot.until(lambda c=count, d=deadline: len(robot.outcomes) > c or time.monotonic() > d)
    assert len(robot.outcomes) - before >= 38
