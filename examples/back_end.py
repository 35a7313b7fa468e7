"""A back end's side of `~/loops`: turn each metric loop into a pose-graph edge."""

import contextlib

import numpy as np
import rclpy
from loop_closure_bovw_msgs.msg import LoopClosure
from rclpy.executors import ExternalShutdownException


def on_loop(loop: LoopClosure) -> None:
    # Join on the stamps: they are the images' own, which your keyframes have too.
    earlier, later = (end.stamp.sec + end.stamp.nanosec * 1e-9 for end in (loop.match, loop.query))
    if loop.match.session != loop.query.session:
        print(f"{later:.3f} is a place from session {loop.match.session}", flush=True)
    elif loop.pose_kind != LoopClosure.METRIC:
        print(f"{later:.3f} revisits {earlier:.3f}; register the two yourself", flush=True)
    else:
        shift = loop.pose.position
        covariance = np.reshape(loop.covariance, (6, 6))  # GTSAM wants the rotation block first
        deviation = np.sqrt(covariance[:3, :3].trace())
        where = f"({shift.x:.2f}, {shift.y:.2f}, {shift.z:.2f}) m, within {deviation:.2f} m"
        print(f"edge {earlier:.3f} -> {later:.3f}: {where}", flush=True)


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("back_end")
    node.create_subscription(LoopClosure, "loop_closure/loops", on_loop, 100)
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
