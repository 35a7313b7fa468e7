"""The node in a process of its own, and a robot around it, over real DDS on this machine only."""

import array
import itertools
import os
import signal
import subprocess
import threading
import time
from contextlib import ExitStack

import rclpy
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from loop_closure_bovw_msgs.msg import FrameOutcome, LoopClosure
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from support import BIN

from loop_closure_bovw.geometry.pose import from_numbers, to_numbers
from loop_closure_bovw.offline.rendering import drive

PATIENCE = 120  # seconds; only a failing test waits this long
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
BEST_EFFORT = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
MOUNTING = " ".join(map(str, to_numbers(drive.BODY_T_CAMERA)))
_domains = itertools.count(os.getpid())


def header(seconds, frame="camera"):
    whole, rest = divmod(round(seconds * 1e9), 10**9)
    return Header(stamp=Time(sec=whole, nanosec=rest), frame_id=frame)


def image_message(pixels, seconds, encoding="bgr8"):
    (height, width), data = pixels.shape[:2], array.array("B", pixels.tobytes())
    layout = {"height": height, "width": width, "step": len(data) // height}
    return Image(header=header(seconds), encoding=encoding, data=data, **layout)


def camera_info(camera, baseline=0.0):
    fx, fy, cx, cy = camera.intrinsics
    projection = [fx, 0.0, cx, -fx * baseline, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0]
    width, height = camera.size
    return CameraInfo(width=width, height=height, k=camera.matrix.ravel(), p=projection)


def matrix(place, turn):
    return from_numbers([place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w])


def fill(place, turn, pose):
    place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w = to_numbers(pose).tolist()


def pose_in(message):
    return matrix(message.pose.pose.position, message.pose.pose.orientation)


def odometry_message(seconds, odom_T_body):
    message = Odometry(header=header(seconds, "odom"), child_frame_id="base_link")
    fill(message.pose.pose.position, message.pose.pose.orientation, odom_T_body)
    return message


def _end(process):
    """Gently if it can be, because a killed process leaves its shared memory behind."""
    process.send_signal(signal.SIGINT)
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()


class Robot(ExitStack):
    def __init__(self, namespace="", local=True):
        """It need not be `local` in a network namespace that reaches nothing else."""
        super().__init__()
        if local:
            os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
            os.environ["ROS_DOMAIN_ID"] = str(20 + next(_domains) % 80)
        context = rclpy.Context()
        rclpy.init(context=context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
        self.callback(context.shutdown)
        self.node = rclpy.create_node("robot", namespace=namespace, context=context)
        self.callback(self.node.destroy_node)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)
        self.lines = []
        self.loops = self.listen(LoopClosure, "loop_closure/loops")
        self.outcomes = self.listen(FrameOutcome, "loop_closure/outcomes")
        self.diagnostics = self.listen(DiagnosticArray, "/diagnostics")

    def run(self, *command):
        """Start a process whose output joins the log."""
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self.enter_context(process)
        self._reader = threading.Thread(target=self.lines.extend, args=(process.stdout,))
        self._reader.start()
        self.callback(self._reader.join)
        self.callback(_end, process)
        return process

    def launch(self, *arguments, executable=(BIN / "loop_closure_node",), **parameters):
        settings = [
            part for name, value in parameters.items() for part in ("-p", f"{name}:={value}")
        ]
        self.process = self.run(*executable, "--ros-args", *arguments, *settings)

    def start(self, *arguments, **parameters):
        self.launch(*arguments, **parameters)
        self.said("Ready")
        self.until(lambda: self.health)

    def stop(self, number=signal.SIGINT):
        """Returns the exit status."""
        if number:
            self.process.send_signal(number)
        self.process.wait(PATIENCE)
        self._reader.join()
        return self.process.returncode

    @property
    def log(self):
        return "".join(self.lines)

    @property
    def health(self):
        """The latest diagnostics from its namespace."""
        for status in (message.status[0] for message in reversed(self.diagnostics)):
            if status.hardware_id.startswith(self.node.get_namespace()):
                return {p.key: p.value for p in status.values} | {"message": status.message}
        return {}

    def until(self, condition):
        """Returns what the condition gave."""
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline and self.process.poll() is None, (
                self.log,
                self.health,
            )
            self._executor.spin_once(0.01)
        return result

    def said(self, words):
        self.until(lambda: words in self.log)

    def listen(self, kind, topic):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, 1000)
        return heard

    def publisher(self, kind=Image, topic="image", qos=100, listeners=1):
        """Returned once each end knows of the other, which DDS tells them at different times."""
        publisher = self.node.create_publisher(kind, topic, qos)
        if listeners:
            self.until(lambda: publisher.get_subscription_count() >= listeners)
            self.said(f"Listening to {publisher.topic_name} (")
        return publisher

    def show(self, publisher, message):
        """Publish an image and wait for its outcome. A best-effort one may need repeating."""
        count, lossy = (
            len(self.outcomes),
            publisher.qos_profile.reliability == BEST_EFFORT.reliability,
        )
        again = 0

        def answered():
            nonlocal again
            if time.monotonic() > again:
                publisher.publish(message)
                again = time.monotonic() + (1 if lossy else PATIENCE)
            return [o for o in self.outcomes[count:] if o.header.stamp == message.header.stamp]

        return self.until(answered)[0]

    def play(self, publisher, images, start=1.0):
        return [self.show(publisher, image_message(i, start + n)) for n, i in enumerate(images)]

    def call(self, kind, name, **fields):
        client = self.node.create_client(kind, f"loop_closure/{name}")
        self.until(client.service_is_ready)
        reply = client.call_async(kind.Request(**fields))
        self.until(reply.done)
        return reply.result()
