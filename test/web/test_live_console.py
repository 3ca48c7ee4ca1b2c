"""The node's console: its access rules, and its protocol as a WebSocket client sees it."""

import asyncio
import importlib
import json
import sys
import time
from contextlib import asynccontextmanager, closing
from dataclasses import replace

import aiohttp
import numpy as np
import pytest

from uav_detector.core.errors import SettingError
from uav_detector.frame import Frame
from uav_detector.imaging.compressed import decode_compressed
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.web import live_connection
from uav_detector.web.access import AccessPolicy
from uav_detector.web.live_console import LiveConsole

from support.console import build_sighting, send_request
from support.fake import target_frame

TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def result(fake):
    return Pipeline(PipelineConfig(fake)).process(Frame(target_frame()))


class Client:
    def __init__(self, socket):
        self.socket, self.received_bytes, self.chunks = socket, 0, b""

    async def receive_message(self, message_type, acknowledge=True):
        """Skip to the next message of this type, and return its header and JPEG."""
        deadline = time.monotonic() + 60
        while True:
            assert time.monotonic() < deadline, f"no {message_type} message within 60 s"
            data = await self.socket.receive_bytes(timeout=60)
            self.received_bytes += len(data)
            if acknowledge:
                await self.socket.send_json([self.received_bytes, True])
            payload = data[1:]
            if data[0] == 1:
                self.chunks += payload
                continue
            if data[0] == 2:
                payload, self.chunks = self.chunks + payload, b""
            text, jpeg = payload.split(b"\n", 1)
            if (header := json.loads(text))["type"] == message_type:
                return header, jpeg


@asynccontextmanager
async def connect_client(console, **resume):
    url = f"http://127.0.0.1:{console.port}/live/socket"
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
        await socket.send_json(resume)
        client = Client(socket)
        client.hello, _ = await client.receive_message("hello")
        yield client


def test_importing_the_sink_does_not_import_aiohttp(monkeypatch):
    monkeypatch.delattr("uav_detector.web")
    for name in [name for name in sys.modules if name.startswith("uav_detector.web")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "aiohttp", None)  # importing it would now raise
    assert importlib.import_module("uav_detector.web.live_console").LiveConsole is not LiveConsole


def test_the_default_is_loopback_with_host_and_origin_checks():
    with closing(LiveConsole(0)) as console:
        port = console.port
        assert console.urls == [f"http://127.0.0.1:{port}/"]
        page = send_request(port, "/", Origin=f"http://127.0.0.1:{port}")
        assert page.status == 200
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert send_request(port, "/", Host="localhost:9").status == 200
        for host in (
            "example.invalid",
            "localhost.example.invalid",
            "192.0.2.1",
            "a@localhost",
            "",
        ):
            assert send_request(port, "/", Host=host).status == 403
        for origin in ("http://example.invalid", "null", f"http://127.0.0.1:{port + 1}"):
            assert send_request(port, "/live/socket", Origin=origin).status == 403
        for path in ("/live.html", "/../access.py", "/%2e%2e/access.py"):
            assert send_request(port, path).status == 404


def test_a_token_is_required_on_every_path_and_moves_into_a_cookie():
    with closing(LiveConsole(0, token=TOKEN)) as console:
        port = console.port
        for path in (
            "/",
            "/live.js",
            "/live/socket",
            "/?token=wrong",
            "/?token=%C3%A9",
            "/?token=",
        ):
            assert send_request(port, path).status == 401
        redirect = send_request(port, f"/?token={TOKEN}")
        assert (redirect.status, redirect.headers["Location"]) == (303, "/")
        cookie, *attributes = redirect.headers["Set-Cookie"].split("; ")
        assert "HttpOnly" in attributes
        assert send_request(port, "/live.js", Cookie=cookie).status == 200
        assert send_request(port, "/", Cookie=cookie, Host="192.0.2.1:80").status == 200
        assert send_request(port, "/", Cookie=cookie, Host="example.invalid").status == 403


@pytest.mark.parametrize("token", ["", "short", "sixteen or more, with spaces"])
def test_a_policy_beyond_loopback_requires_a_strong_token(token):
    with pytest.raises(SettingError, match="token must have 16"):
        AccessPolicy("0.0.0.0", token)


def test_a_busy_port_is_reported_and_close_releases_it():
    with closing(LiveConsole(0)) as console, pytest.raises(SettingError, match=f"{console.port}: "):
        LiveConsole(console.port)
    LiveConsole(console.port).close()


def test_a_client_receives_health_sightings_and_frames(result):
    async def run_client(console):
        console.set_health({"camera": (1, "no image")})
        async with connect_client(console) as client:
            earlier, _ = await client.receive_message("sighting")
            assert (earlier["id"], earlier["alertRevision"]) == (1, 0)
            console.on_frame(replace(result, sighting_ids=[7, 8, 0]))
            frame, jpeg = await client.receive_message("frame")
            assert [box[5] for box in frame["boxes"]] == [7, 8, 0]
            assert frame["size"] == [640, 512]
            assert decode_compressed(jpeg).shape == (307, 384)

            weak = build_sighting(2, confirmed=False)
            console.on_sightings({2: weak})
            header, crop = await client.receive_message("sighting")
            assert (header["name"], header["alertRevision"], crop) == ("person", 0, weak.crop)
            assert header["coordinates"]["DD"] == "46.500000, 8.250000"
            console.on_sightings({2: replace(weak, confirmed=True)})
            header, crop = await client.receive_message("sighting")
            assert header["alertRevision"] > client.hello["revision"]
            assert not crop  # it has not changed
            console.on_sightings({3: build_sighting(3, class_name="car")})
            assert (await client.receive_message("sighting"))[0]["alertRevision"] == 0
            console.on_sightings({3: None})
            assert (await client.receive_message("sighting"))[0]["isWithdrawn"]
            while not (health := (await client.receive_message("status"))[0]["health"]):
                pass
            assert health == {"camera": [1, "no image"]}

    with closing(LiveConsole(0, earlier=[build_sighting(1)])) as console:
        asyncio.run(run_client(console))


def test_a_new_person_overtakes_the_video_and_the_backlog_of_a_stalled_client(result):
    noise = np.random.default_rng(0).integers(0, 256, (1024, 1280), np.uint8)

    async def run_client(console):
        async with connect_client(console) as client:
            for _ in range(1000):  # none of these may block or queue
                console.on_frame(replace(result, image=noise))
            while client.received_bytes < 3000:  # until video or backlog is in flight
                await client.receive_message("status", acknowledge=False)
            console.on_sightings({9000: build_sighting(9000)})
            while (await client.receive_message("sighting", acknowledge=False))[0]["id"] != 9000:
                pass
            assert client.received_bytes < 25_000  # one second at 200 kbit/s

    sighting = build_sighting(1)
    earlier = [replace(sighting, id=sighting_id) for sighting_id in range(1, 5001)]
    with closing(LiveConsole(0, earlier=earlier)) as console:
        asyncio.run(run_client(console))


@pytest.mark.parametrize(("fast", "slow", "expected_width"), [(1e6, 1e7, 512), (0, 1e-9, 160)])
def test_the_video_level_follows_the_transfer_time(result, monkeypatch, fast, slow, expected_width):
    monkeypatch.setattr(live_connection, "_FAST_FRAME_SECONDS", fast)
    monkeypatch.setattr(live_connection, "_SLOW_FRAME_SECONDS", slow)
    monkeypatch.setattr(live_connection, "_MIN_FRAME_INTERVAL_SECONDS", 0)

    async def run_client(console):
        async with connect_client(console) as client:
            for _ in range(2):
                console.on_frame(replace(result))
                _, jpeg = await client.receive_message("frame")
            assert decode_compressed(jpeg).shape[1] == expected_width

    with closing(LiveConsole(0)) as console:
        asyncio.run(run_client(console))


def test_a_reconnecting_client_receives_only_what_it_missed():
    async def run_client(console):
        async with connect_client(console) as client:
            known, _ = await client.receive_message("sighting")
        console.on_sightings({2: build_sighting(2)})
        resume = {"session": client.hello["session"], "trackLength": 0}
        async with connect_client(console, revisions={1: known["revision"]}, **resume) as again:
            missed, crop = await again.receive_message("sighting")
            assert missed["id"] == 2
            assert crop
            assert missed["alertRevision"] > client.hello["revision"]
            console.on_sightings({3: build_sighting(3, class_name="car")})
            assert (await again.receive_message("sighting"))[0]["id"] == 3

    with closing(LiveConsole(0, earlier=[build_sighting(1)])) as console:
        asyncio.run(run_client(console))
