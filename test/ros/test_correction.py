"""The corrected pose over real DDS."""

import numpy as np
import pytest
from drives import LAP, TRUTH, mapped, view
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from graphs import ELSEWHERE
from loop_closure_bovw_msgs.srv import SaveMap
from nav_msgs.msg import Odometry, Path
from robot import (
    LATCHED,
    MOUNTING,
    camera_info,
    fill,
    header,
    image_message,
    matrix,
    odometry_message,
    pose_in,
)
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_msgs.msg import Bool
from support import SMALL, street
from tf2_msgs.msg import TFMessage

from loop_closure_bovw import Config
from loop_closure_bovw.geometry.pose import from_numbers, interpolated
from loop_closure_bovw.inputs.images import stamp_ns
from loop_closure_bovw.inputs.odometry import read_trajectory
from loop_closure_bovw.offline.map_graph import info
from loop_closure_bovw.offline.rendering import drive
from loop_closure_bovw.offline.replay import replay
from loop_closure_bovw.recordings.opening import open_recording


def latched(robot, kind, topic):
    """What a subscriber that joins now is told."""
    heard = []
    robot.node.create_subscription(kind, f"loop_closure/{topic}", heard.append, LATCHED)
    robot.until(lambda: heard)
    return heard[-1]


def start(robot, **parameters):
    """Returns what is heard on /tf and ~/pose, and the publisher of odometry."""
    robot.node.create_publisher(CameraInfo, "camera_info", LATCHED).publish(camera_info(SMALL))
    transforms = robot.listen(TFMessage, "/tf")
    poses = robot.listen(PoseWithCovarianceStamped, "loop_closure/pose")
    robot.start(correct_drift=True, camera_mounting=MOUNTING, **parameters)
    return transforms, poses, robot.publisher(Odometry, "odom")


def test_the_transform_and_the_pose_agree_with_replay(robot, tmp_path):
    truth = list(TRUTH[: LAP + 12])
    way, config = drive.drifted(truth), Config(correct_drift=True)
    drive.write_bag(bag := tmp_path / "bag", street(), truth, way, 10**9)
    replay([open_recording(bag, config, odometry="/odom")], config, tmp_path / "run")
    expected = read_trajectory(tmp_path / "run/corrected.txt")
    with AnyReader([bag]) as reader:
        topics = [c for c in reader.connections if c.topic == "/image/compressed"]
        jpegs = [reader.deserialize(d, c.msgtype).data for c, _, d in reader.messages(topics)]

    transforms, poses, odometry = start(robot, map_file=tmp_path / "a.map")
    camera, ahead = robot.publisher(CompressedImage, "image/compressed"), [*way[1:], way[-1]]
    for number, (jpeg, pose) in enumerate(zip(jpegs, way, strict=True)):
        seconds = 1 + number / 4
        odometry.publish(odometry_message(seconds, pose))
        robot.show(camera, CompressedImage(header=header(seconds), format="jpeg", data=bytes(jpeg)))
        odometry.publish(odometry_message(seconds + 0.1, interpolated(pose, ahead[number], 0.4)))
        robot.until(lambda: (len(transforms), len(poses)) == (2 * number + 1, number + 1))  # noqa: B023

    assert [stamp_ns(pose.header.stamp) for pose in poses] == expected.stamps
    for number, row in enumerate(map(from_numbers, expected.numbers)):
        (entry,) = transforms[2 * number].transforms
        assert (entry.header, entry.child_frame_id) == (header(1.1 + number / 4, "map"), "odom")
        map_T_odom = matrix(entry.transform.translation, entry.transform.rotation)
        assert map_T_odom @ way[number] == pytest.approx(row, abs=1e-6)
        assert pose_in(poses[number]) == pytest.approx(row, abs=1e-6)
    assert np.abs(row - truth[-1]).max() < 0.4 < 2 < np.abs(way[-1] - truth[-1]).max()
    assert latched(robot, PoseWithCovarianceStamped, "pose") == poses[-1]
    assert latched(robot, Path, "path").poses[0].header == header(1, "map")
    assert "Another node" not in robot.log

    odometry.publish(odometry_message(seconds + 0.15, ELSEWHERE))  # a reset ends the transform
    rival = TransformStamped(header=header(seconds, "map"), child_frame_id="odom")
    robot.publisher(TFMessage, "/tf", listeners=2).publish(TFMessage(transforms=[rival]))
    robot.said("Another node publishes the transform from map to odom")
    robot.until(lambda: transforms[-1].transforms == [rival])
    assert len(transforms) == 2 * len(way)
    assert robot.stop() == 0
    assert info(tmp_path / "a.map")["loops"]["used"] > 8


def test_in_a_saved_map_nothing_comes_until_the_robot_is_localised_and_seeds_amcl(robot, tmp_path):
    mapped(tmp_path / "a.map", range(25))
    seeds = robot.listen(PoseWithCovarianceStamped, "initialpose")
    transforms, poses, odometry = start(
        robot,
        map_file=tmp_path / "a.map",
        localise_only=True,
        seed_initial_pose=True,
        publish_transform=False,
        map_frame="site",
    )
    camera, frame = robot.publisher(), LAP + 10
    for second in range(1, 9):  # parked
        odometry.publish(odometry_message(second, ELSEWHERE))
        robot.show(camera, image_message(view(frame)[0], second))
        if second == 1:
            robot.until(lambda: "not recognised the map yet" in robot.health["localisation"])
            assert not latched(robot, Bool, "localised").data and not poses
    robot.until(lambda: seeds and robot.health["localisation"] == "localised")
    assert latched(robot, Bool, "localised").data
    assert (len(seeds), seeds[0].header.frame_id, transforms) == (1, "site", [])
    assert pose_in(seeds[0]) == pytest.approx(TRUTH[frame], abs=0.1)
    assert 0 < seeds[0].pose.covariance[0] < 0.1


def test_a_static_rival_is_noticed_although_it_came_before_the_odometry(robot):
    rival = TransformStamped(header=header(0, "map"), child_frame_id="odom")
    static = robot.node.create_publisher(TFMessage, "/tf_static", LATCHED)
    static.publish(TFMessage(transforms=[rival]))
    _, _, odometry = start(robot)
    robot.until(static.get_subscription_count)
    robot.show(robot.publisher(), image_message(view(0)[0], 1))
    odometry.publish(odometry_message(2, ELSEWHERE))
    robot.said("Another node publishes the transform from map to odom")


def test_with_odometry_from_transforms_a_reset_is_survived_and_a_copy_has_the_graph(
    robot, tmp_path
):
    robot.node.create_publisher(CameraInfo, "camera_info", LATCHED).publish(camera_info(SMALL))
    heard = robot.listen(TFMessage, "/tf")
    robot.start(correct_drift=True, camera_mounting=MOUNTING, odom_frame="odom")
    wheels, camera = robot.publisher(TFMessage, "/tf", listeners=2), robot.publisher()

    def drive_to(seconds, odom_T_body):
        entry = TransformStamped(header=header(seconds, "odom"), child_frame_id="base_link")
        fill(entry.transform.translation, entry.transform.rotation, odom_T_body)
        wheels.publish(TFMessage(transforms=[entry]))

    def ours():
        return [entry for m in heard for entry in m.transforms if entry.child_frame_id == "odom"]

    for number, frame in enumerate([*range(12), 11, 11, 11]):  # it resets while it is parked
        pose = TRUTH[frame] if number < 12 else ELSEWHERE
        drive_to(1 + number / 4, pose)
        robot.show(camera, image_message(view(frame)[0], 1 + number / 4))
    drive_to(5, pose)
    robot.until(lambda: ours() and ours()[-1].header == header(5, "map"))
    for entry in (entry for entry in ours() if stamp_ns(entry.header.stamp) >= 4 * 10**9):
        map_T_odom = matrix(entry.transform.translation, entry.transform.rotation)
        assert map_T_odom @ pose == pytest.approx(TRUTH[frame], abs=0.2)
    assert not robot.loops and "Another node" not in robot.log
    assert robot.call(SaveMap, "save_map", path=str(tmp_path / "copy.map")).success
    assert info(tmp_path / "copy.map")["sessions"][0]["stretches_in_map_frame"] == 2


def test_an_image_waits_for_odometry_from_the_moment_that_the_log_names_the_topic(robot):
    _, poses, odometry = start(robot)
    assert robot.log.count("Listening to /odom (Odometry, reliable)") == 1
    camera = robot.publisher()
    camera.publish(image_message(view(0)[0], 1))
    odometry.publish(odometry_message(1, ELSEWHERE))
    robot.until(lambda: robot.outcomes and poses)
    assert pose_in(poses[0]) == pytest.approx(ELSEWHERE, abs=1e-6)
