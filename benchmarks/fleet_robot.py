"""For fleet.py: a robot's sensors and back end, in its namespace. One JSON line in, one out."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import common
import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "test"))

from nav_msgs.msg import Odometry
from robot import LATCHED, MOUNTING, Robot, camera_info, image_message, odometry_message
from sensor_msgs.msg import CameraInfo

from loop_closure_bovw import Camera, Sensors
from loop_closure_bovw.offline.rendering import drive
from loop_closure_bovw.recordings.recording import DecodedFrame
from loop_closure_bovw.ros.fast_dds import fast_dds_profile

CAMERA = Camera((640, 480), (480, 480, 319.5, 239.5))


def frames_of(source: str, count: int = 0) -> list[DecodedFrame]:
    """A folder, or `count` frames of a rendered lap: `depth` with odometry, or `odometry` alone."""
    if source not in ("depth", "odometry"):
        return common.load(Path(source))
    scene, frames = drive.block(0, CAMERA), []
    for number, pose in enumerate(drive.laps(1, count)):
        image, depth = scene.render(pose @ drive.BODY_T_CAMERA)
        poses = {"odom_T_body": pose, "body_T_camera": drive.BODY_T_CAMERA}
        sensors = Sensors(CAMERA, depth if source == "depth" else None, **poses)
        frames.append(DecodedFrame(number, number * 10**9, "", image, sensors))
    return frames


class Driver:
    def __init__(self, robot: Robot, name: str, settings: dict, source: str = "", count: int = 0):
        self.robot, self.frames, self.clock = robot, frames_of(source, count) if source else [], 0
        sensors = self.frames[0].sensors if self.frames else Sensors()
        if rendered := sensors.odom_T_body is not None:
            robot.node.create_publisher(CameraInfo, "camera_info", LATCHED).publish(
                camera_info(CAMERA)
            )
            settings |= {"camera_mounting": MOUNTING}
        robot.start("-r", f"__ns:=/{name}", robot_name=name, **settings)
        self.camera = robot.publisher()
        self.odometry = robot.publisher(Odometry, "odom") if rendered else None
        self.depth = robot.publisher(topic="depth") if sensors.depth is not None else None

    def drive(self, first: int, last: int, rate: float, clock: int) -> None:
        """A frame's stamp is its position in seconds, after `clock`."""
        for number, frame in enumerate(self.frames[first:last], first):
            due, seconds = time.monotonic() + 1 / rate, clock + number
            if self.odometry:
                self.odometry.publish(odometry_message(seconds, frame.sensors.odom_T_body))
            if self.depth:
                metres = frame.sensors.depth.astype(np.float32)
                self.depth.publish(image_message(metres, seconds, "32FC1"))
            self.robot.show(self.camera, image_message(frame.image, seconds))
            self.robot.until(lambda due=due: time.monotonic() > due)

    def wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.robot.until(lambda: time.monotonic() > end)

    def catch_up(self) -> None:
        self.wait(1.1)  # for diagnostics from after the last frame
        self.robot.until(lambda: self.robot.health["fleet"] == "caught up")

    def server_frames(self) -> list[tuple[float, int]]:
        """Each time that the server has said how many frames it has taken."""
        return [
            (message.header.stamp.sec + message.header.stamp.nanosec / 1e9, int(pair.value))
            for message in self.robot.diagnostics
            for status in message.status
            for pair in status.values
            if (status.name, pair.key) == ("loop_closure_server: map", "frames")
        ]

    def result(self) -> dict:
        def end(frame) -> tuple[str, int]:
            return frame.robot, frame.stamp.sec

        return {
            "loops": [
                (end(each.query), end(each.match), each.confidence) for each in self.robot.loops
            ],
            "keyframes": [end(each.frame) for each in self.robot.outcomes if each.stored],
        }


def main() -> None:
    signal.signal(signal.SIGINT, lambda *_: sys.exit())
    # The node's own, so that no message takes a short cut through shared memory.
    os.environ.update(fast_dds_profile(os.environ).environment)
    arguments = json.loads(input())
    with Robot(arguments[0], local=False) as robot:
        driver = Driver(robot, *arguments)
        print("null", flush=True)
        for name, *arguments in map(json.loads, sys.stdin):
            print(json.dumps(getattr(driver, name)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
