"""The service `~/save_map`."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from loop_closure_bovw_msgs.srv import SaveMap
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from ..detector import LoopDetector


def answer(node: Node, reply: Any, message: str, success: bool = True) -> Any:
    node.get_logger().info(message)
    reply.success, reply.message = success, message
    return reply


class MapSaver:
    def __init__(self, node: Node, detector: LoopDetector) -> None:
        self._node, self._detector = node, detector
        # In a group of its own, so that the other callbacks run while a copy is awaited.
        self._pool, apart = ThreadPoolExecutor(1, "save_map"), ReentrantCallbackGroup()
        node.create_service(SaveMap, "~/save_map", self._save_map, callback_group=apart)

    def stop(self) -> None:
        """Finish the copies that were asked for."""
        self._pool.shutdown()

    async def _save_map(self, request: Any, reply: Any) -> Any:
        if not request.path:
            return answer(self._node, reply, "Give the path to save the map to.", success=False)
        done = Future(executor=self._node.executor)
        copying = self._pool.submit(self._detector.save_copy, os.path.expanduser(request.path))  # noqa: PTH111
        copying.add_done_callback(lambda _: done.set_result(True))
        await done
        if error := copying.exception():
            return answer(self._node, reply, str(error), success=False)
        return answer(self._node, reply, f"Saved the map to {request.path}.")
