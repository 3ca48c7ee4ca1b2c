"""Confirmed people as MAVLink alerts, for a ground station.

It sends only HEARTBEAT, STATUSTEXT and CAMERA_IMAGE_CAPTURED, none of which makes a vehicle act.
ADSB_VEHICLE would give a labelled marker, but ArduPilot passes it to collision avoidance.
"""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from uav_detector.core.errors import SettingError
from uav_detector.core.options import check_options, define_option
from uav_detector.sightings.sighting import Sighting, SightingEvents
from uav_detector.sinks.alerts import Alert, AlertSchedule
from uav_detector.sinks.mavlink_links import MavlinkLink, open_mavlink_link, parse_mavlink_url
from uav_detector.sinks.queued import QueuedSink, describe_connection_error

_HEARTBEAT_SECONDS, _PEER_TIMEOUT_SECONDS = 1.0, 3.5
_ALERT_INTERVAL_SECONDS = 0.2  # a crowd then takes a tenth of a 57,600 baud radio
_MAX_TEXT_LENGTH = 50
_DEFAULT_SYSTEM_ID = 1
_COMPONENT_ID = 192  # MAV_COMP_ID_ONBOARD_COMPUTER2, because MAVROS is 191


@dataclass(frozen=True)
class MavlinkSettings:
    mavlink_url: str = define_option(
        "", "udp://, udpin:// or tcp://HOST:PORT, or serial://DEVICE:BAUD, to alert the pilot."
    )
    mavlink_system_id: int = define_option(
        0, "The vehicle's MAVLink system id; 0 takes the first autopilot's on the link.", (0, 254)
    )
    mavlink_component_id: int = define_option(
        _COMPONENT_ID, "The sender of alerts; some ground stations show only those of 1.", (1, 255)
    )

    def __post_init__(self) -> None:
        check_options(self)
        if self.mavlink_url:
            parse_mavlink_url(self.mavlink_url)


def format_alert_text(alert: Alert) -> str:
    name, sighting = f"Person {alert.sighting_id}", alert.sighting
    if sighting is None:
        return f"{name} withdrawn as a duplicate"
    if sighting.latitude is None:
        return f"{name} in view, no position"
    position = f"{sighting.latitude:.5f}, {sighting.longitude:.5f}"
    radius = math.ceil(sighting.error_radius or 0)
    text = f"{name} at {position} within {radius} m"
    if len(text) > _MAX_TEXT_LENGTH:
        text = f"{name} {position} +-{radius}m"
    return text[:_MAX_TEXT_LENGTH]


class MavlinkSink(QueuedSink):
    close_timeout = 0.3
    idle_interval = _ALERT_INTERVAL_SECONDS

    def __init__(self, settings: MavlinkSettings, announced: Iterable[Sighting] = ()) -> None:
        """`announced` are the sightings of earlier runs, which need no alert."""
        self._url, self._address = settings.mavlink_url, parse_mavlink_url(settings.mavlink_url)
        modules = ("pymavlink", "serial") if self._address.scheme == "serial" else ("pymavlink",)
        if not all(map(find_spec, modules)):
            raise SettingError("mavlink_url needs pymavlink: pip install pymavlink pyserial")
        self._dialect: Any = import_module("pymavlink.dialects.v20.common")
        # A ground station ignores messages from any system id but its vehicle's.
        self._has_system_id = bool(settings.mavlink_system_id)
        self.system_id = settings.mavlink_system_id or _DEFAULT_SYSTEM_ID
        self._text_component_id = settings.mavlink_component_id
        self._schedule = AlertSchedule(announced)
        self._link: MavlinkLink | None = None
        self._codec: Any = None
        self._start_time = time.monotonic()
        self._heartbeat_time = self._alert_time = self._ground_station_time = -math.inf
        super().__init__()

    @property
    def has_ground_station(self) -> bool:
        return time.monotonic() - self._ground_station_time < _PEER_TIMEOUT_SECONDS

    def deliver_events(self, events: SightingEvents) -> None:
        self._schedule.update(events)
        try:
            if self._link is None:
                self._link = open_mavlink_link(self._address)
                self._codec = self._dialect.MAVLink(self._link, self.system_id, _COMPONENT_ID)
                self._codec.robust_parsing = True
            for message in self._codec.parse_buffer(self._link.read()) or ():
                if message.get_type() == "HEARTBEAT":
                    self._handle_heartbeat(message)
            self._send_due_messages(time.monotonic())
        except OSError:
            self.release_resources()
            raise

    def describe_error(self, error: Exception) -> str:
        return describe_connection_error(self._url, error)

    def release_resources(self) -> None:
        if self._link:
            self._link.close()
        self._link, self._ground_station_time = None, -math.inf

    def _handle_heartbeat(self, message: Any) -> None:
        if message.type == self._dialect.MAV_TYPE_GCS:
            if not self.has_ground_station:
                self._schedule.reschedule_missed()
            self._ground_station_time = time.monotonic()
        elif message.autopilot != self._dialect.MAV_AUTOPILOT_INVALID and not self._has_system_id:
            if message.get_srcSystem() != self.system_id:
                self._schedule.reschedule_missed()
            self._has_system_id = True
            self._codec.srcSystem = self.system_id = message.get_srcSystem()

    def _send_due_messages(self, now: float) -> None:
        dialect = self._dialect
        if now - self._heartbeat_time >= _HEARTBEAT_SECONDS:
            self._codec.heartbeat_send(
                dialect.MAV_TYPE_ONBOARD_CONTROLLER,
                dialect.MAV_AUTOPILOT_INVALID,
                base_mode=0,
                custom_mode=0,
                system_status=dialect.MAV_STATE_ACTIVE,
            )
            self._heartbeat_time = now
        if now - self._alert_time >= _ALERT_INTERVAL_SECONDS and (
            alert := self._schedule.get_next_alert(now)
        ):
            self._send_alert(alert, now)
            self._schedule.mark_sent(alert, now, self.has_ground_station)
            self._alert_time = now

    def _send_alert(self, alert: Alert, now: float) -> None:
        dialect, sighting = self._dialect, alert.sighting
        severity = dialect.MAV_SEVERITY_CRITICAL if sighting else dialect.MAV_SEVERITY_INFO
        # Only the text changes component: a heartbeat from 1 would replace the autopilot's state.
        self._codec.srcComponent = self._text_component_id
        self._codec.statustext_send(severity, format_alert_text(alert).encode())
        self._codec.srcComponent = _COMPONENT_ID
        if sighting and alert.needs_marker:
            assert sighting.latitude is not None and sighting.longitude is not None
            self._codec.camera_image_captured_send(
                time_boot_ms=round(1000 * (now - self._start_time)) % 2**32,
                time_utc=0,  # unknown
                camera_id=0,
                lat=round(sighting.latitude * 1e7),
                lon=round(math.remainder(sighting.longitude, 360) * 1e7),
                alt=0,
                relative_alt=0,
                q=[1, 0, 0, 0],
                image_index=alert.sighting_id,
                capture_result=1,
                file_url=b"",
            )
