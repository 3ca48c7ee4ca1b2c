"""Confirmed sightings as Cursor on Target, for ATAK and other TAK clients."""

import math
import time
from xml.etree import ElementTree

from uav_detector.core.text import format_utc, sanitize_text
from uav_detector.core.urls import redact_url
from uav_detector.sightings.sighting import Sighting, SightingEvents
from uav_detector.sightings.times import is_known_time
from uav_detector.sinks.queued import QueuedSink, describe_connection_error
from uav_detector.sinks.tak_links import create_tak_link
from uav_detector.sinks.tak_settings import TakSettings

# Delivery is not acknowledged, so every marker is resent at this interval.
_REPEAT_SECONDS = 30.0
STALE_SECONDS = 24 * 3600
_UNKNOWN = "9999999"


def build_cot_event(uid: str, sighting: Sighting | None, now: float) -> bytes:
    """Build an unknown-ground-object event, or a delete event if `sighting` is None."""
    times = {
        "time": format_utc(now),
        "start": format_utc(now),
        "stale": format_utc(now + STALE_SECONDS),
    }
    event_type, event_uid = ("a-u-G", uid) if sighting else ("t-x-d-d", f"{uid}-delete")
    event = ElementTree.Element(
        "event", times, version="2.0", uid=event_uid, type=event_type, how="m-g"
    )
    point = {"lat": "0", "lon": "0", "hae": _UNKNOWN, "ce": _UNKNOWN, "le": _UNKNOWN}
    if s := sighting:
        point |= {
            "lat": f"{s.latitude:.7f}",
            "lon": f"{s.longitude:.7f}",
            "ce": str(s.error_radius),
        }
    ElementTree.SubElement(event, "point", point)
    detail = ElementTree.SubElement(event, "detail")
    if s:
        ElementTree.SubElement(detail, "contact", callsign=sanitize_text(s.label))
        remarks = [f"score {s.best_score:.2f}", f"within {s.error_radius} m"]
        remarks += ["moving"] if s.moving else []
        remarks += [f"last seen {format_utc(s.last_time)}"] if is_known_time(s.last_time) else []
        ElementTree.SubElement(detail, "remarks").text = ", ".join(remarks)
    else:
        ElementTree.SubElement(detail, "link", uid=uid, relation="none", type="none")
        ElementTree.SubElement(detail, "__forcedelete")
    return bytes(ElementTree.tostring(event, "utf-8", xml_declaration=True))


class TakSink(QueuedSink):
    close_timeout = 0.3
    idle_interval = 1.0

    def __init__(self, settings: TakSettings, prefix: str) -> None:
        """`prefix` distinguishes these markers' uids from those of other sighting lists."""
        self._link, self._prefix = create_tak_link(settings), prefix
        self._name = redact_url(settings.tak_url)
        self._marker_ids: set[int] = set()  # used by the caller's thread
        self._markers: SightingEvents = {}  # used by the sink's thread
        self._resend_time = -math.inf
        super().__init__()

    def on_sightings(self, events: SightingEvents) -> None:
        """Queue confirmed sightings with a position, and deletions of those that no longer are."""
        updates: SightingEvents = {}
        for key, sighting in events.items():
            if sighting and sighting.confirmed and sighting.latitude is not None:
                self._marker_ids.add(key)
                updates[key] = sighting
            elif key in self._marker_ids:
                self._marker_ids.remove(key)
                updates[key] = None
        super().on_sightings(updates)

    def deliver_events(self, events: SightingEvents) -> None:
        self._markers |= events
        keys = list(events)
        if time.monotonic() >= self._resend_time:
            keys += [key for key in self._markers if key not in events]
            self._resend_time = time.monotonic() + _REPEAT_SECONDS
        try:
            self._link.poll_socket()
            for key in keys:
                uid = f"{self._prefix}-{key}"
                self._link.send_event(build_cot_event(uid, self._markers[key], time.time()))
        except OSError:
            self.release_resources()
            raise

    def describe_error(self, error: Exception) -> str:
        return describe_connection_error(self._name, error)

    def release_resources(self) -> None:
        self._link.close()
        self._resend_time = -math.inf
