"""`~/sighting_records`: one node's list, as another node receives it."""

import json
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from uav_detector.messages.cdr import LITTLE_ENDIAN, serialize_string
from uav_detector.sightings.records import build_record, read_record
from uav_detector.sightings.sighting import SightingEvents
from uav_detector.sinks.base import Sink

LATCHED_QOS = QoSProfile(depth=2000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_POLL_SECONDS = 0.2
_MAX_HISTORY_SECONDS = 2.0
_UNNAMED_LIST = "peer"


def create_poll_timer(node: Node, callback: Callable[[], None]) -> Any:
    """It has its own callback group, so that it runs while a service loads a model, and a steady
    clock, because sim time is constant until a bag plays."""
    clock = Clock(clock_type=ClockType.STEADY_TIME)
    return node.create_timer(_POLL_SECONDS, callback, MutuallyExclusiveCallbackGroup(), clock)


class RecordPublisher(Sink):
    def __init__(self, node: Node, list_id: str) -> None:
        self._node, self._list_id = node, list_id
        self._publisher = node.create_publisher(String, "~/sighting_records", LATCHED_QOS)
        self._latest: SightingEvents = {}
        self._lock = threading.Lock()
        self._published_count = self._subscriber_count = 0
        self._timer = create_poll_timer(node, self._republish_for_new_subscriber)

    def on_sightings(self, events: SightingEvents) -> None:
        with self._lock:
            self._latest |= events
            self._publish_events(events)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        self._node.destroy_publisher(self._publisher)

    def _republish_for_new_subscriber(self) -> None:
        """Once the history has overflowed, it may lack a sighting's last record."""
        previous_count = self._subscriber_count
        self._subscriber_count = self._publisher.get_subscription_count()
        if self._subscriber_count > previous_count and self._published_count > LATCHED_QOS.depth:
            with self._lock:
                # A subscriber that lags loses the oldest messages, so withdrawals go first.
                ordered = sorted(self._latest.items(), key=lambda item: item[1] is not None)
                self._publish_events(dict(ordered))

    def _publish_events(self, events: SightingEvents) -> None:
        for key, sighting in events.items():
            record = build_record(key, sighting) | {"list_id": self._list_id}
            self._publisher.publish(LITTLE_ENDIAN + serialize_string(json.dumps(record)))
        self._published_count += len(events)


class RecordSubscriber:
    """Calls `on_events` with the sender's list id and its events, on the executor's thread.

    The latched history arrives first, and is reduced to each sighting's last record. Replayed in
    order, it would move markers back, and give new ids to sightings that were withdrawn.
    """

    def __init__(
        self, node: Node, topic: str, on_events: Callable[[str, SightingEvents], None]
    ) -> None:
        self._node, self._on_events = node, on_events
        self._history: dict[str, SightingEvents] | None = {}
        self._first_time, self._last_time = math.inf, math.inf
        self._subscription = node.create_subscription(
            String,
            topic,
            self._on_message,
            LATCHED_QOS,
            callback_group=MutuallyExclusiveCallbackGroup(),
        )
        self._timer = create_poll_timer(node, self._flush_history)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        self._node.destroy_subscription(self._subscription)

    def _on_message(self, message: Any) -> None:
        try:
            events = read_record(message.data)
        except ValueError as error:
            self._node.get_logger().warning(
                f"skipped a record on {self._subscription.topic_name}: {error}",
                throttle_duration_sec=5.0,
            )
            return
        list_id = str(json.loads(message.data).get("list_id", _UNNAMED_LIST))
        if self._history is None:
            self._on_events(list_id, events)
        else:
            self._history.setdefault(list_id, {}).update(events)
            self._last_time = time.monotonic()
            self._first_time = min(self._first_time, self._last_time)

    def _flush_history(self) -> None:
        deadline = min(self._last_time + _POLL_SECONDS, self._first_time + _MAX_HISTORY_SECONDS)
        if self._history and time.monotonic() > deadline:
            history, self._history = self._history, None
            self._timer.cancel()
            for list_id, events in history.items():
                self._on_events(list_id, events)
