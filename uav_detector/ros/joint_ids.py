"""Shows a node's sightings under the ids of the joint list, which another node holds."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from uav_detector.pipeline import FrameResult
from uav_detector.sightings.sighting import SightingEvents
from uav_detector.sinks.base import Sink

# The node's own ids start here, so that none of them is also an id of the joint list.
FIRST_PROVISIONAL_ID = 1_000_001
_REPLY_TIMEOUT_SECONDS = 3.0


class JointIdSink(Sink):
    """Passes frames and events on to `sinks` with joint ids. A sighting that has none after a
    timeout is passed on with its provisional id, so that it is reported while the other node is
    down."""

    def __init__(self, sinks: Sequence[Sink], list_id: str, resumed: SightingEvents) -> None:
        self._sinks, self._list_id = sinks, list_id
        self._sightings = dict(resumed)  # these dictionaries' keys are provisional ids
        self._joint_ids: dict[int, int] = {}
        self._shown_ids: dict[int, int] = {}
        self._deadlines: dict[int, float] = {}
        self._lock = threading.Lock()

    def on_frame(self, result: FrameResult) -> None:
        if result.sighting_ids is not None:
            ids = [self._shown_ids.get(key, 0) for key in result.sighting_ids]
            result = replace(result, sighting_ids=ids)
        self._call_sinks(lambda sink: sink.on_frame(result))

    def on_sightings(self, events: SightingEvents) -> None:
        with self._lock:
            self._sightings |= events
            for key in events:
                self._deadlines.setdefault(key, time.monotonic() + _REPLY_TIMEOUT_SECONDS)
            self._show_sightings(events)

    def on_joint_events(self, _: str, events: SightingEvents) -> None:
        joint_ids = {
            sighting.peer_parts[self._list_id][0]: key
            for key, sighting in events.items()
            if sighting and self._list_id in sighting.peer_parts
        }
        with self._lock:
            self._joint_ids |= joint_ids
            self._show_sightings(
                key for key, joint_id in joint_ids.items() if self._shown_ids.get(key) != joint_id
            )

    def show_overdue_sightings(self) -> None:
        with self._lock:
            self._show_sightings(list(self._deadlines))

    def close(self) -> None:
        self._call_sinks(lambda sink: sink.close())

    def _show_sightings(self, keys: Iterable[int]) -> None:
        withdrawals: SightingEvents = {}
        updates: SightingEvents = {}
        for key in keys:
            sighting, previous_id = self._sightings.get(key), self._shown_ids.get(key)
            shown_id = self._joint_ids.get(key, previous_id)
            if sighting and not shown_id and time.monotonic() < self._deadlines.get(key, math.inf):
                continue
            self._deadlines.pop(key, None)
            if sighting:
                self._shown_ids[key] = shown_id = shown_id or key
                updates[shown_id] = replace(sighting, id=shown_id, former_ids=[], related_ids=[])
            else:
                self._shown_ids.pop(key, None)
            if previous_id and previous_id != self._shown_ids.get(key):
                withdrawals[previous_id] = None
        if events := withdrawals | updates:
            self._call_sinks(lambda sink: sink.on_sightings(events))

    def _call_sinks(self, callback: Callable[[Sink], None]) -> None:
        with ExitStack() as calls:  # runs every callback, even if one raises
            for sink in reversed(self._sinks):
                calls.callback(callback, sink)
