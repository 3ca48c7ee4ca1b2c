"""Worker threads that process either the newest item or all items in order."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
_MAX_WAIT_SECONDS = 1.0  # seconds, after which `max_rate` may have changed


class LatestFrameWorker(Generic[T]):
    _capacity = 1

    def __init__(
        self, work: Callable[[T], None], on_drop: Callable[[], None], max_rate: float = 0.0
    ) -> None:
        """`on_drop` is called for each item that is replaced before it is processed."""
        self._work, self._on_drop, self.max_rate = work, on_drop, max_rate
        self._queue: deque[T] = deque()
        self._changed = threading.Condition()
        self.stopped = False
        self.busy_since: float | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def offer(self, item: T) -> None:
        with self._changed:
            if len(self._queue) >= self._capacity:
                while self._queue:
                    self._queue.pop()
                    self._on_drop()
            self._queue.append(item)
            self._changed.notify()

    def stop(self, timeout: float) -> bool:
        """Return whether the thread ended within `timeout`."""
        with self._changed:
            self.stopped = True
            self._changed.notify()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _run(self) -> None:
        began = -float("inf")
        while True:
            with self._changed:
                while not self.stopped:
                    early = began + 1 / self.max_rate - time.monotonic() if self.max_rate else 0.0
                    if self._queue and not early > 0:
                        break
                    self._changed.wait(min(early, _MAX_WAIT_SECONDS) if early > 0 else None)
                if self.stopped:
                    return
                item = self._queue.popleft()
            self.busy_since = began = time.monotonic()
            self._work(item)
            self.busy_since = None


class OrderedWorker(LatestFrameWorker[T]):
    """For video, where each packet depends on earlier ones. A full queue is cleared, which bounds
    the latency and drops the frames up to the next key frame."""

    _capacity = 90
