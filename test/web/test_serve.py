"""`serve` through its HTTP interface."""

import io
import json
import math
import shutil
import signal
import socket
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import numpy as np
import pymap3d
import pytest

from uav_detector.core.outputs import OutputFiles
from uav_detector.frame import Frame
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.settings import GeoSettings
from uav_detector.replay.incident import Incident
from uav_detector.sightings.review import CONFIRMED, REJECTED, Review
from uav_detector.sources.recording import StreamSelection
from uav_detector.web import jobs, live_recording
from uav_detector.web.incident_store import IncidentStore

from support import cards, klv
from support.browser import wait_until
from support.console import (
    build_sighting,
    get_state,
    run_console,
    send_request,
    wait_for_jobs,
    write_card,
)
from support.fake import FAKE, target_frame
from support.video import create_sender, find_free_port

EMPTY_PHOTO = "DCIM/DJI_0003_T.JPG"


@pytest.fixture
def port(tmp_path):
    with run_console(tmp_path) as port:
        send_request(port, "/api/incidents/create", {"name": "Grimsel 1"}).parse_json()
        yield port


@pytest.fixture(scope="module")
def card_console(tmp_path_factory):
    """A console with one card: its port, the query of the empty photo, and the root directory."""
    root = tmp_path_factory.mktemp("card_console")
    with run_console(root) as port:
        send_request(port, "/api/incidents/create", {"name": "Grimsel 1"}).parse_json()
        send_request(port, "/api/jobs/replay", {"path": f'"{write_card(root / "card")}"'})
        state = wait_for_jobs(port)
        assert [job["state"] for job in state["jobs"]] == ["finished"], state["jobs"]
        query = {"incident": state["incidentId"], "flight": 1, "source": EMPTY_PHOTO, "page": 0}
        yield port, query, root


def test_decisions_are_stored_at_once_shared_and_exported(card_console):
    port, photo, root = card_console
    first = Review(photo["incident"]).with_decision("1", CONFIRMED, "red coat", "Ann")
    send_request(port, "/api/review", first.to_json()).parse_json()
    assert Incident(root / "Grimsel 1").read_review().entries[-1:] == first.entries
    assert b"red coat" in send_request(port, "/files/sightings.csv").body

    second = Review(photo["incident"]).with_decision("1", REJECTED, "", "Ben")
    send_request(port, "/api/review", second.to_json()).parse_json()
    newer = send_request(port, f"/api/review?after={first.entries[0].id}").parse_json()
    assert [entry["reviewer"] for entry in newer["entries"]] == ["Ben"]
    entries = send_request(port, "/api/review?after=unknown").parse_json()["entries"]
    assert [entry["reviewer"] for entry in entries if entry["target"] == "1"] == ["Ann", "Ben"]

    foreign = send_request(port, "/api/review", Review("another").to_json())
    assert (foreign.status, b"belongs to incident" in foreign.body) == (400, True)
    assert send_request(port, "/api/review", [1]).status == 400


def test_a_marked_person_gets_an_id_and_the_true_position(card_console):
    port, photo, _ = card_console
    photos = send_request(port, "/api/photos").parse_json()
    assert [len(entry["boxes"]) for entry in photos] == [1, 1, 0]
    mark = send_request(port, "/api/marks", photo | {"x": 320, "y": 104.5, "note": "tarp"})
    assert mark.parse_json()["id"] == 2
    features = json.loads(send_request(port, "/files/sightings.geojson").body)["features"]
    (feature,) = (f for f in features if f["properties"].get("note") == "tarp")
    longitude, latitude = feature["geometry"]["coordinates"][:2]
    assert math.dist(pymap3d.geodetic2enu(latitude, longitude, 0, *cards.HOME)[:2], (100, 54)) < 1
    assert len(send_request(port, "/api/photos").parse_json()[2]["marks"]) == 1
    for x in (-1, 641, "nan", None):
        assert send_request(port, "/api/marks", photo | {"x": x, "y": 1}).status == 400


def test_only_the_incident_and_its_unchanged_sources_are_served(card_console):
    port, photo, root = card_console
    photo = photo | {"source": "DCIM/DJI_0002_T.JPG"}
    original = root / "card" / photo["source"]
    assert send_request(port, f"/original?{urlencode(photo)}").body == original.read_bytes()
    private = shutil.copy(original, root / "private.jpg")
    shutil.copy(original, root / "card" / "added-later.jpg")
    for source in ("../private.jpg", str(private), "added-later.jpg", ""):
        assert (
            send_request(port, f"/original?{urlencode(photo | {'source': source})}").status == 404
        )
    for name in ("..%2Fprivate.jpg", "../private.jpg", "sightings.jsonl"):
        assert send_request(port, f"/files/{name}").status == 404
    shutil.copy(root / "card/DCIM/DJI_0001_T.JPG", original)  # another card at the same path
    response = send_request(port, f"/original?{urlencode(photo)}")
    assert (response.status, b"insert the card" in response.body) == (400, True)


def test_sharing_needs_its_token_offers_no_operator_route_and_is_revocable(port, tmp_path):
    assert get_state(port)["shareUrls"] == []
    (code,) = send_request(port, "/api/sharing/start", {}).parse_json()
    assert code["qr"].startswith("data:image/svg+xml")
    address = urlsplit(code["url"])
    assert send_request(address.port, "/api/state").status == 401
    redirect = send_request(address.port, f"/?{address.query}")
    cookie = redirect.headers["Set-Cookie"].split(";")[0]
    for path in ("/", "/review", "/photos", "/live", "/api/state"):
        response = send_request(address.port, path, Cookie=cookie)
        assert response.status == 200
        assert tmp_path.name.encode() not in response.body
    for path in ("/api/sharing", "/api/incidents"):
        assert send_request(address.port, path, Cookie=cookie).status == 404
    for path in ("/api/directory", "/api/jobs/replay", "/api/jobs/live", "/api/incidents/close"):
        assert send_request(address.port, path, {}, Cookie=cookie).status == 404
    assert (
        send_request(port, "/api/sharing/stop", {}, Origin="http://example.invalid").status == 403
    )

    send_request(port, "/api/sharing/stop", {}).parse_json()
    (code,) = send_request(port, "/api/sharing/start", {}).parse_json()
    assert send_request(urlsplit(code["url"]).port, f"/?{address.query}").status == 401


def test_invalid_input_is_named_and_changes_nothing(port, tmp_path, monkeypatch):
    empty = tmp_path / "empty"
    empty.mkdir()
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    requests = [
        ("jobs/replay", {"path": ""}, "path must be an existing"),
        ("jobs/replay", {"path": str(tmp_path)}, "personal files"),
        ("jobs/replay", {"path": str(empty), "camera_pitch": "steep"}, "camera_pitch"),
        ("jobs/replay", {"path": str(empty), "target_colour": "plaid"}, "plaid"),
        ("jobs/live", {"url": "file:///video.mp4"}, "stream must begin with"),
        ("incidents/create", {"name": "../outside"}, "name must have"),
        ("incidents/create", {"name": "Grimsel 1"}, "exists"),
        ("incidents/open", {"path": str(tmp_path)}, "contains no incident"),
    ]
    for path, body, expected in requests:
        response = send_request(port, f"/api/{path}", body)
        assert (response.status, expected in response.body.decode()) == (400, True), response.body
    send_request(port, "/api/jobs/replay", {"path": str(empty)}).parse_json()
    state = wait_for_jobs(port)
    assert ([job["state"] for job in state["jobs"]], state["flights"]) == (["failed"], [])


def test_a_released_result_opens_and_takes_decisions(tmp_path):
    released = Path(__file__).parents[1] / "released/replay-1"
    directory = shutil.copytree(released, tmp_path / "old", copy_function=shutil.copyfile)
    with OutputFiles(directory) as outputs:  # a release also wrote this record
        outputs.register_files("summary.json", "sightings.jsonl", "detections.jsonl")
    with run_console(tmp_path) as port:
        send_request(port, "/api/incidents/open", {"path": str(directory)}).parse_json()
        assert b'id="item-1"' in send_request(port, "/review").body
        assert send_request(port, "/api/photos").parse_json() == []
        review = Review(get_state(port)["incidentId"]).with_decision("1", CONFIRMED, "red coat")
        send_request(port, "/api/review", review.to_json()).parse_json()
    assert "red coat" in (directory / "sightings.csv").read_text("utf-8")  # written on exit


def test_a_mark_during_a_flight_survives_a_restart(tmp_path):
    store = IncidentStore(tmp_path)
    with store.reserve_for_flight():
        assert store.add_mark(build_sighting(0), "Ann", "tarp") is None
        assert len(store.list_marks()) == 1
    IncidentStore(tmp_path).write_deferred(0)
    (sighting,) = Incident(tmp_path).read_sightings()
    assert Incident(tmp_path).read_review().get_decision(str(sighting.id)) == (CONFIRMED, "tarp")
    assert "tarp" in (tmp_path / "sightings.csv").read_text("utf-8")


def test_a_mark_is_kept_once_if_an_edited_output_blocks_the_incident(tmp_path):
    store = IncidentStore(tmp_path)
    (tmp_path / "sightings.csv").write_text("edited by hand")
    assert store.add_mark(build_sighting(0), "Ann", "") is None
    (tmp_path / "sightings.csv").unlink()
    store.write_deferred(0)
    assert len(Incident(tmp_path).read_sightings()) == 1


def test_pushed_video_preempts_a_card_and_both_stay_in_the_incident(port, tmp_path, monkeypatch):
    update_progress, is_detecting = jobs.ReplayJob._update_progress, threading.Event()

    def hold_first_frame(job, progress):
        if progress.total and not is_detecting.is_set():
            is_detecting.set()
            wait_until(lambda: job.is_preempted)
        return update_progress(job, progress)

    monkeypatch.setattr(jobs.ReplayJob, "_update_progress", hold_first_frame)
    send_request(port, "/api/jobs/replay", {"path": str(write_card(tmp_path / "card"))})
    assert is_detecting.wait(60)
    url = f"rtmp://127.0.0.1:{find_free_port()}"
    job_id = send_request(port, "/api/jobs/live", {"url": url}).parse_json()["id"]
    assert get_state(port)["jobs"][1]["pushUrls"] == [f"{url}/live/drone"]

    def connect_sender():
        container, send_packet = create_sender(f"{url}/live/drone", "flv", "libx264")
        try:
            send_packet()
        except ConnectionError:  # the listener has not bound its port yet
            return None
        return container, send_packet

    def list_live_sightings():
        return [s for s in Incident(tmp_path / "Grimsel 1").read_sightings() if s.flight == 2]

    container, send_packet = wait_until(connect_sender)
    with container:
        wait_until(lambda: send_packet() or list_live_sightings(), 120)  # on disk during the flight
    send_request(port, f"/api/jobs/{job_id}/stop", {}).parse_json()
    state = wait_for_jobs(port)
    assert [job["state"] for job in state["jobs"]] == ["finished", "finished"]
    assert [flight["isComplete"] for flight in state["flights"]] == [True, True]
    assert state["flights"][0]["frameCount"] == 3
    assert list_live_sightings()


def test_klv_in_a_udp_stream_gives_a_stored_position(port, tmp_path):
    image = np.zeros((256, 320), np.uint8)
    image[20:40, 154:166] = 255  # 98 pixels ahead of the centre, from 50 m, facing east
    packets = [klv.encode_packet(**klv.NADIR)] * 10
    clip = klv.write_transport_stream(io.BytesIO(), [image] * 10, packets).getvalue()
    stream_port, incident = find_free_port(), Incident(tmp_path / "Grimsel 1")
    send_request(port, "/api/jobs/live", {"url": f"udp://127.0.0.1:{stream_port}"}).parse_json()

    def send_clip():
        for offset in range(0, len(clip), 1316):
            sender.sendto(clip[offset : offset + 1316], ("127.0.0.1", stream_port))
        time.sleep(0.3)
        return [sighting for sighting in incident.read_sightings() if sighting.latitude]

    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        person = wait_until(send_clip, 120)[0]
    offset = pymap3d.geodetic2enu(person.latitude, person.longitude, 0, *cards.HOME)
    assert offset[:2] == pytest.approx((12.93, 0), abs=0.5)


@pytest.mark.parametrize(("modality", "expected_count"), [(None, 8), ("infrared", 10)])
def test_a_detected_modality_ends_its_flight_when_the_camera_changes(
    monkeypatch, modality, expected_count
):
    monkeypatch.setattr(live_recording, "_MODALITY_INTERVAL_SECONDS", 0)
    grey = Frame(target_frame())
    colour = Frame(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    frames = iter([colour, colour, grey, grey, *[colour] * 5, None])
    camera = SimpleNamespace(
        stream=SimpleNamespace(name="udp"), telemetry=Telemetry(), take_frame=lambda: next(frames)
    )
    recording = live_recording.LiveRecording(camera, grey, modality, GeoSettings())
    (stream,) = recording.open_streams(StreamSelection())
    assert (stream.modality, len(list(stream.source.read()))) == ("infrared", expected_count)


def test_the_command_serves_until_it_is_interrupted(run, tmp_path):
    port, statuses = find_free_port(), []

    def request_page():
        try:
            statuses.append(send_request(port, "/review").status)
        except ConnectionError:
            return False
        signal.raise_signal(signal.SIGINT)
        return True

    thread = threading.Thread(target=wait_until, args=(request_page,))
    thread.start()
    status, output, _ = run("serve", tmp_path, "--port", port, "--no-browser", "--model", FAKE)
    thread.join()
    assert (status, statuses) == (0, [200])
    assert f"console: http://127.0.0.1:{port}/" in output


def test_the_command_refuses_a_card_as_the_incident(run_expecting_error, tmp_path):
    (tmp_path / "DCIM").mkdir()
    assert "result directory" in run_expecting_error("serve", tmp_path, "--port", 0, "--no-browser")
    assert [path.name for path in tmp_path.iterdir()] == ["DCIM"]
