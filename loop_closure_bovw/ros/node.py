"""The node: it converts, calls the detector once per frame, and publishes."""

import re
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from ..detector import LoopDetector
from ..errors import BovwError
from ..fleet.member import join
from ..geometry.sensors import Sensors
from ..graph import open_graph
from ..inputs.images import stamp_ns
from ..outcome import Loop
from . import parameters
from .cameras import Arrival, CameraInput
from .counters import Counters
from .diagnostics import Diagnostics
from .odometry import OdometryInput
from .outputs import Outputs
from .saving import MapSaver, answer
from .subscription import Subscription
from .worker import Worker

GRAPH_SECONDS = 0.2  # between looks at who publishes
SILENT_SECONDS = 3.0


class LoopClosureNode:
    """Gives a node its topics and services. The detector must be ready to work."""

    def __init__(self, node: Node, detector: LoopDetector) -> None:
        config = detector.config
        self._node, self._detector, self._log = node, detector, node.get_logger()
        self._lock = threading.Lock()  # of the detector
        self._counters = Counters(lambda message: self._log.warning(message))
        self._paused, self._trouble, self._session = False, "", -1
        self._processed_at_check = 0
        self._odometry = OdometryInput(node, config, self._release)
        self._cameras = [
            CameraInput(
                node, name, lambda: detector.config, self._odometry, self._counters, self._enqueue
            )
            for name in config.cameras
        ]
        topic = config.keyframe_topic and node.resolve_topic_name(config.keyframe_topic)
        self._keyframes = Subscription(node, [topic], [], self._on_keyframe) if topic else None
        self._diagnostics, self._outputs = Diagnostics(node, self._counters), Outputs(node, config)
        self._fleet, self._correction = None, None
        if config.robot_name:
            from .fleet import FleetLink

            self._graph, member = join(detector)
            self._fleet = FleetLink(node, member, self._fleet_loop)
        else:
            self._graph = open_graph(detector)
        if config.correct_drift:
            from .correction import Correction

            self._correction = Correction(node, config, self._graph, self._odometry, self._counters)
        elif config.seed_initial_pose:
            self._log.warning("seed_initial_pose does nothing without correct_drift.")
        self._worker = Worker(config.queue_size, self._process)
        parameters.follow_changes(node, self._retune)
        for name, action in (
            ("pause", self._pause),
            ("resume", self._resume),
            ("reset", self._reset),
        ):
            node.create_service(Trigger, f"~/{name}", partial(self._trigger, action))
        self._saver = MapSaver(node, detector)
        # Simulated time stands still until a bag plays.
        wall = Clock(clock_type=ClockType.STEADY_TIME)
        for seconds, task in (
            (GRAPH_SECONDS, self._refresh),
            (1.0, self.report),
            (SILENT_SECONDS, self._check),
        ):
            node.create_timer(seconds, task, clock=wall)
        self._refresh()
        self._log.info(f"Ready, with {detector.keyframe_count} keyframes.")

    @property
    def failure(self) -> str | None:
        """The traceback that has killed the detector."""
        return self._worker.failure

    def report(self) -> None:
        """Publish diagnostics."""
        status, failure = self._detector.map_status, self.failure
        error = (
            f"The detector has died: {failure.splitlines()[-1]}" if failure else status.write_error
        )
        warning, more = "paused" if self._paused else self._trouble, {}
        if self._correction:
            more["localisation"] = self._correction.state
            warning = warning or (self._correction.state if self._graph.lost else "")
        if self._fleet:
            more, warning = more | self._fleet.status, warning or self._fleet.trouble
        self._diagnostics.publish(status, error, warning, more)

    def stop(self, spin: Callable[[], None]) -> None:
        """Finish the frame in hand, the sending, the copies of the map, and the graph."""
        self._paused = True
        self._worker.stop()
        if self._fleet:
            self._fleet.flush(spin)
        self._saver.stop()
        self._graph.close()

    def _release(self) -> None:
        for camera in self._cameras:
            camera.release()

    def _enqueue(self, arrivals: list[Arrival]) -> None:
        if not self._paused and (dropped := self._worker.put(arrivals)):
            self._counters.count("dropped", dropped)
            self._counters.say_once(
                "The detector cannot keep up, and drops the oldest frames. Set max_rate_hz."
            )

    def _process(self, arrival: Arrival) -> None:
        encoded, counters = arrival.encoded, self._counters
        image, sensors = encoded.load()
        with self._lock:
            outcome = self._detector.process(
                *(image, encoded.stamp_ns, sensors),
                camera=arrival.camera,
                frame_id=encoded.frame_id,
                robot=self._detector.config.robot_name,
            )
        fix = self._graph.add(outcome, sensors)
        if self._fleet:
            self._fleet.frame(outcome)
        if self._correction:
            self._correction.frame(outcome.frame, fix)
        latency, refusal = time.monotonic() - encoded.received, outcome.refusal
        counters.processed(latency, refusal.stage if refusal else None)
        self._outputs.outcome(
            outcome, arrival.header, None if isinstance(image, BovwError) else image, latency
        )
        if refusal and refusal.stage in ("image", "stamp"):
            counters.count("malformed" if refusal.stage == "image" else "late")
            kind = re.sub(r"\b\d+(x\d+)?\b", "", refusal.what)
            counters.say_once(f"Skipping frames, and counting any more like it: {refusal}", kind)
        if outcome.frame.session != self._session:
            self._session = outcome.frame.session
            self._log.info(f"Session {self._session} begins at stamp {encoded.stamp_ns / 1e9:.3f}.")
        if outcome.loop and outcome.loop.pose.reason and not outcome.loop.followed:
            counters.weaker_pose(outcome.loop.pose.reason)
        if outcome.loop and outcome.loop.published:
            counters.count("loops")
            self._mark(outcome.loop, sensors, arrival.header)

    def _fleet_loop(self, loop: Loop) -> None:
        self._counters.count("loops")
        self._outputs.loop(loop)

    def _mark(self, loop: Loop, sensors: Sensors, header: Header) -> None:
        if loop.match.session != loop.query.session:
            return
        if loop.match_odom_T_body is not None and sensors.odom_T_body is not None:
            in_odom = Header(stamp=header.stamp, frame_id=self._odometry.odom_frame)
            self._outputs.marker([loop.match_odom_T_body, sensors.odom_T_body], in_odom)

    def _on_keyframe(self, message: Any) -> None:
        stamp = getattr(getattr(message, "header", message), "stamp", None)
        if stamp is None:
            self._counters.say_once(
                f"keyframe_topic carries {type(message).__name__}, which has no header."
            )
            return
        for camera in self._cameras:
            camera.announce(stamp_ns(stamp))

    def _refresh(self) -> None:
        for part in (self._odometry, self._keyframes, *self._cameras):
            if part:
                part.refresh()

    def _check(self) -> None:
        """Name the cause of silence, each time that it changes."""
        troubles = [self._odometry.trouble(), *(camera.trouble() for camera in self._cameras)]
        trouble = " ".join(filter(None, troubles))
        before = self._processed_at_check
        self._processed_at_check = self._counters.snapshot()[0]["processed"]
        if self._keyframes and not (trouble or self._paused) and before == self._processed_at_check:
            trouble = f"Images arrive, but {self._keyframes.topic} announces none of their stamps."
        if trouble and trouble != self._trouble:
            self._log.warning(trouble)
        self._trouble = trouble

    def _retune(self, **values: object) -> None:
        with self._lock:
            self._detector.retune(**values)

    def _trigger(self, action: Callable[[], str], _request: Any, reply: Any) -> Any:
        return answer(self._node, reply, action())

    def _pause(self) -> str:
        self._paused = True
        return "Paused: images are ignored."

    def _resume(self) -> str:
        self._paused = False
        return "Running."

    def _reset(self) -> str:
        with self._lock:
            self._detector.new_session(self._detector.config.robot_name)
        return "The next image starts a new session. The map is kept."
