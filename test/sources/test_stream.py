"""`NetworkStream` with real senders on loopback."""

import time
from contextlib import closing, suppress

import av
import pymap3d
import pytest

from uav_detector.core.errors import SettingError
from uav_detector.core.urls import check_stream, resolve_rtmp_url
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.settings import GeoSettings
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.sources.stream import NetworkStream

from support import klv
from support.video import create_klv_sender, create_sender, find_free_port


def wait_until(get_result, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := get_result()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def connect_publisher(url):
    container, send_packet = create_sender(url, "flv", "libx264")
    with suppress(av.FFmpegError):
        send_packet()
        return container, send_packet
    return None


def test_rtmp_accepts_successive_publishers_under_any_stream_key():
    port, frames = find_free_port(), []
    with closing(NetworkStream(f"rtmp://:{port}", frames.append)) as stream:
        assert stream.name == f"rtmp://127.0.0.1:{port}"
        for path in ("live/drone", "app"):
            url = f"rtmp://127.0.0.1:{port}/{path}"
            container, send_packet = wait_until(lambda url=url: connect_publisher(url))
            frames.clear()
            with container:
                wait_until(lambda send_packet=send_packet: send_packet() or len(frames) > 3)
            assert frames[-1]().image.shape[:2] == (512, 640)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtmp://", "127.0.0.1:1935"),
        ("rtmp://:2000/live/key", "127.0.0.1:2000"),
        ("rtmp://0.0.0.0", "0.0.0.0:1935"),
        ("rtmp://[::1]:2000", "[::1]:2000"),
    ],
)
def test_rtmp_listens_on_loopback_by_default(url, expected):
    check_stream(url)
    assert resolve_rtmp_url(url).split("/")[2] == expected


@pytest.mark.parametrize("url", ["rtmp://:70000", "rtmp://:0", "udp://127.0.0.1", "rtp://[:5600"])
def test_an_invalid_listening_port_is_refused(url):
    with pytest.raises(SettingError, match="stream must have a port"):
        check_stream(url)


@pytest.fixture(scope="module")
def klv_stream():
    """The telemetry and one frame of a UDP stream with KLV."""
    port, telemetry, frames = find_free_port(), Telemetry(), []
    send_clip = create_klv_sender(port)
    with closing(NetworkStream(f"udp://127.0.0.1:{port}", frames.append, telemetry)):
        wait_until(lambda: send_clip() or len(frames) > 10)
    return telemetry, next(frame for decode in frames[3:] if (frame := decode()).capture)


@pytest.mark.parametrize(("field_of_view", "east"), [(None, 12.93), (90, 30.63)])
def test_klv_in_a_stream_gives_positions(fake, klv_stream, field_of_view, east):
    telemetry, frame = klv_stream
    geolocator = Geolocator.from_telemetry(telemetry, GeoSettings(field_of_view=field_of_view))
    projection = Pipeline(PipelineConfig(fake, geolocator)).process(frame).projection
    (position,) = projection.to_geodetic()
    offset = pymap3d.geodetic2enu(*position, 0, klv.NADIR["latitude"], klv.NADIR["longitude"], 0)
    assert offset[:2] == pytest.approx((east, 0), abs=0.5)
