"""Outcomes as messages."""

import threading
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion
from loop_closure_bovw_msgs import msg
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import ColorRGBA, Float64MultiArray, Header
from visualization_msgs.msg import Marker, MarkerArray

from ..config import Config
from ..errors import BovwError
from ..geometry.pose import KINDS, to_numbers
from ..maps.keyframe import Frame
from ..maps.pictures import Thumbnail, side_by_side
from ..outcome import Loop, Outcome, best_candidate
from .publishing import publisher

LOOP_QUEUE = 1000
MAX_THUMBNAILS = 4000  # about 40 MB
MAX_MARKERS = 5000


class Outputs:
    def __init__(self, node: Node, config: Config) -> None:
        self._pictures = _MatchPictures(node) if config.publish_match_images else None
        self._outcomes = publisher(node, msg.FrameOutcome, "~/outcomes", 100)
        self._markers = publisher(node, MarkerArray, "~/markers", 100)
        topic = config.lio_sam_topic
        self._lio_sam = publisher(node, Float64MultiArray, topic, 100) if topic else None
        self._loops = publisher(node, msg.LoopClosure, "~/loops", LOOP_QUEUE)
        self.published, self._counting = 0, threading.Lock()

    def loop(self, loop: Loop) -> None:
        """On `~/loops`. Any thread may call it."""
        with self._counting:
            self._loops.publish(_loop_message(loop, self.published))
            self.published += 1

    def outcome(
        self, outcome: Outcome, header: Header, image: np.ndarray | None, latency: float
    ) -> None:
        """Publish all that there is to say about a frame."""
        loop = outcome.loop
        if loop and loop.published:
            self.loop(loop)
            # LIO-SAM looks stamps up in its own run, where another session's mean nothing.
            if self._lio_sam and loop.query.session == loop.match.session:
                self._lio_sam.publish(
                    Float64MultiArray(data=[loop.query.stamp_ns / 1e9, loop.match.stamp_ns / 1e9])
                )
        if self._outcomes.get_subscription_count():
            self._outcomes.publish(_outcome_message(outcome, header, latency))
        if self._pictures and image is not None:
            self._pictures.add(outcome, header, image)

    def marker(self, ends: list[np.ndarray], header: Header) -> None:
        """A line for the latest loop, between two (4, 4) poses in the header's frame."""
        marker = Marker(
            header=header, ns="loops", id=self.published % MAX_MARKERS, type=Marker.LINE_LIST
        )
        marker.points = [_point(end[:3, 3]) for end in ends]
        marker.scale.x, marker.color = 0.05, ColorRGBA(r=0.1, g=0.9, b=0.3, a=1.0)
        self._markers.publish(MarkerArray(markers=[marker]))


class _MatchPictures:
    def __init__(self, node: Node) -> None:
        try:
            from cv_bridge import CvBridge
        except ImportError:
            raise BovwError(
                "publish_match_images needs cv_bridge, which is not installed"
            ) from None
        self._bridge = CvBridge()
        self._publisher = publisher(node, Image, "~/match_image", 5)
        self._thumbnails: dict[int, Thumbnail] = {}  # by keyframe id, least recently used first

    def add(self, outcome: Outcome, header: Header, image: np.ndarray) -> None:
        loop, held = outcome.loop, self._thumbnails
        if loop and loop.published and loop.match.id in held and (best := best_candidate(outcome)):
            match = held[loop.match.id] = held.pop(loop.match.id)
            message = self._bridge.cv2_to_imgmsg(
                side_by_side(Thumbnail.of(image), match, best.points), "bgr8"
            )
            message.header = header
            self._publisher.publish(message)
        if outcome.stored:
            held[outcome.frame.id] = Thumbnail.of(image)
            if len(held) > MAX_THUMBNAILS:
                del held[next(iter(held))]


def _point(numbers: np.ndarray) -> Point:
    x, y, z = numbers.tolist()
    return Point(x=x, y=y, z=z)


def _frame(frame: Frame) -> Any:
    seconds, rest = divmod(frame.stamp_ns, 10**9)
    stamp = Time(sec=seconds, nanosec=rest)
    key = {"robot": frame.robot, "session": frame.session, "keyframe_id": frame.id}
    return msg.Frame(stamp=stamp, frame_id=frame.frame_id, **key)


def _evidence(found: Any) -> dict[str, Any]:
    """The fields that a loop and a candidate share."""
    counts = {"matches": found.evidence.matches, "inliers": found.evidence.inliers}
    return {
        "match": _frame(found.match),
        "confidence": found.confidence,
        "similarity": found.similarity,
        "recogniser": found.recogniser,
        **counts,
    }


def _loop_message(loop: Loop, number: int) -> Any:
    numbers, query = to_numbers(loop.pose.match_T_query), _frame(loop.query)
    x, y, z, w = numbers[3:].tolist()
    return msg.LoopClosure(
        header=Header(stamp=query.stamp, frame_id=query.frame_id),
        query=query,
        loop_number=number,
        pose_kind=KINDS.index(loop.pose.kind),
        pose=Pose(position=_point(numbers[:3]), orientation=Quaternion(x=x, y=y, z=z, w=w)),
        pose_reason=loop.pose.reason,
        in_body_frame=loop.pose.in_body_frame,
        covariance=loop.pose.covariance.ravel(),
        model=loop.evidence.model,
        **_evidence(loop),
    )


def _outcome_message(outcome: Outcome, header: Header, latency: float) -> Any:
    return msg.FrameOutcome(
        header=header,
        frame=_frame(outcome.frame),
        features=outcome.feature_count,
        stored=outcome.stored,
        loop=outcome.loop is not None,
        followed=outcome.loop is not None and outcome.loop.followed,
        stage=outcome.refusal.stage if outcome.refusal else "",
        reason=outcome.reason,
        candidates=[msg.Candidate(**_evidence(candidate)) for candidate in outcome.candidates],
        latency=latency,
    )
