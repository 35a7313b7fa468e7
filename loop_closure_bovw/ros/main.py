"""The executables `loop_closure_node` and `loop_closure_server`."""

import ctypes
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..errors import BovwError
from ..process import prepare_process
from .fast_dds import fast_dds_profile

if TYPE_CHECKING:
    from rclpy.node import Node

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def main() -> None:
    _start("loop_closure_node", is_server=False)


def server() -> None:
    _start("loop_closure_server", is_server=True)


def _start(executable: str, is_server: bool) -> None:
    # Until the map is open there is nothing to lose, and a compiler is slow to interrupt.
    _on_signals(lambda: os._exit(0))
    prepare_process()
    # Otherwise each large message gets fresh pages, which makes receiving it four times dearer.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 256 << 20)
    try:
        import rclpy
        from rclpy.exceptions import NameValidationException
        from rclpy.signals import SignalHandlerOptions
    except ImportError:
        sys.exit(f"{executable} needs ROS 2: source a ROS 2 workspace, or run `make env`")
    from ..config.files import NODE_NAME

    profile = fast_dds_profile(os.environ, is_server=is_server)
    os.environ.update(profile.environment)
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        name = executable if is_server else NODE_NAME
        node = rclpy.create_node(name, automatically_declare_parameters_from_overrides=True)
    except Exception as error:  # rcl's errors have no common type
        sys.exit(f"{executable}: " + " ".join(str(error).split()))
    profile.remove()  # Fast DDS has read it, and a kill would leave it behind
    logging.getLogger("loop_closure_bovw").addHandler(_ToRos(node))
    if profile.advice and rclpy.get_rmw_implementation_identifier().startswith("rmw_fastrtps"):
        node.get_logger().warning(profile.advice)
    try:
        _run(node, is_server)
    except (BovwError, OSError, NameValidationException) as error:
        node.get_logger().fatal(str(error))
        sys.exit(1)
    finally:
        node.destroy_node()
        rclpy.shutdown()


def _run(node: "Node", is_server: bool) -> None:
    from rclpy.executors import SingleThreadedExecutor

    from ..detector import LoopDetector
    from ..warmup import warm_up
    from .node import LoopClosureNode
    from .parameters import declare

    kind: Any = LoopClosureNode
    if is_server:
        from .server import ServerNode

        kind = ServerNode
    config, stop, executor = declare(node), threading.Event(), SingleThreadedExecutor()
    with LoopDetector(config) as detector:
        warm_up(config)
        gc.freeze()  # or a collection would stall a frame to walk over the libraries and the map
        _on_signals(stop.set)
        running = kind(node, detector)
        executor.add_node(node)
        try:
            while not stop.is_set() and not running.failure:
                executor.spin_once(timeout_sec=0.2)
        finally:
            running.stop(lambda: executor.spin_once(timeout_sec=0.05))
        if running.failure:
            running.report()
            raise BovwError(f"The detector has died:\n{running.failure}")


def _on_signals(action: Callable[[], Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: action())


class _ToRos(logging.Handler):
    """The core's few messages, in the node's log."""

    def __init__(self, node: "Node") -> None:
        super().__init__()
        self._log = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            self._log.error(self.format(record))
        else:
            self._log.warning(record.getMessage())
