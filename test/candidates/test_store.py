import json

import numpy as np
import pytest

from uav_detector import UavDetectorError
from uav_detector.candidates.frame_candidates import CandidateFrame, FrameCandidates
from uav_detector.candidates.settings import CandidateSettings
from uav_detector.candidates.store import CandidateStore
from uav_detector.core.detections import Detections
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.world import Fix
from uav_detector.sinks.candidate_files import write_candidates_geojson

CAMERA_MODEL = CameraModel(640, 512, np.array([[500.0, 0, 320], [0, 500, 256], [0, 0, 1]]))
IMAGE = np.zeros((512, 640), np.uint8)
WEAK_BOX, ANOMALY = 0, 1


class Flight:
    """A camera that looks down from 50 m, and sees 25.6 m to its east and west."""

    def __init__(self, store, camera="a", start=0.0, mode="video", has_fix=True):
        self.store, self.camera, self.stamp = store, camera, start
        self.mode, self.has_fix, self.east, self.events = mode, has_fix, None, {}
        self.telemetry = Telemetry()
        self.geolocator = Geolocator.from_telemetry(self.telemetry, GeoSettings(camera_pitch=90))

    def add_frame(self, east, objects=None, detected=(), class_id=WEAK_BOX):
        """`objects` maps metres east to scores; `detected` holds metres east."""
        self.stamp += 0.5
        objects = {x: score for x, score in (objects or {}).items() if abs(x - east) < 25}
        pixels = [[(320, 256 - 10 * (x - east)) for x in xs] for xs in (detected, objects)]
        pixels = [np.reshape(rows, (-1, 2)) for rows in pixels]
        boxes = [np.hstack([rows - 6, rows + 6]) for rows in pixels]
        projections = [None, None] if self.mode == "no pose" else self.locate_pixels(east, *pixels)
        count = len(objects)
        detections = Detections(boxes[1], np.array([*objects.values()]), np.full(count, class_id))
        candidates = FrameCandidates(
            detections, np.full(count, 1.2), np.zeros(count, bool), projections[1]
        )
        is_linked = self.mode != "photos" and self.east is not None
        motion = np.array([[1, 0, 0], [0, 1, 10 * (east - self.east)]]) if is_linked else None
        self.east, rows = east, np.arange(len(detected))
        frame = CandidateFrame(
            self.stamp, IMAGE, candidates, boxes[0], projections[0], rows, motion
        )
        self.events |= self.store.update(self.camera, frame)

    def locate_pixels(self, east, detected, weak):
        self.telemetry.add_pose(self.stamp, np.array([east, 0, 50.0]), np.eye(4)[3])
        if self.has_fix:
            self.telemetry.fixes.append(
                Fix(self.stamp, True, 0.001, 20 + east / 111_320, 50.0, 0.0)
            )
        projection = self.geolocator.locate_pixels(detected, self.stamp, CAMERA_MODEL, (640, 512))
        return projection, self.geolocator.locate_more_pixels(projection, weak) if len(
            weak
        ) else None

    def fly_over(self, objects, positions=range(0, 20, 2), **options):
        for east in positions:
            self.add_frame(east, objects, **options)
        self.events |= self.store.close(self.camera)
        return self.store.list_ranked()


@pytest.fixture
def store():
    return CandidateStore(CandidateSettings())


@pytest.mark.parametrize("mode", ["video", "photos", "no pose"])
def test_one_object_is_one_candidate(store, mode):
    ranked = Flight(store, mode=mode).fly_over({8: 0.1, 10: 0.05})
    assert [(candidate.frames, candidate.size) for candidate in ranked] == [(10, 1.2)] * 2
    if mode != "no pose":
        assert [candidate.position[0] for candidate in ranked] == pytest.approx([8, 10], abs=0.2)


@pytest.mark.parametrize("mode", ["video", "photos", "no pose"])
def test_a_flicker_ranks_below_a_weaker_persistent_object(store, mode):
    flight = Flight(store, mode=mode)
    flight.add_frame(0, {15: 0.3})
    persistent, flicker = flight.fly_over({5: 0.1})
    assert (persistent.frames, flicker.frames) == (10, 1)
    assert persistent.score > 0.1 and flicker.score < 0.15


def test_a_persistent_weak_box_is_promoted_once(store):
    flight = Flight(store)
    flight.add_frame(0, {15: 0.9})
    promoted, flicker = flight.fly_over({5: 0.7})
    assert (promoted.promoted, flicker.promoted) == (True, False)
    assert flight.events == {promoted.id: promoted.to_sighting()}
    assert flight.events[promoted.id].longitude == pytest.approx(20 + 5 / 111_320, abs=2e-6)


def test_an_anomaly_without_a_network_box_is_not_promoted(store):
    (candidate,) = Flight(store).fly_over({5: 0.7}, class_id=ANOMALY)
    assert (candidate.class_name, candidate.promoted) == ("thermal-anomaly", False)


@pytest.mark.parametrize("mode", ["video", "photos"])
def test_a_detected_person_is_no_candidate_but_a_neighbour_is(store, mode):
    flight = Flight(store, mode=mode)
    for _ in range(6):
        flight.add_frame(0, {5: 0.8, 7: 0.1})
    (promoted_id,) = flight.events
    (neighbour,) = flight.fly_over({7: 0.1}, detected=[5])
    assert neighbour.position[0] == pytest.approx(7, abs=0.2)
    assert flight.events == {promoted_id: None}


def test_two_cameras_add_evidence(store):
    (alone,) = Flight(store, "infrared").fly_over({5: 0.1}, [0])
    (both,) = Flight(store, "visible").fly_over({5.4: 0.1}, [0])
    assert (both.id, both.cameras) == (alone.id, ["infrared", "visible"])
    assert both.score > 1.5 * alone.score


def test_a_camera_that_sees_nothing_does_not_lower_the_score(store):
    before = Flight(store, "infrared").fly_over({5: 0.1})
    assert Flight(store, "visible").fly_over({}) == before


@pytest.mark.parametrize("mode", ["video", "no pose"])
@pytest.mark.parametrize(("distance", "expected"), [(0, 3), (115, 9)])
def test_the_budget_follows_new_ground(store, mode, distance, expected):
    flight = Flight(store, mode=mode)
    for index, east in enumerate(np.linspace(0, distance, 24)):
        flight.add_frame(east, {east - 22 + 2 * index: 0.1})
    assert len(flight.fly_over({}, [])) == expected


def test_a_second_pass_adds_evidence_but_no_budget_after_a_reload(store, tmp_path):
    (first,) = Flight(store).fly_over({5: 0.1}, [0, 2])
    store.save_state(tmp_path / "state.json")
    loaded = CandidateStore.load(tmp_path / "state.json", store.settings)
    assert loaded.list_ranked() == [first]
    second, new = Flight(loaded, start=4000).fly_over({5.5: 0.1, -10: 0.05}, [0, 2])
    assert (second.id, second.frames, new.id) == (first.id, 4, first.id + 1)
    assert loaded.budget == store.budget


def test_an_outranked_candidate_can_still_be_confirmed(store, tmp_path):
    (first,) = Flight(store).fly_over({5: 0.01}, [0])
    store.save_state(tmp_path / "state.json")
    loaded = CandidateStore.load(tmp_path / "state.json", store.settings)
    assert first not in Flight(loaded, start=9000).fly_over({-9: 0.1, -15: 0.1, 15: 0.1}, [0])
    assert loaded.list_ranked([first.id])[-1] == first


def test_flights_without_latitudes_are_not_merged(store):
    Flight(store, has_fix=False).fly_over({5: 0.1})
    assert len(Flight(store, start=100, has_fix=False).fly_over({5: 0.1})) == 2


def test_a_person_detected_on_an_earlier_flight_hides_no_candidate(store, tmp_path):
    flight = Flight(store)
    flight.add_frame(0, {5: 0.1})
    assert flight.fly_over({}, detected=[5]) == []
    store.save_state(tmp_path / "state.json")
    loaded = CandidateStore.load(tmp_path / "state.json", store.settings)
    assert len(Flight(loaded, start=9000).fly_over({5: 0.1})) == 1


def test_a_long_hover_keeps_a_bounded_state(store, tmp_path):
    flight, rng = Flight(store, mode="no pose"), np.random.default_rng(0)
    for _ in range(300):
        flight.add_frame(0, dict(zip(rng.uniform(-24, 24, 4), rng.uniform(0, 0.1, 4), strict=True)))
        flight.stamp += 10
    store.save_state(tmp_path / "state.json")
    assert len(json.loads((tmp_path / "state.json").read_text())["tracks"]) < 800


@pytest.mark.parametrize(
    ("content", "message"),
    [("[]", "damaged"), ('{"format_version": 1}', "damaged"), ('{"format_version": 9}', "upgrade")],
)
def test_an_unreadable_state_file_is_refused(tmp_path, content, message):
    (tmp_path / "state.json").write_text(content)
    with pytest.raises(UavDetectorError, match=message):
        CandidateStore.load(tmp_path / "state.json", CandidateSettings())


@pytest.mark.parametrize("has_fix", [True, False])
def test_geojson_lists_candidates_by_rank(store, tmp_path, has_fix):
    ranked = Flight(store, has_fix=has_fix).fly_over({0: 0.05, 8: 0.2})
    write_candidates_geojson(tmp_path / "out", ranked)
    first, second = json.loads((tmp_path / "out").read_text())["features"]
    assert (first["properties"]["id"], second["properties"]["rank"]) == ("C2", 2)
    assert (first["properties"]["size_m"], first["properties"]["last_time"]) == (1.2, None)
    expected = {"type": "Point", "coordinates": pytest.approx([20 + 8 / 111_320, 0.001], abs=3e-6)}
    assert first["geometry"] == (expected if has_fix else None)
