"""The Fast DDS profile that the node gives itself."""

import time
from pathlib import Path

import numpy as np
import pytest
from robot import BEST_EFFORT, image_message

from loop_closure_bovw.ros.large_images import BUFFER_BYTES, large_image_profile


@pytest.mark.parametrize(
    "environment",
    [
        {"FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml"},
        {"FASTDDS_DEFAULT_PROFILES_FILE": "mine.xml"},
        {"FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA"},
        {"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp"},
    ],
)
def test_a_users_own_set_up_is_left_alone(environment):
    profile = large_image_profile(environment, BUFFER_BYTES)
    assert (profile.environment, profile.advice) == ({}, "")


def test_a_small_buffer_gets_the_cure_and_no_profile():
    profile = large_image_profile({}, 212992)
    assert not profile.environment
    assert "sysctl -w net.core.rmem_max=4194304" in profile.advice


@pytest.mark.parametrize("local", ["0", "1"])
def test_localhost_only_keeps_the_transport_on_loopback(local):
    (file,) = set(
        large_image_profile({"ROS_LOCALHOST_ONLY": local}, BUFFER_BYTES).environment.values()
    )
    assert ("<address>127.0.0.1</address>" in Path(file).read_text()) == (local == "1")


@pytest.mark.skipif(bool(large_image_profile({}).advice), reason="net.core.rmem_max is under 4 MB")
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
