"""The interface of a sink."""

from uav_detector.pipeline import FrameResult
from uav_detector.sightings.sighting import SightingEvents


class Sink:
    """Receives each frame's result, and then the resulting sighting events."""

    def on_detections(self, result: FrameResult) -> None:
        """Called before association, for the lowest latency. `result` has no sighting ids."""

    def on_frame(self, result: FrameResult) -> None:
        pass

    def on_sightings(self, events: SightingEvents) -> None:
        pass

    def close(self) -> None:
        pass
