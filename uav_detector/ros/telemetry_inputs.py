"""The node's subscriptions to the telemetry that positions need."""

import time
from functools import partial
from typing import Any, NamedTuple

from rclpy.exceptions import InvalidTopicNameException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.validate_full_topic_name import validate_full_topic_name

from uav_detector.core.errors import SettingError
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.messages.discovery import check_gimbal, find_telemetry, get_camera_info_topic
from uav_detector.messages.telemetry import ROLES, TF, feed_telemetry
from uav_detector.ros.health import TelemetryState
from uav_detector.ros.parameters import AUTO, Settings
from uav_detector.ros.subscription import AdaptiveSubscription

_DISCOVERY_SECONDS = 0.5
_TYPES = {name for types in ROLES.values() for name in types}


class _Topic(NamedTuple):
    name: str
    type_name: str


def get_configured_topics(settings: Settings, image_topic: str) -> dict[str, str]:
    """Return the topic of each role that is not auto; empty if it is disabled. Raises
    `SettingError` for an invalid topic name."""
    node = settings.node
    topics = {
        "pose": node.pose_topic,
        "fix": node.fix_topic,
        "camera_info": node.camera_info_topic or get_camera_info_topic(image_topic),
        "gimbal": settings.geo.gimbal_topic or AUTO,
        "range": node.range_topic,
    }
    check_gimbal(settings.geo.gimbal_topic)
    for role, topic in (topics | {"peer": node.peer_topic}).items():
        try:
            validate_full_topic_name(expand_topic_name(topic or "none", "node", "/"))
        except (InvalidTopicNameException, ValueError, RuntimeError) as error:
            raise SettingError(f"{role}_topic is not a valid topic name: '{topic}'") from error
    return {role: topic for role, topic in topics.items() if topic != AUTO}


class TelemetryInputs:
    """Only the executor's thread may use it."""

    def __init__(self, node: Node, telemetry: Telemetry, group: Any) -> None:
        self._node, self._telemetry, self._group = node, telemetry, group
        self._image = node.resolve_topic_name("image")
        self._subscriptions: dict[tuple[str, str], AdaptiveSubscription] = {}  # by role and topic
        self._selected_topics: dict[str, list[str]] = {}  # by role, the best first
        self._unclear: dict[str, list[str]] = {}
        self._active_topics: dict[
            str, str
        ] = {}  # by role, the best topic that has delivered a message
        self._silent_since: dict[str, float] = {}
        self._last_discovery: tuple[Settings | None, bool, float] = (None, False, 0.0)

    def poll(self, settings: Settings, is_mounted: bool) -> None:
        last, was_mounted, search_time = self._last_discovery
        now = time.monotonic()
        if (
            settings is not last
            or is_mounted != was_mounted
            or now - search_time > _DISCOVERY_SECONDS
        ):
            self._last_discovery = (settings, is_mounted, now)
            selected = self._discover_topics(settings, is_mounted)
            # A publisher that restarts is briefly absent.
            self._update_subscriptions(
                self._selected_topics | selected if settings is last else selected
            )
        for (role, _), subscription in self._subscriptions.items():
            subscription.poll()
            if subscription.offer and role not in self._active_topics:
                self._silent_since.setdefault(role, now)

    def get_states(self) -> dict[str, TelemetryState]:
        states = {role: TelemetryState(unclear=names) for role, names in self._unclear.items()}
        for role, names in self._selected_topics.items():
            topic = self._active_topics.get(role, names[0])
            subscription = self._subscriptions[role, topic]
            states[role] = TelemetryState(
                topic,
                subscription.offer is not None,
                None if role in self._active_topics else self._silent_since.get(role),
                subscription.other_types,
                subscription.missing_type,
            )
        if self._telemetry.has_captures and "pose" not in self._active_topics:
            return {"pose": TelemetryState("the stream's KLV metadata", True)}
        return states

    def close(self) -> None:
        for subscription in self._subscriptions.values():
            subscription.close()

    def _discover_topics(self, settings: Settings, is_mounted: bool) -> dict[str, list[str]]:
        node = self._node
        topics = [
            _Topic(name, type_name)
            for name, type_names in sorted(node.get_topic_names_and_types())
            for type_name in _TYPES.intersection(type_names)
            if node.count_publishers(name)
        ]
        overrides: dict[str, _Topic | None] = {}
        for role, name in get_configured_topics(settings, self._image).items():
            full = name and node.resolve_topic_name(name)
            overrides[role] = _Topic(full, dict(topics).get(full, "")) if full else None
        discovered = find_telemetry(topics, self._image, overrides, settings.geo, is_bag=False)
        self._unclear = {
            role: [t.name for t in candidates] for role, candidates in discovered.unclear.items()
        }
        # MAVROS publishes its best pose only with a GNSS fix, so also subscribe to the next best.
        # Skip the other roles until the camera's orientation is known.
        return {
            role: [topic.name for topic in candidates[: 2 if role == "pose" else 1]]
            for role, candidates in discovered.topics.items()
            if is_mounted or role == "gimbal" or candidates[0].type_name == TF
        }

    def _update_subscriptions(self, selected: dict[str, list[str]]) -> None:
        for role, topic in list(self._active_topics.items()):
            if topic in (names := selected.get(role, [])):
                selected[role] = names[: names.index(topic) + 1]
            else:
                del self._active_topics[role]
                self._silent_since.pop(role, None)
                self._telemetry.clear_role(role)
        required = {(role, topic) for role, names in selected.items() for topic in names}
        for key in self._subscriptions.keys() - required:
            self._subscriptions.pop(key).close()
        for role, topic in required - self._subscriptions.keys():
            self._subscriptions[role, topic] = AdaptiveSubscription(
                self._node,
                [topic],
                ROLES[role],
                partial(self._on_message, role, topic),
                self._group,
            )
        self._selected_topics = selected

    def _on_message(self, role: str, topic: str, message: Any, type_name: str) -> None:
        names, before = self._selected_topics.get(role, []), self._active_topics.get(role, topic)
        if topic not in names or names.index(topic) > names.index(before):
            return
        if topic != before:
            self._telemetry.expect_jump(in_height=False)
        self._active_topics[role] = topic
        feed_telemetry(
            self._telemetry, role, type_name, message, self._node.get_clock().now().nanoseconds
        )
