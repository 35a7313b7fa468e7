"""Loops with poses, from each kind of second source, and the example back end."""

import sys

import numpy as np
import pytest
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, TransformStamped, Vector3
from loop_closure_bovw_msgs.msg import LoopClosure
from nav_msgs.msg import Odometry
from robot import LATCHED, camera_info, header, image_message
from sensor_msgs.msg import Image
from support import ROOT, SMALL, camera_poses, picture, street
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from loop_closure_bovw.geometry.pose import inverse, moved_by, to_numbers
from loop_closure_bovw.offline.rendering.drive import BODY_T_CAMERA

POSES = camera_poses(1.25, 48)
BASELINE = 0.4


def drive(robot, before_each_image, topic="image"):
    """Plays the street, and checks the metric loops against the truth."""
    camera = robot.publisher(topic=topic)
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
    robot.node.create_publisher(type(message), topic, LATCHED).publish(message)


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

    latch(robot, "camera_info", camera_info(SMALL))
    latch(robot, "right/camera_info", camera_info(SMALL, BASELINE))
    robot.start(
        "--params-file", ROOT / "config" / {"depth": "rgbd.yaml", "right": "stereo.yaml"}[kind]
    )
    partner = robot.publisher(topic={"depth": "depth", "right": "right/image"}[kind])
    drive(robot, send_partner)


@pytest.mark.parametrize("source", ["transforms", "PoseStamped"])
def test_a_namespaced_robot_needs_only_its_image_topic_named(robot, source):
    def link(parent, child, pose, second=0):
        x, y, z, *turn = to_numbers(pose).tolist()
        entry = TransformStamped(header=header(second, parent), child_frame_id=child)
        entry.transform.translation = Vector3(x=x, y=y, z=z)
        entry.transform.rotation = Quaternion(**dict(zip("xyzw", turn, strict=True)))
        return entry

    def send_odometry(second, pose, _):
        entry = link("odom", "base_link", pose @ inverse(BODY_T_CAMERA), second)
        shift, turn = entry.transform.translation, entry.transform.rotation
        place = Pose(position=Point(x=shift.x, y=shift.y, z=shift.z), orientation=turn)
        stamped = PoseStamped(header=entry.header, pose=place)
        odometry.publish(TFMessage(transforms=[entry]) if source == "transforms" else stamped)

    latch(robot, "/one/front/camera_info", camera_info(SMALL))
    latch(
        robot, "/one/tf_static", TFMessage(transforms=[link("base_link", "camera", BODY_T_CAMERA)])
    )
    by_transforms = {"odom_frame": "odom"} if source == "transforms" else {}
    robot.start("-r", "image:=/one/front/image_raw", **by_transforms)
    odometry = robot.publisher(
        *((TFMessage, "/one/tf") if by_transforms else (PoseStamped, "odom"))
    )
    robot.said("Listening to /one/tf_static")
    drive(robot, send_odometry, "/one/front/image_raw")


def test_unregistered_depth_costs_only_the_pose_and_is_named(robot):
    latch(robot, "camera_info", camera_info(SMALL))
    robot.start()
    depth, camera = robot.publisher(topic="depth"), robot.publisher()
    robot.said("Pairing /image with /depth")
    for second, n in enumerate((0, 1, 2, 3, 4, 5, 0), 1):
        message = image_message(np.ones((240, 320), np.float32), second, "32FC1")
        message.header.frame_id = "depth_optical"
        depth.publish(message)
        robot.show(camera, image_message(picture(n)[:240, :320], second))
    reason = "The depth image is not registered to the image."
    robot.until(lambda: robot.loops and robot.health["commonest pose reason"] == reason)
    assert (robot.loops[0].pose_kind, robot.loops[0].pose_reason) == (LoopClosure.ROTATION, reason)
    assert robot.log.count("Its frame is 'depth_optical'") == 1


def test_it_names_stamps_that_never_pair(robot):
    def send():
        second = robot.node.get_clock().now().nanoseconds / 1e9
        camera.publish(image_message(np.zeros((8, 8, 3), np.uint8), second))
        depth.publish(image_message(np.zeros((8, 8), np.uint16), second - 1000, "16UC1"))

    robot.start()
    depth, camera = robot.publisher(topic="depth"), robot.publisher()
    robot.said("Pairing /image with /depth")
    robot.node.create_timer(0.1, send)
    robot.said("never pair within sync_tolerance_seconds")
    robot.until(lambda: robot.outcomes)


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
