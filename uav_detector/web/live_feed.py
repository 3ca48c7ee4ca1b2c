"""The state that the live page shows. It belongs to one event loop, and any thread may feed it."""

import asyncio
import math
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from uav_detector.core.classes import get_class_info
from uav_detector.geo.geolocator import GroundProjection
from uav_detector.pipeline import FrameResult
from uav_detector.sightings.sighting import Sighting, SightingEvents
from uav_detector.sinks.base import Sink

STATUS_INTERVAL_SECONDS = 1.0
_TRACK_STEP_METRES = 3.0
_MAX_TRACK_GAP_SECONDS = 10.0
Health = Mapping[
    str, tuple[int, str]
]  # by component: a level (0 ok, 1 warning, 2 error), a message


class SightingEntry(NamedTuple):
    sighting: Sighting | None  # None once it is withdrawn
    revision: int
    alert_revision: int  # at which it became a person with strong evidence; 0 for no alert


class Subscriber(Protocol):
    def queue_sighting(self, sighting_id: int, is_urgent: bool) -> None: ...

    def wake_sender(self) -> None: ...


class LiveFeed(Sink):
    """The `Sink` methods only store a reference or schedule a callback, so they never block."""

    def __init__(self, loop: asyncio.AbstractEventLoop, earlier: Iterable[Sighting] = ()) -> None:
        self._loop = loop
        self.session = uuid.uuid4().hex  # tells a reconnecting page that the server has restarted
        self.entries = {sighting.id: SightingEntry(sighting, 1, 0) for sighting in earlier}
        self.revision = 1
        self.subscribers: set[Subscriber] = set()
        self.health: Health = {}
        self.result: FrameResult | None = None
        self.status: dict[str, Any] = {"type": "status", "health": {}}
        self.track: list[list[float] | None] = []  # None separates two stretches
        self._frame_time = self._track_time = -math.inf
        self._track_end = np.full(3, np.inf)

    def on_frame(self, result: FrameResult) -> None:
        self.result, self._frame_time = result, time.monotonic()
        if self.subscribers:
            with suppress(RuntimeError):  # the loop is closed
                self._loop.call_soon_threadsafe(self._wake_subscribers)

    def on_sightings(self, events: SightingEvents) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._apply_events, dict(events))

    async def publish_status(self) -> None:
        """Run until cancelled. The status is also the page's heartbeat."""
        while True:
            self.update_status()
            await asyncio.sleep(STATUS_INTERVAL_SECONDS)

    def update_status(self) -> None:
        result, frame_age = self.result, time.monotonic() - self._frame_time
        status = {"type": "status", "health": self.health}
        self.status = status | ({"frameAge": round(frame_age, 1)} if result else {})
        if result and result.projection and frame_age < 2 * STATUS_INTERVAL_SECONDS:
            camera, *footprint = _list_map_points(result.projection)
            self.status |= {"camera": camera, "footprint": footprint}
            self._extend_track(result.projection, camera)
        self._wake_subscribers()

    def _extend_track(self, projection: GroundProjection, point: list[float]) -> None:
        if self.track and self._frame_time - self._track_time > _MAX_TRACK_GAP_SECONDS:
            self.track.append(None)
        self._track_time = self._frame_time
        if math.dist(projection.camera, self._track_end) >= _TRACK_STEP_METRES:
            self.track.append(point)
            self._track_end = projection.camera

    def _apply_events(self, events: SightingEvents) -> None:
        for sighting_id, sighting in events.items():
            self.revision += 1
            previous = self.entries.get(sighting_id, SightingEntry(None, 0, 0))
            before, after = map(_get_person_state, (previous.sighting, sighting))
            is_alert = after.is_strong and not before.is_strong
            alert_revision = previous.alert_revision or (self.revision if is_alert else 0)
            self.entries[sighting_id] = SightingEntry(sighting, self.revision, alert_revision)
            is_urgent = any(now > then for then, now in zip(before, after, strict=True))
            for subscriber in self.subscribers:
                subscriber.queue_sighting(sighting_id, is_urgent)
        self._wake_subscribers()

    def _wake_subscribers(self) -> None:
        for subscriber in self.subscribers:
            subscriber.wake_sender()


class _PersonState(NamedTuple):
    """An update is urgent if it sets one of these flags."""

    exists: bool = False
    is_strong: bool = False
    has_position: bool = False


def _get_person_state(sighting: Sighting | None) -> _PersonState:
    if sighting is None or not get_class_info(sighting.class_name).is_search_target:
        return _PersonState()
    return _PersonState(True, sighting.confirmed, sighting.latitude is not None)


def _list_map_points(projection: GroundProjection) -> list[list[float]]:
    """Return the camera and then its footprint, as (x, y) or as (x, y, latitude, longitude)."""
    points = np.vstack([projection.camera, projection.footprint])
    rows = points[:, :2].round(1)
    if (geodetic := replace(projection, points=points).to_geodetic()) is not None:
        rows = np.column_stack([rows, geodetic.round(6)])
    return list(rows.tolist())
