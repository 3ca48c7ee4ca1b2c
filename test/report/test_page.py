"""The stored form of a flight, and the page that is rendered from it."""

import base64
import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from uav_detector.candidates.coverage_views import CoverageView
from uav_detector.candidates.settings import CandidateSettings
from uav_detector.candidates.store import CandidateStore
from uav_detector.core.card import RecallCurve
from uav_detector.core.errors import UavDetectorError
from uav_detector.evaluation.summary import summarise_model
from uav_detector.frame import Frame
from uav_detector.inference.detector import Detector
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.report import item_images, items
from uav_detector.report.coordinates import format_coordinates
from uav_detector.report.flight_record import FlightRecord
from uav_detector.report.flight_recorder import FlightRecorder
from uav_detector.report.page import Report, render_report
from uav_detector.report.sites import Origin, label_sites
from uav_detector.report.timeline import Timeline
from uav_detector.runner import Runner
from uav_detector.sightings.review import CONFIRMED, REJECTED, Review
from uav_detector.sightings.store import SightingStore
from uav_detector.sinks.base import Sink

from support.cards import to_geodetic
from support.fake import FAKE, target_frame
from support.reports import NO_POSITION, START_TIME, build_sighting

REVIEW = Review("0123456789abcdef", "incident")


class _SightingCollector(Sink):
    def __init__(self):
        self.sightings = {}

    def on_sightings(self, events):
        self.sightings |= events


def record_flight(path, images, start_time=START_TIME, still_images=True):
    """Return the record, the sightings and the candidates. The frames are a second apart."""
    settings, detector = CandidateSettings(), Detector(FAKE, tiling="always")
    collector, timeline = _SightingCollector(), Timeline(detector.class_names)
    candidate_store = CandidateStore(settings)
    pipeline = Pipeline(PipelineConfig(detector, still_images=still_images, candidates=settings))
    with closing(FlightRecorder()) as recorder:
        sinks = [collector, timeline, recorder.create_sink("camera")]
        with closing(Runner(pipeline, sinks, SightingStore(), "camera")) as runner:
            for number, image in enumerate(images):
                result = runner.process(Frame(image, int((start_time + number) * 1e9), 0, number))
                candidate_store.update("camera", result.to_candidate_frame())
        sightings = list(filter(None, collector.sightings.values()))
        candidates = candidate_store.list_ranked()
        summary = {"model": summarise_model(detector), "topic": "camera", "frames": len(images)}
        summary |= {"complete": True, "warnings": [], "positions": None, "comparison": None}
        summary |= {"other_models": []}
        recorder.save_record(
            path, path.name, timeline, summary | timeline.get_summary(), sightings, candidates
        )
    return FlightRecord(path), sightings, candidates


def render_html(sightings, review=REVIEW, **fields):
    return render_report(Report("incident", sightings, review.to_json(), **fields))


def parse_items(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html)[1])["items"]


def extract_text(html):
    without_code = re.sub(r"(?s)<(script|style).*?</\1>", "", html)
    return " ".join(re.sub(r"<[^>]*>", " ", without_code).split())


def decode_url(url):
    return cv2.imdecode(np.frombuffer(base64.b64decode(url.split(",")[1]), np.uint8), 0)


@pytest.fixture(scope="module")
def two_flights(tmp_path_factory):
    """The same camera name, frame number and boxes, on two days."""
    directory = tmp_path_factory.mktemp("flights")
    darker = np.where(target_frame() == 255, 255, target_frame() // 2).astype(np.uint8)
    return [
        record_flight(directory / "flight-1", [target_frame()]),
        record_flight(directory / "flight-2", [darker], START_TIME + 86_400),
    ]


def test_each_crop_has_the_frame_and_time_of_its_own_flight(two_flights):
    (first, (early, *_), _), (second, (late, *_), _) = two_flights
    merged = replace(late, id=99, first_time=early.first_time, other_crops=[early.crop])
    (item,) = parse_items(render_html([merged], flights=[second, first]))
    assert [image["caption"] for image in item["images"]] == [
        "2024-05-24 07:00:00 UTC · flight-2: camera, frame 0",
        "2024-05-23 07:00:00 UTC · flight-1: camera, frame 0",
    ]
    assert len({image["frame_id"] for image in item["images"]}) == 2


def test_images_past_the_byte_limit_are_omitted_rejected_ones_first(two_flights, monkeypatch):
    flight, sightings, _ = two_flights[0]
    monkeypatch.setattr(item_images, "_MAX_DETAIL_BYTES", 1)
    people = [sighting for sighting in sightings if sighting.class_name == "person"]
    html = render_html(people, REVIEW.with_decision(str(people[0].id), REJECTED), flights=[flight])
    assert [bool(item["images"][0]["detail"]) for item in parse_items(html)] == [False, True]


def test_a_large_photo_keeps_full_resolution_around_the_box(tmp_path):
    image = np.full((400, 2600), 60, np.uint8)
    image[100:122, 2000:2012] = 255
    image[150:180, 1960:2050:2] = 90  # stripes that a reduced frame cannot hold
    flight, sightings, _ = record_flight(tmp_path / "flight-1", [image])
    (stored,) = parse_items(render_html(sightings[:1], flights=[flight]))[0]["images"]
    left, top, right, bottom = stored["region"]
    assert stored["size"] == [2600, 400] and stored["is_reduced"]
    assert left < 1960 and right > 2050 and bottom > 180
    difference = cv2.absdiff(decode_url(stored["detail"]), image[top:bottom, left:right])
    assert difference[150 - top : 180 - top].max() < 8


@pytest.mark.parametrize("still_images", [True, False])
def test_a_candidate_has_its_frame(tmp_path, still_images):
    images = [np.minimum(target_frame(), 110)] * 3
    flight, _, candidates = record_flight(tmp_path / "flight-1", images, still_images=still_images)
    page_items = parse_items(render_html([], flights=[flight], candidates=candidates))
    assert page_items and all(item["images"][0]["frame_id"] for item in page_items)
    assert page_items[0]["images"][0]["box"] == pytest.approx(candidates[0].box, abs=0.11)


def test_an_unreadable_flight_record_is_refused_with_its_cause(two_flights, tmp_path):
    path, content = tmp_path / "flight-1", two_flights[0][0].path.read_bytes()
    for invalid in (None, b"", b"text", content[: len(content) // 2]):
        if invalid is not None:
            path.write_bytes(invalid)
        with pytest.raises(UavDetectorError, match=r"flight record .*flight-1 is unreadable"):
            FlightRecord(path)
    path.write_bytes(content)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE flight SET format_version = 99")
    with pytest.raises(UavDetectorError, match=r"format_version 99.*upgrade"):
        FlightRecord(path)


def test_the_page_shows_the_review_without_its_script():
    sightings = [build_sighting(index) for index in (1, 2, 3)] + [build_sighting(4, revision=1)]
    review = (
        REVIEW.with_decision("1", CONFIRMED)
        .with_decision("2", REJECTED)
        .with_decision("4", REJECTED)
    )
    text = extract_text(render_html(sightings, review))
    assert "1 person confirmed" in text
    assert "2 possible people to review 1 in conflict or reopened" in text
    assert "1 rejected" in text and "pedestrian" not in text


def test_a_confirmed_sighting_past_the_card_limit_has_a_card(monkeypatch):
    monkeypatch.setattr(items, "MAX_SIGHTING_CARDS", 1)
    html = render_html(map(build_sighting, (1, 2, 3)), REVIEW.with_decision("3", CONFIRMED))
    assert re.findall(r'id="item-(\d+)"', html) == ["1", "3"]
    assert "shows 2 of 3" in html


def test_a_page_without_sightings_or_positions_says_so():
    assert "There are no sightings" in extract_text(render_html([]))
    html = render_html([build_sighting(1, source="\udcff.jpg", **NO_POSITION)])
    assert "No position" in html and 'class="site"' not in html and html.encode()


def test_each_site_has_its_own_coverage_and_holes():
    curve = RecallCurve((4, 16), (0.1, 0.6), (100, 100), 0.5, 0.3, ("validation",))

    def build_view(east, north):
        corners = [(east + x, north + y) for x, y in ((0, 0), (30, 0), (30, 30), (0, 30))]
        footprint = np.array([to_geodetic(*corner)[::-1] for corner in corners])
        return CoverageView(
            0, START_TIME, True, tuple(footprint.mean(0)), 50, footprint, 2e3, curve
        )

    ring = [build_view(x, y) for x in (0, 30, 60) for y in (0, 30, 60) if (x, y) != (30, 30)]
    text = extract_text(render_html([], coverage_views=[*ring, build_view(9000, 0)]))
    assert re.search(r"\d+% probability of detection on open ground , over the 0.8\d ha", text)
    assert re.search(r"Site 1 .* 1 hole needs another pass \d{3} m² , never in view", text)
    assert re.search(r"Site 2 [^S]* 0 holes need", text) and "Under trees" in text
    latitude, longitude = map(float, re.search(r"DD (\S+), (\S+)", text).groups())
    assert (latitude, longitude) == pytest.approx(to_geodetic(45, 45), abs=2e-5)


def test_sites_and_map_coordinates_span_the_antimeridian():
    degrees = np.array([[179.999, -17.0], [-179.999, -17.0], [179.9, -17.0]])
    first, second, distant = label_sites(degrees)
    assert first == second != distant
    origin = Origin(*degrees[0])
    assert origin.to_metres(degrees[1]) == pytest.approx([212.97, 0], abs=0.05)
    assert origin.to_degrees(origin.to_metres(degrees)) == pytest.approx(degrees)


def test_coordinate_notations():
    assert format_coordinates(0.0, 3.0) == {  # on the equator and a zone's central meridian
        "DD": "0.000000, 3.000000",
        "DDM": "0°00.000'N 3°00.000'E",
        "UTM": "31N 500000E 0N",
        "MGRS": "31N EA 00000 00000",
    }
    assert format_coordinates(-41.999999, 289.4875)["DDM"] == "42°00.000'S 70°30.750'W"
    assert list(format_coordinates(88.0, 0.0)) == ["DD", "DDM"]
