"""Publishes sightings as satellite fixes, and logs each confirmed person."""

from collections.abc import Iterable

from rclpy.node import Node
from sensor_msgs.msg import NavSatFix

from uav_detector.messages.sighting_fix import serialize_sighting_fix
from uav_detector.ros.record_topics import LATCHED_QOS
from uav_detector.sightings.sighting import Sighting, SightingEvents
from uav_detector.sinks.alerts import is_confirmed_person
from uav_detector.sinks.base import Sink


class SightingTopics(Sink):
    def __init__(self, node: Node, resumed: Iterable[Sighting]) -> None:
        """`resumed` were logged by an earlier run."""
        self._node = node
        self._publisher = node.create_publisher(NavSatFix, "~/sightings", LATCHED_QOS)
        self._published_ids: set[int] = set()
        # By id, whether the line had a position. A person is logged again once they have one.
        self._logged = {s.id: s.latitude is not None for s in resumed if is_confirmed_person(s)}

    def on_sightings(self, events: SightingEvents) -> None:
        for key, sighting in events.items():
            located = sighting if sighting and sighting.latitude is not None else None
            if located or key in self._published_ids:
                self._published_ids.add(key)
                self._publisher.publish(serialize_sighting_fix(key, located))
            if sighting and is_confirmed_person(sighting):
                self._log_person(sighting)

    def close(self) -> None:
        self._node.destroy_publisher(self._publisher)

    def _log_person(self, sighting: Sighting) -> None:
        has_position = sighting.latitude is not None
        if sighting.id in self._logged and self._logged[sighting.id] >= has_position:
            return
        self._logged[sighting.id] = has_position
        position = "with no latitude or longitude"
        if has_position:
            position = f"at {sighting.latitude:.6f}, {sighting.longitude:.6f}, "
            position += f"within {sighting.error_radius:.0f} m"
        self._node.get_logger().info(
            f"person {sighting.id} {position} (score {sighting.best_score:.2f})"
        )
