"""A sink that delivers sightings on its own thread, and retries after a failure."""

import threading
from abc import ABC, abstractmethod

from uav_detector.core.errors import get_first_line
from uav_detector.sightings.sighting import SightingEvents
from uav_detector.sinks.base import Sink

_RETRY_SECONDS = 1.0


def describe_connection_error(destination: str, error: Exception) -> str:
    cause = getattr(error, "strerror", None) or get_first_line(error)
    return f"cannot reach {destination}: {cause}"


class QueuedSink(Sink, ABC):
    """A slow or failing destination delays no frame. The queue holds the latest event for each
    sighting id until its delivery succeeds, so it never grows beyond the number of sightings.

    Subclasses call `__init__` last, because it starts the thread.
    """

    close_timeout = 1.0  # seconds
    # The seconds after which `deliver_events` is called with no events.
    idle_interval: float | None = None

    def __init__(self) -> None:
        self.problem = ""  # the diagnostic for the last delivery; empty if it succeeded
        self._pending: SightingEvents = {}
        self._condition, self._is_closing = threading.Condition(), False
        self._thread = threading.Thread(target=self._run_delivery_loop, daemon=True)
        self._thread.start()

    @abstractmethod
    def deliver_events(self, events: SightingEvents) -> None:
        """Runs on the sink's thread. If it raises, the events are delivered again."""

    @abstractmethod
    def describe_error(self, error: Exception) -> str:
        """The diagnostic for an exception from `deliver_events`."""

    @abstractmethod
    def release_resources(self) -> None:
        """Runs on the sink's thread, after the last delivery."""

    @property
    def pending_count(self) -> int:
        return len(self._pending)

    def on_sightings(self, events: SightingEvents) -> None:
        with self._condition:
            self._pending |= events
            self._condition.notify()

    def close(self) -> None:
        """Make one last delivery, and wait up to `close_timeout` for it."""
        with self._condition:
            self._is_closing = True
            self._condition.notify()
        self._thread.join(self.close_timeout)

    def _run_delivery_loop(self) -> None:
        is_closing = False
        while not is_closing:
            with self._condition:
                if self.problem:
                    self._condition.wait_for(lambda: self._is_closing, _RETRY_SECONDS)
                else:
                    self._condition.wait_for(
                        lambda: self._pending or self._is_closing, self.idle_interval
                    )
                events, is_closing = self._pending.copy(), self._is_closing
            try:
                self.deliver_events(events)
            except Exception as error:  # no exception may end the thread and lose the queue
                self.problem = f"{self.describe_error(error)}; trying again"
                continue
            with self._condition:
                self._pending = {
                    key: event
                    for key, event in self._pending.items()
                    if key not in events or events[key] is not event
                }
                self.problem = ""
        self.release_resources()
