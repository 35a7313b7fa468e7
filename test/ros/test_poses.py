"""Loops with poses, from each kind of second source, and the example back end."""

import sys

import numpy as np
import pytest
from geometry_msgs.msg import Point, Quaternion
from loop_closure_bovw_msgs.msg import LoopClosure
from nav_msgs.msg import Odometry
from robot import LATCHED, camera_info, header, image_message
from sensor_msgs.msg import CameraInfo, Image
from support import ROOT, SMALL, camera_poses, picture, street
from visualization_msgs.msg import MarkerArray

from loop_closure_bovw.geometry.pose import inverse, moved_by, to_numbers
from loop_closure_bovw.offline.rendering.drive import BODY_T_CAMERA

POSES = camera_poses(1.25, 48)
BASELINE = 0.4


def drive(robot, before_each_image):
    """Plays the street, and checks the metric loops against the truth."""
    camera = robot.publisher()
    for second, pose in enumerate(POSES, 1):
        image, depth = street().render(pose)
        before_each_image(second, pose, depth)
        robot.show(camera, image_message(image, second))
    misses = []
    for loop in (loop for loop in robot.loops if loop.pose_kind == LoopClosure.METRIC):
        truth = inverse(POSES[loop.match.stamp.sec - 1]) @ POSES[loop.query.stamp.sec - 1]
        shift = loop.pose.position
        misses.append(np.linalg.norm(truth[:3, 3] - (shift.x, shift.y, shift.z)))
        assert 0 < loop.covariance[0] < 1
    assert len(misses) > 8
    assert np.median(misses) < 0.1


def latch(robot, topic, message):
    robot.node.create_publisher(CameraInfo, topic, LATCHED).publish(message)


def test_odometry_gives_metric_loops_markers_and_edges_in_the_example_back_end(robot):
    def send_odometry(second, pose, _):
        message = Odometry(header=header(second, "odom"))
        numbers = to_numbers(pose @ inverse(BODY_T_CAMERA)).tolist()
        message.pose.pose.position = Point(**dict(zip("xyz", numbers, strict=False)))
        message.pose.pose.orientation = Quaternion(**dict(zip("xyzw", numbers[3:], strict=True)))
        odometry.publish(message)

    latch(robot, "camera_info", camera_info(SMALL))
    markers = robot.listen(MarkerArray, "loop_closure/markers")
    robot.run(sys.executable, ROOT / "examples/back_end.py")
    robot.start(camera_mounting=" ".join(map(str, to_numbers(BODY_T_CAMERA))))
    odometry = robot.publisher(Odometry, "odom")
    robot.until(lambda: robot.node.count_subscribers("loop_closure/loops") == 2)
    drive(robot, send_odometry)
    robot.said("edge ")
    assert (markers[0].markers[0].header.frame_id, len(markers[0].markers[0].points)) == ("odom", 2)


@pytest.mark.parametrize("kind", ["depth", "right"])
def test_a_paired_image_gives_metric_loops(robot, kind):
    def send_partner(second, pose, depth):
        right = street().render(moved_by(pose, np.array([BASELINE, 0, 0, 0, 0, 0])))[0]
        messages = {"depth": (depth, second + 0.01, "32FC1"), "right": (right, second)}
        partner.publish(image_message(*messages[kind]))

    pytest.importorskip("message_filters", reason="ROS 2's message_filters is not installed")
    latch(robot, "camera_info", camera_info(SMALL))
    latch(robot, "right/camera_info", camera_info(SMALL, BASELINE))
    robot.start(
        "--params-file", ROOT / "config" / {"depth": "rgbd.yaml", "right": "stereo.yaml"}[kind]
    )
    partner = robot.publisher(topic={"depth": "depth", "right": "right/image"}[kind])
    drive(robot, send_partner)


def test_it_names_stamps_that_never_pair(robot):
    def send():
        second = robot.node.get_clock().now().nanoseconds / 1e9
        camera.publish(image_message(np.zeros((8, 8, 3), np.uint8), second))
        depth.publish(image_message(np.zeros((8, 8), np.uint16), second - 1000, "16UC1"))

    pytest.importorskip("message_filters", reason="ROS 2's message_filters is not installed")
    robot.start()
    depth, camera = robot.publisher(topic="depth"), robot.publisher()
    robot.said("Pairing /image with /depth")
    robot.node.create_timer(0.1, send)
    robot.said("never pair within sync_tolerance_seconds")
    assert robot.outcomes == []


def test_a_loop_comes_with_its_picture(robot):
    pytest.importorskip("cv_bridge", reason="ROS 2's cv_bridge is not installed")
    pictures = robot.listen(Image, "loop_closure/match_image")
    robot.start(publish_match_images="true")
    robot.play(robot.publisher(), [picture(n) for n in (0, 1, 2, 3, 4, 5, 0)])
    robot.until(lambda: pictures)
    assert (pictures[0].encoding, pictures[0].width, pictures[0].header.stamp.sec) == (
        "bgr8",
        680,
        7,
    )
