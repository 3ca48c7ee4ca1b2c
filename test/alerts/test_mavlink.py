"""MAVLink alerts, to pymavlink's own connections on loopback."""

import os
import socket
from contextlib import closing
from dataclasses import replace

import pytest
from pymavlink import mavutil
from pymavlink.dialects.v20 import common

from uav_detector.core.errors import SettingError
from uav_detector.sinks.alerts import REPEAT_SECONDS, Alert, AlertSchedule
from uav_detector.sinks.mavlink import MavlinkSettings, MavlinkSink, format_alert_text
from uav_detector.sinks.mavlink_links import parse_mavlink_url

from support.alerts import PERSON, wait_until

TEXT = "Person 1 at -33.50000, 151.25000 within 5 m"
UNLOCATED = replace(PERSON, position=None, latitude=None, longitude=None, error_radius=None)


class GroundStation:
    def __init__(self, device):
        self.connection, self.messages = mavutil.mavlink_connection(device), []

    def receive_message(self, message_type):
        def find_message():
            while message := self.connection.recv_msg():
                self.messages.append(message)
                if message.get_type() == message_type:
                    return message
            return None

        return wait_until(find_message)

    def send_heartbeat(self, system_id, vehicle_type, autopilot):
        sender = common.MAVLink(self.connection, system_id, 1)
        sender.heartbeat_send(vehicle_type, autopilot, 0, 0, 0)

    def close(self):
        self.connection.close()


def open_sink(url, **options):
    return closing(MavlinkSink(MavlinkSettings(url, **options)))


@pytest.mark.parametrize("scheme", ["udp", "tcp"])
def test_a_confirmed_person_gives_a_text_and_a_marker_and_no_command(scheme):
    with closing(GroundStation(f"{scheme}in:127.0.0.1:0")) as station:
        listener = station.connection.port or station.connection.listen
        with open_sink(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}") as sink:
            vehicle = replace(PERSON, id=3, class_name="vehicle")
            sink.on_sightings({1: PERSON, 2: replace(PERSON, id=2, confirmed=False), 3: vehicle})
            text = station.receive_message("STATUSTEXT")
            marker = station.receive_message("CAMERA_IMAGE_CAPTURED")
            sink.on_sightings({1: None})
            withdrawal = station.receive_message("STATUSTEXT")
    assert (text.text, text.severity) == (TEXT, common.MAV_SEVERITY_CRITICAL)
    assert (marker.lat, marker.lon, marker.capture_result) == (-335_000_000, 1_512_500_000, 1)
    assert withdrawal.text == "Person 1 withdrawn as a duplicate"
    types = {message.get_type() for message in station.messages}
    assert types == {"HEARTBEAT", "STATUSTEXT", "CAMERA_IMAGE_CAPTURED"}


@pytest.mark.parametrize(("configured_id", "expected_id"), [(0, 7), (9, 9)])
def test_a_late_ground_station_gets_the_alert_from_the_vehicles_system_id(
    configured_id, expected_id, monkeypatch
):
    monkeypatch.setattr("uav_detector.sinks.alerts.REPEAT_SECONDS", 1e6)
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with open_sink(
        f"udpin:{address}", mavlink_system_id=configured_id, mavlink_component_id=1
    ) as sink:
        sink.on_sightings({1: PERSON})
        wait_until(lambda: not sink.pending_count)
        assert not sink.has_ground_station
        with closing(GroundStation(f"udpout:{address}")) as station:
            station.connection.write(b"\xfd\x01 noise of a radio link")
            station.send_heartbeat(7, common.MAV_TYPE_QUADROTOR, common.MAV_AUTOPILOT_PX4)
            station.send_heartbeat(255, common.MAV_TYPE_GCS, common.MAV_AUTOPILOT_INVALID)
            text = station.receive_message("STATUSTEXT")
    assert (text.text, text.get_srcSystem()) == (TEXT, expected_id)
    senders = {(m.get_type(), m.get_srcComponent()) for m in station.messages}
    assert senders - {("HEARTBEAT", 192)} == {("STATUSTEXT", 1)}


def test_a_serial_port_carries_alerts():
    controller, device = os.openpty()
    parser, data = common.MAVLink(None), b""
    with open_sink(f"serial://{os.ttyname(device)}:57600") as sink:
        sink.on_sightings({1: PERSON})
        wait_until(lambda: not sink.pending_count)
        while TEXT.encode() not in data or len(data.partition(TEXT.encode())[2]) < 2:
            data += os.read(controller, 4096)
    os.close(controller)
    os.close(device)
    assert parser.parse_buffer(data)[1].text == TEXT


def test_a_closed_port_is_reported_and_the_alert_is_kept():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(20)
        with open_sink(f"tcp:127.0.0.1:{server.getsockname()[1]}") as sink:
            sink.on_sightings({1: PERSON})
            wait_until(lambda: "refused" in sink.problem)
            server.listen()
            with server.accept()[0] as connection:
                wait_until(lambda: TEXT.encode() in connection.recv(4096, socket.MSG_PEEK))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("udpout:localhost:14550", ("udpout", "localhost", 14550)),
        ("udp://[::1]:14550", ("udp", "::1", 14550)),
        ("/dev/ttyTHS1,921600", ("serial", "/dev/ttyTHS1", 921600)),
    ],
)
def test_urls_are_parsed_as_other_mavlink_tools_write_them(url, expected):
    assert parse_mavlink_url(url) == expected


@pytest.mark.parametrize("url", ["127.0.0.1:14550", "udp://localhost:99999", "/dev/ttyUSB0"])
def test_an_invalid_url_is_rejected(url):
    with pytest.raises(SettingError, match=f"mavlink_url must be .* got {url}"):
        MavlinkSettings(url)


def test_the_longest_text_keeps_its_position_and_radius():
    sighting = replace(PERSON, longitude=-178.123456, error_radius=1200.2)
    text = format_alert_text(Alert(1_000_001, sighting, True))
    assert text == "Person 1000001 -33.50000, -178.12346 +-1201m"


def send_due_alerts(schedule, now, has_receiver=True):
    texts = []
    while alert := schedule.get_next_alert(now):
        schedule.mark_sent(alert, now, has_receiver)
        texts.append(format_alert_text(alert))
    return texts


def test_a_person_is_repeated_once_and_again_only_after_leaving_the_radius():
    schedule = AlertSchedule()
    schedule.update({1: UNLOCATED})
    assert send_due_alerts(schedule, 0) == ["Person 1 in view, no position"]
    schedule.update({1: PERSON})
    assert send_due_alerts(schedule, 1) == [TEXT]
    assert send_due_alerts(schedule, 2) == []
    assert send_due_alerts(schedule, 1 + REPEAT_SECONDS) == [TEXT]
    schedule.update({1: replace(PERSON, latitude=-33.50003)})
    assert send_due_alerts(schedule, 100) == []
    schedule.update({1: replace(PERSON, latitude=-33.50005)})
    assert send_due_alerts(schedule, 101) == [TEXT.replace("33.50000", "33.50005")]


def test_people_of_an_earlier_run_are_not_announced_again():
    schedule = AlertSchedule([PERSON])
    schedule.update({1: replace(PERSON, frames=9), 2: replace(PERSON, id=2)})
    assert send_due_alerts(schedule, 0) == [TEXT.replace("Person 1", "Person 2")]


def test_only_missed_alerts_are_sent_again_when_a_receiver_connects():
    schedule = AlertSchedule()
    for key, has_receiver in ((2, True), (1, False)):
        schedule.update({key: replace(PERSON, id=key)})
        send_due_alerts(schedule, 0, has_receiver)
    schedule.reschedule_missed()
    assert send_due_alerts(schedule, 1) == [TEXT]
