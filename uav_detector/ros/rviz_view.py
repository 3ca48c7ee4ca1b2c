"""Publishes rviz's markers, and the transforms with which its view follows the camera."""

import math
import time
from collections import deque
from importlib.util import find_spec

from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.time import Time
from visualization_msgs.msg import MarkerArray

from uav_detector.core.arrays import Array
from uav_detector.geo.geolocator import GroundProjection
from uav_detector.messages.telemetry import TF
from uav_detector.pipeline import FrameResult
from uav_detector.ros.markers import build_marker_array
from uav_detector.ros.types import ROS_TYPES, get_message_class
from uav_detector.sightings.sighting import SightingEvents
from uav_detector.sinks.base import Sink

FIXED_FRAME, FOLLOWED_FRAME = "map", "uav_detector_view"  # as in config/uav_detector.rviz
_PERIOD = 0.2
_PATH_STEP, _PATH_POINTS = 4.0, 500


class RvizView(Sink):
    def __init__(self, node: Node) -> None:
        self._node = node
        self._sightings: SightingEvents = {}
        self._markers = node.create_publisher(MarkerArray, "~/markers", 1)
        # Not on /tf, which is the vehicle's. ROS wheels have neither tf2_msgs nor rviz.
        self._frames = None
        if find_spec("tf2_msgs"):
            self._frames = node.create_publisher(get_message_class(TF), "~/view", 1)
        self._due = 0.0
        self._path: deque[Array] = deque(maxlen=_PATH_POINTS)
        self._last: GroundProjection | None = None

    def on_frame(self, result: FrameResult) -> None:
        if ground := result.projection:  # even without subscribers, to keep the whole path
            self._last = ground
            if not self._path or math.dist(self._path[-1], ground.camera) > _PATH_STEP:
                self._path.append(ground.camera)
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _PERIOD
        if self._frames and self._frames.get_subscription_count():
            self._frames.publish(ROS_TYPES.create_message(TF, transforms=self._build_transforms()))
        if ground and self._markers.get_subscription_count():
            path = [*self._path, ground.camera]
            # Copied, because another thread may be in `on_sightings`.
            sightings = {key: s for key, s in self._sightings.copy().items() if s}
            self._markers.publish(build_marker_array(ground, sightings, result.class_names, path))

    def on_sightings(self, events: SightingEvents) -> None:
        self._sightings |= events

    def _build_transforms(self) -> list[TransformStamped]:
        positions, ground = {FOLLOWED_FRAME: [0.0] * 3}, self._last
        if ground:
            positions = {FOLLOWED_FRAME: ground.camera.tolist(), ground.frame_id: [0.0] * 3}
            positions.pop(FIXED_FRAME, None)
        links = [TransformStamped(child_frame_id=name) for name in positions]
        for link, position in zip(links, positions.values(), strict=True):
            link.header.frame_id = FIXED_FRAME
            link.header.stamp = Time(nanoseconds=time.time_ns()).to_msg()
            shift = link.transform.translation
            shift.x, shift.y, shift.z = position
        return links

    def close(self) -> None:
        for publisher in filter(None, (self._markers, self._frames)):
            self._node.destroy_publisher(publisher)
