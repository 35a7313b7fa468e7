"""Two robots and their server, each a process, over real DDS on loopback."""

import json
import signal

import numpy as np
import pytest
from drives import LAP, TRUTH, view
from geometry_msgs.msg import PoseWithCovarianceStamped
from graphs import ELSEWHERE
from loop_closure_bovw_msgs.msg import FrameOutcome, LoopClosure
from nav_msgs.msg import Odometry
from robot import LATCHED, MOUNTING, camera_info, image_message, odometry_message, pose_in
from sensor_msgs.msg import CameraInfo
from support import BIN, SMALL, bovw


class Member:
    def __init__(self, robot, name, folder, odom_T_world, seconds):
        self.robot, self.odom_T_world, self.seconds = robot, odom_T_world, seconds
        info = robot.node.create_publisher(CameraInfo, f"{name}/camera_info", LATCHED)
        info.publish(camera_info(SMALL))
        self.loops = robot.listen(LoopClosure, f"{name}/loop_closure/loops")
        self.outcomes = robot.listen(FrameOutcome, f"{name}/loop_closure/outcomes")
        self.poses = robot.listen(PoseWithCovarianceStamped, f"{name}/loop_closure/pose")
        settings = {"map_file": folder / f"{name}.map", "camera_mounting": MOUNTING}
        robot.launch("-r", f"__ns:=/{name}", robot_name=name, correct_drift=True, **settings)
        self.process, self.name = robot.process, name

    def connect(self):
        self.robot.said(f"In the fleet as {self.name}.")
        self.odometry = self.robot.publisher(Odometry, f"{self.name}/odom")
        self.camera = self.robot.publisher(topic=f"{self.name}/image")

    def drive(self, frames):
        self.robot.outcomes = self.outcomes
        for frame in frames:
            self.seconds += 1
            self.odometry.publish(odometry_message(self.seconds, self.odom_T_world @ TRUTH[frame]))
            self.robot.show(self.camera, image_message(view(frame)[0], self.seconds))


def test_two_robots_share_loops_and_a_frame_through_a_server_that_is_killed(robot, tmp_path):
    def serve():
        robot.launch(executable=[BIN / "loop_closure_server"], map_file=tmp_path / "site.map")
        return robot.process

    def shown(name):
        wanted = f"loop_closure_server: robot {name}"
        found = [status for message in robot.diagnostics for status in message.status]
        return {p.key: p.value for status in found if status.name == wanted for p in status.values}

    def kept():
        return json.loads(bovw("map", "info", tmp_path / "site.map", "--json").stdout)["keyframes"]

    def stored(member):
        return sum(outcome.stored for outcome in member.outcomes)

    server = serve()
    ann = Member(robot, "ann", tmp_path, np.eye(4), 1.7e9)
    bob = Member(robot, "bob", tmp_path, ELSEWHERE, 0)
    ann.connect()
    bob.connect()
    ann.drive(range(16))
    # A loop goes to the robot that the server hears second, so hers must outlast the kill.
    robot.until(lambda: kept() == stored(ann))
    robot.until(lambda: shown("ann").get("keyframes behind") == "0")
    bob.drive(range(LAP, LAP + 4))
    robot.until(lambda: bob.loops)
    server.kill()
    bob.drive(range(LAP + 4, LAP + 14))
    server = serve()
    robot.until(lambda: bob.loops[-1].query == bob.outcomes[-1].frame)
    robot.until(lambda: shown("bob").get("shares a frame with") == "ann")
    robot.said("Shares a map frame with: ann.")
    bob.drive([LAP + 14])
    robot.until(lambda: len(bob.poses) == 15)
    assert pose_in(bob.poses[0]) == pytest.approx(ELSEWHERE @ TRUTH[LAP], abs=1e-6)
    assert pose_in(bob.poses[-1]) == pytest.approx(TRUTH[LAP + 14], abs=0.3)

    assert [loop.loop_number for loop in bob.loops] == list(range(len(bob.loops)))
    assert len({loop.query.keyframe_id for loop in bob.loops}) == len(bob.loops) >= 12
    for loop in bob.loops:
        assert (loop.query.robot, loop.match.robot) == ("bob", "ann")
        assert loop.match in [outcome.frame for outcome in ann.outcomes if outcome.stored]
    for process in (ann.process, bob.process, server):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert kept() == stored(ann) + stored(bob)
    # Her last frames meet his if the kill has made her send them again.
    assert {loop.match.robot for loop in ann.loops} <= {"bob"}
