"""The sightings file as a sink."""

from pathlib import Path

from uav_detector.core.errors import get_first_line
from uav_detector.sightings.log import SightingLog
from uav_detector.sightings.sighting import SightingEvents
from uav_detector.sinks.base import Sink
from uav_detector.sinks.queued import QueuedSink


class SightingsFile(Sink):
    """Writes synchronously. Several runners may share it, so its creator closes `log`."""

    def __init__(self, log: SightingLog) -> None:
        self.log = log

    def on_sightings(self, events: SightingEvents) -> None:
        self.log.write(events)


class QueuedSightingsFile(QueuedSink):
    """Writes and syncs in the background, so that a slow or full disk drops no frame in flight."""

    def __init__(self, path: Path) -> None:
        self.log = SightingLog(path)
        super().__init__()

    def deliver_events(self, events: SightingEvents) -> None:
        self.log.write(events)

    def describe_error(self, error: Exception) -> str:
        cause = getattr(error, "strerror", None) or get_first_line(error)
        return f"cannot write sightings_file: {cause}"

    def release_resources(self) -> None:
        self.log.close()
