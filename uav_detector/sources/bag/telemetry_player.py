"""Plays a bag's telemetry topics in step with one camera's frames."""

from collections.abc import Mapping
from contextlib import suppress

from uav_detector.bags.reader import Bag
from uav_detector.bags.records import Record, Topic
from uav_detector.bags.types import deserialize_record
from uav_detector.core.errors import FrameError
from uav_detector.frame import Frame
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.messages.discovery import is_rectified
from uav_detector.messages.fields import get_frame_id
from uav_detector.messages.reading import register_frame
from uav_detector.messages.telemetry import feed_telemetry

# Long enough that the pose after a frame is known, so that it is interpolated.
_LOOK_AHEAD_NS = 1_200_000_000


class TelemetryPlayer:
    """Fills `telemetry`, as the node's subscriptions do in flight."""

    def __init__(self, bag: Bag, image_topic: Topic, topics: Mapping[str, Topic]) -> None:
        """`topics` maps roles to telemetry topics."""
        self.telemetry = Telemetry(is_rectified(image_topic.name))
        self._roles = {topic: role for role, topic in topics.items()}
        self._records = bag.read_sorted_records(self._roles)
        self._next_record: Record | None = None
        # tf messages are interpreted against the image's frame_id, so it is needed first.
        with suppress(FrameError, AttributeError):
            self.telemetry.camera_frame = get_frame_id(
                deserialize_record(next(bag.read_records(image_topic)))
            )

    def synchronize_telemetry(self, frame: Frame) -> Frame:
        """Play up to just after the frame, and return it with its intrinsics."""
        record = self._next_record or next(self._records, None)
        while record and record.time_ns <= frame.time_ns + _LOOK_AHEAD_NS:
            # A pose that cannot be decoded is reported as a stale pose.
            with suppress(FrameError, AttributeError):
                role, type_name = self._roles[record.topic], record.topic.type_name
                feed_telemetry(
                    self.telemetry, role, type_name, deserialize_record(record), record.time_ns
                )
            record = next(self._records, None)
        self._next_record = record
        return register_frame(self.telemetry, frame)
