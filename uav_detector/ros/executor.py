"""Spins a node until SIGINT or SIGTERM."""

import signal
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rclpy.executors import ShutdownException, SingleThreadedExecutor, TimeoutException


class _Executor(SingleThreadedExecutor):  # type: ignore[misc]
    """Sets parameters on a second thread, since that may load a model. rclpy's own multi-threaded
    executor would also pass every frame between threads, which is slow."""

    def __init__(self) -> None:
        super().__init__()
        self._setter = ThreadPoolExecutor(1)
        self.setting: Any = None

    def spin_once(self, timeout_sec: float | None = None) -> None:
        try:
            handler, entity, _ = self.wait_for_ready_callbacks(timeout_sec=timeout_sec)
        except (ShutdownException, TimeoutException):
            return
        if "set_parameters" in getattr(entity, "srv_name", ""):
            self.setting = self._setter.submit(handler)
            return
        handler()
        handler.result()


def spin_until_signal(node: Any) -> bool:
    """Return False if a parameter change is still running."""
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: received.append(number))
    executor = _Executor()
    executor.add_node(node)
    while not received:
        try:
            executor.spin_once(timeout_sec=0.1)
        except RuntimeError as error:
            # rclpy raises here when a client requests an invalid lifecycle transition.
            node.get_logger().warning(str(error), throttle_duration_sec=5.0)
    if executor.setting and not executor.setting.done():
        return False
    executor.shutdown()  # left to the garbage collector, it can print a traceback on exit
    return True
