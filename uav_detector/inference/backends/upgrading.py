"""Runs an available backend while a faster one is being built."""

import atexit
import logging
import subprocess
import threading
from collections.abc import Callable

from uav_detector.core.arrays import Array
from uav_detector.core.errors import get_first_line
from uav_detector.inference.backends.base import Backend, Pending, RawPredictions

logger = logging.getLogger(__name__)


class UpgradingBackend(Backend):
    """Runs `first` until the process `build` succeeds, then what `load` returns."""

    def __init__(
        self, first: Backend, build: "subprocess.Popen[bytes]", load: Callable[[], Backend]
    ) -> None:
        self._current, self._build, self._closed = first, build, False
        self.identity = first.identity
        atexit.register(build.kill)
        self.waiter = threading.Thread(target=self._switch_after_build, args=(load,), daemon=True)
        self.waiter.start()

    def begin_inference(self, frame: Array, min_score: float = 0.0) -> Pending:
        return self._current.begin_inference(frame, min_score)

    def run_batch(self, frames: Array, min_score: float = 0.0) -> list[RawPredictions]:
        return self._current.run_batch(frames, min_score)

    def get_active_backend(self) -> Backend:
        return self._current

    def close(self) -> None:
        self._closed = True
        self._build.kill()

    def _switch_after_build(self, load: Callable[[], Backend]) -> None:
        status = self._build.wait()
        if self._closed:
            return
        if status:
            logger.warning("the engine build failed; `uav-detector build-engine` shows why")
            return
        try:
            self._current = load()
        except Exception as error:  # the first backend still works
            logger.warning("staying with %s: %s", self.identity, get_first_line(error))
            return
        self.identity = self._current.identity
        logger.info("the engine is ready: now using %s", self.identity)
