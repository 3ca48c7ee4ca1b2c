"""Delivers frames from a topic or a network stream to the worker."""

import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.serialization import deserialize_message
from rclpy.utilities import get_rmw_implementation_identifier

from uav_detector.core.errors import FrameError
from uav_detector.frame import Frame
from uav_detector.messages.discovery import TRANSPORTS
from uav_detector.messages.reading import (
    COMPRESSED,
    IMAGE_TYPES,
    RAW,
    VIDEO_TYPES,
    FrameReader,
    LazyFrame,
    detect_video_codec,
)
from uav_detector.ros import health
from uav_detector.ros.statistics import Statistics
from uav_detector.ros.subscription import AdaptiveSubscription, Offer
from uav_detector.ros.types import get_message_class
from uav_detector.ros.worker import LatestFrameWorker, OrderedWorker

_TYPES = {"raw": (RAW,), "compressed": (COMPRESSED, *VIDEO_TYPES), "auto": IMAGE_TYPES}
_RELIABLE = {"auto": None, "reliable": True, "best_effort": False}
_GIL_RELEASE_SECONDS = 0.001
# A codec's name near the start of a serialised message. Video with none is known a packet later.
_VIDEO_HINT, _HINT_BYTES = re.compile(rb"(?i)[hx]\.?26[45]|hevc"), 200


class Arrival(NamedTuple):
    frame: LazyFrame
    arrival_time: float  # monotonic


class Intake(NamedTuple):
    """The consumers of incoming frames."""

    reader: FrameReader
    worker: LatestFrameWorker[Arrival]
    statistics: Statistics
    skip_on_error: Callable[[], AbstractContextManager[None]]
    has_spare_core: Callable[[], bool]


class TopicCamera:
    """Only the executor's thread may use it."""

    def __init__(
        self, node: Node, intake: Intake, group: Any, image_type: str, reliability: str
    ) -> None:
        self._node, self._intake, self._reliability = node, intake, reliability
        image = node.resolve_topic_name("image")
        # image_transport puts a camera's JPEGs below its base topic, and a bag may hold only those.
        topics = [image, *(f"{image}/{transport}" for transport in TRANSPORTS)]
        self._subscription = AdaptiveSubscription(
            node, topics, _TYPES[image_type], self._on_message, group, _RELIABLE[reliability], True
        )
        self._prefetcher = LatestFrameWorker(self._prefetch_image, intake.statistics.count_drop)
        self._packets = OrderedWorker(self._decode_packet, intake.statistics.count_drop)
        self._offer: Offer | None = None
        self._offer_since, self._is_video, self._lost = 0.0, False, 0

    def poll(self) -> None:
        self._subscription.poll()
        if (offer := self._subscription.offer) != self._offer:
            self._offer, self._offer_since, self._is_video = offer, time.monotonic(), False
        self._intake.statistics.count_lost(self._subscription.lost - self._lost)
        self._lost = self._subscription.lost

    def get_diagnostic(self, now: float) -> health.Diagnostic:
        offer, camera = self._offer, self._subscription
        state = health.CameraState(
            offer.topic if offer else camera.topics[0],
            self._offer_since if offer else None,
            camera.other_types,
            [] if offer else self._list_image_topics(),
            bool(offer and not offer.reliable and self._reliability == "reliable"),
            camera.missing_type,
            get_rmw_implementation_identifier(),
        )
        return health.diagnose_camera(state, self._intake.statistics, now)

    def close(self) -> None:
        self._subscription.close()
        # Items still queued are discarded or harmless.
        self._prefetcher.stop(0)
        self._packets.stop(0)

    def _list_image_topics(self) -> list[str]:
        return [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if set(IMAGE_TYPES) & set(types)
            and not topic.removesuffix("/compressed").endswith("/overlay")
            and self._node.count_publishers(topic)
        ]

    def _on_message(self, data: bytes, type_name: str) -> None:
        intake, arrival_time = self._intake, time.monotonic()
        message = _Message(data, type_name, self._node.get_clock().now().nanoseconds, arrival_time)
        intake.statistics.count_arrival(arrival_time)
        # A false hint only adds latency: the packet queue also decodes standalone images.
        if self._is_video or type_name in VIDEO_TYPES or _VIDEO_HINT.search(data, 0, _HINT_BYTES):
            self._packets.offer(message)
        elif type_name == COMPRESSED and intake.has_spare_core():
            self._prefetcher.offer(message)
        else:  # unpacking a raw frame takes less time than passing it between threads
            intake.worker.offer(Arrival(partial(self._decode_image, message), arrival_time))
        # Release the GIL to the worker, which would otherwise wait while rclpy rebuilds its wait
        # set.
        time.sleep(_GIL_RELEASE_SECONDS)

    def _decode_image(self, message: "_Message") -> Frame:
        unpacked = message.deserialize_message()
        if detect_video_codec(unpacked, message.type_name):
            self._is_video = True
            raise FrameError("the video is waiting for a key frame")
        return next(self._intake.reader.read(unpacked, message.type_name, message.time_ns))()

    def _prefetch_image(self, message: "_Message") -> None:
        with self._intake.skip_on_error():
            frame = self._decode_image(message)
            self._intake.worker.offer(Arrival(lambda: frame, message.arrival_time))

    def _decode_packet(self, message: "_Message") -> None:
        intake = self._intake
        with intake.skip_on_error():
            for frame in intake.reader.read(
                message.deserialize_message(), message.type_name, message.time_ns
            ):
                intake.worker.offer(Arrival(frame, message.arrival_time))


class _Message(NamedTuple):
    data: bytes
    type_name: str
    time_ns: int  # of its arrival, by the node's clock
    arrival_time: float

    def deserialize_message(self) -> Any:
        return deserialize_message(self.data, get_message_class(self.type_name))


class StreamCamera:
    def __init__(self, node: Node, intake: Intake, url: str) -> None:
        from uav_detector.sources.stream import NetworkStream  # PyAV is only for video

        self._intake = intake
        self._stream = NetworkStream(
            url, self._on_frame, intake.reader.telemetry, lambda: node.get_clock().now().nanoseconds
        )

    def poll(self) -> None:
        pass

    def get_diagnostic(self, now: float) -> health.Diagnostic:
        stream = self._stream
        return health.diagnose_stream(stream.name, stream.problem, self._intake.statistics, now)

    def close(self) -> None:
        self._stream.close()

    def _on_frame(self, frame: LazyFrame) -> None:
        arrival_time = time.monotonic()
        self._intake.statistics.count_arrival(arrival_time)
        self._intake.worker.offer(Arrival(frame, arrival_time))
