"""A subscription that matches its publisher's type and QoS."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks

from uav_detector.ros.types import get_message_class

_FRAME_QUEUE_DEPTH, _TELEMETRY_QUEUE_DEPTH = 15, 50


class Offer(NamedTuple):
    topic: str
    type_name: str
    reliable: bool
    latched: bool


class AdaptiveSubscription:
    """A reliable subscriber gets nothing from a best-effort camera, and a best-effort subscriber
    loses large frames from a reliable one. So this matches what is offered, each time it polls."""

    def __init__(
        self,
        node: Node,
        topics: Sequence[str],
        types: Collection[str],
        callback: Callable[[Any, str], None],
        group: Any,
        reliable: bool | None = None,
        frames: bool = False,
    ) -> None:
        """Follow the first of `topics` that has a publisher of one of `types`. The callback gets
        a message and its type. `frames` leaves messages serialised, since most may be dropped."""
        self._node, self._types, self._callback = node, types, callback
        self._group, self._reliable, self._frames = group, reliable, frames
        self.topics = [node.resolve_topic_name(topic) for topic in topics]
        self._first_polls: dict[bytes, int] = {}
        self._polls = 0
        self._subscription: Any = None
        self._subscribed: Offer | None = None
        self.offer: Offer | None = None  # None while nothing usable is published
        self.other_types: list[str] = []
        self.missing_type = ""  # that is published, but whose package is not installed
        self.lost = 0  # messages that the middleware missed

    def poll(self) -> None:
        self.offer = self._find_current_offer()
        if self.offer is None:
            return
        offer = (
            self.offer if self._reliable is None else self.offer._replace(reliable=self._reliable)
        )
        if offer == self._subscribed:
            return
        self.close()
        self._subscribed, self.missing_type = offer, ""
        try:
            message_type = get_message_class(offer.type_name)
        except (ImportError, AttributeError):
            self.missing_type = offer.type_name
            return
        qos = QoSProfile(
            depth=_FRAME_QUEUE_DEPTH if self._frames else _TELEMETRY_QUEUE_DEPTH,
            reliability=ReliabilityPolicy.RELIABLE
            if offer.reliable
            else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL
            if offer.latched
            else DurabilityPolicy.VOLATILE,
        )
        self._subscription = self._node.create_subscription(
            message_type,
            offer.topic,
            lambda message: self._callback(message, offer.type_name),
            qos,
            raw=self._frames,
            callback_group=self._group,
            event_callbacks=SubscriptionEventCallbacks(
                message_lost=self._count_lost if self._frames else None
            ),
        )
        reliability = "reliable" if offer.reliable else "best effort"
        self._node.get_logger().info(
            f"listening to {offer.topic} ({offer.type_name}, {reliability})"
        )

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._subscribed = None

    def _count_lost(self, event: Any) -> None:
        self.lost += event.total_count_change

    def _find_current_offer(self) -> Offer | None:
        self._polls += 1
        self.other_types = []
        for topic in self.topics:
            all_publishers = self._node.get_publishers_info_by_topic(topic)
            self.other_types += [
                p.topic_type for p in all_publishers if p.topic_type not in self._types
            ]
            publishers = {
                bytes(p.endpoint_gid): p for p in all_publishers if p.topic_type in self._types
            }
            if not publishers:
                continue
            # A killed camera stays in the graph for many seconds, so the newest publisher decides.
            self._first_polls = {gid: self._first_polls.get(gid, self._polls) for gid in publishers}
            type_name = publishers[
                max(self._first_polls, key=self._first_polls.__getitem__)
            ].topic_type
            offers = [p.qos_profile for p in publishers.values() if p.topic_type == type_name]
            return Offer(
                topic,
                type_name,
                all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers),
                all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers),
            )
        return None
