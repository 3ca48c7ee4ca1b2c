"""Clients and inputs for the console's tests."""

import asyncio
import http.client
import json
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

from uav_detector.imaging.files import encode_image
from uav_detector.inference.settings import DetectorSettings
from uav_detector.replay.job import ReplayConfig, ReplayOptions
from uav_detector.replay.model_selection import ModelSelector
from uav_detector.sightings.sighting import Sighting
from uav_detector.web.console import Console, ConsoleConfig
from uav_detector.web.operator_routes import list_console_routes

from support import cards
from support.browser import wait_until
from support.fake import FAKE, target_frame


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def parse_json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)


def send_request(port, path, body=None, **headers):
    """GET from loopback, or POST `body` as JSON. The path is sent exactly as given."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, data, headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())


def build_sighting(sighting_id, **overrides):
    sighting = Sighting(
        id=sighting_id,
        class_name="pedestrian",
        best_score=0.8,
        first_time=1.8e9,
        last_time=1.8e9,
        frames=3,
        track_ids=[sighting_id],
        position=[1.0, 2.0, 0.0],
        error_radius=4.2,
        latitude=46.5,
        longitude=8.25,
        moving=False,
        crop=encode_image(target_frame()[80:176, 80:176]),
    )
    return replace(sighting, **overrides)


def write_card(directory):
    """Two photos of one person, and one of empty ground centred on east 100, north 44."""
    for index, east in enumerate((24, 33, 100), 1):
        cards.write_photo(directory / f"DCIM/DJI_000{index}_T.JPG", 8 * index, east, 44, 0)
    return directory


@contextmanager
def run_console(incidents_directory):
    """Yield the local port of `serve`, which uses the fake model and shares only on loopback."""

    def create_replay_config():
        selector = ModelSelector(DetectorSettings(model=str(FAKE), device="cpu"))
        return ReplayConfig(selector, ReplayOptions(append=True))

    async def serve_console():
        config = ConsoleConfig(create_replay_config, incidents_directory, 0, "127.0.0.1")
        console = Console(config, list_console_routes)
        await console.local_listener.start(0)
        port.set_result(console.local_listener.port)
        await asyncio.wrap_future(stop_request)
        await console.close()

    port, stop_request = Future(), Future()
    thread = threading.Thread(target=asyncio.run, args=(serve_console(),), daemon=True)
    thread.start()
    try:
        yield port.result(60)
    finally:
        stop_request.set_result(None)
        thread.join()


def get_state(port):
    return send_request(port, "/api/state").parse_json()


def wait_for_jobs(port):
    """Return the state once no job is active."""

    def get_idle_state():
        state = get_state(port)
        return all(job["state"] not in ("queued", "running") for job in state["jobs"]) and state

    return wait_until(get_idle_state, 120)
