"""What rclpy and DDS alone cost: a node that takes 720p images at 30 Hz and drops them."""

import itertools
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import common
import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import Image

sys.path.append(str(Path(__file__).parents[1] / "test"))

from robot import Robot, image_message

from loop_closure_bovw.ros.fast_dds import fast_dds_profile

RATE, SECONDS = 30, 30


def subscribe() -> None:
    os.environ.update(fast_dds_profile(os.environ).environment)
    rclpy.init()
    node = rclpy.create_node("bare")
    node.create_subscription(Image, "image", lambda _: None, 16)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


def measure() -> None:
    messages = [image_message(np.full((720, 1280, 3), n, np.uint8), n) for n in range(RATE)]
    # The allocator's settings of our own node.
    allocator = "MALLOC_MMAP_THRESHOLD_=33554432", "MALLOC_TRIM_THRESHOLD_=268435456"
    with Robot() as robot:
        robot.process = robot.run("env", *allocator, sys.executable, __file__, "subscribe")
        node = robot.process.pid
        camera = robot.publisher(qos=10, listeners=0)
        robot.until(camera.get_subscription_count)
        used, start = common.cpu_seconds(node), time.monotonic()
        for sent, message in zip(range(RATE * SECONDS), itertools.cycle(messages)):
            time.sleep(max(start + sent / RATE - time.monotonic(), 0))
            camera.publish(message)
        print(f"{(common.cpu_seconds(node) - used) / SECONDS:.2f} cores")


if __name__ == "__main__":
    subscribe() if sys.argv[1:] else measure()
