import csv
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from uav_detector import UavDetectorError
from uav_detector.sightings.log import SightingLog, SightingReader, read_sightings
from uav_detector.sightings.store import SightingStore
from uav_detector.sim.random_flights import RandomFlight, summarise_outcomes
from uav_detector.sinks.map_files import export_sightings

from support.observations import Camera


def simulate_flights(path, frames, name="person", is_located=True, track_timeout=1):
    """A hover at 5 Hz. Each frame maps track ids to metres east. A track stays live for
    `track_timeout` frames without a detection."""
    log, camera = SightingLog(path), Camera(is_located)
    store = SightingStore(log.next_id)
    for index, frame in enumerate(frames):
        live = {
            track for frame in frames[max(index - track_timeout, 0) : index + 1] for track in frame
        }
        observed = camera.observe_targets(index / 5, frame, name, 0.5 + index / 200)
        log.write(store.update("", observed._replace(live_ids=live)))
    log.write(store.close(""))
    log.close()
    return list(read_sightings(path))


def repeat_frame(frames=4, **tracks):
    return [{int(key[1:]): east for key, east in tracks.items()}] * frames


EMPTY_FRAMES = repeat_frame()


@pytest.mark.parametrize(
    ("frames", "tracks"),
    [
        (repeat_frame(t1=0) + EMPTY_FRAMES + repeat_frame(t2=1), [[1, 2]]),
        (repeat_frame(t1=0) + EMPTY_FRAMES + repeat_frame(t2=15), [[1], [2]]),
        (repeat_frame(t1=0, t2=1.2), [[1], [2]]),
        (repeat_frame(t1=0, t2=2) + EMPTY_FRAMES + repeat_frame(t3=0.1, t4=2.1), [[1, 3], [2, 4]]),
        (repeat_frame(t1=0) + EMPTY_FRAMES + repeat_frame(t2=0, t3=2), [[1, 2], [3]]),
        (
            repeat_frame(t1=0) + repeat_frame(1, t1=0, t2=2) + repeat_frame(8, t2=2),
            [[1], [2]],
        ),  # together for one frame
        # A walker who passes behind a tree.
        ([{1 + i // 30: 0.3 * i - 9} if not 20 <= i < 30 else {} for i in range(50)], [[1, 2]]),
        # A second box that is intermittent on one body.
        (repeat_frame(t1=0) + repeat_frame(3, t1=0, t2=0.3) + repeat_frame(t1=0), [[1, 2]]),
    ],
)
def test_which_tracks_make_one_sighting(tmp_path, frames, tracks):
    assert [sighting.track_ids for sighting in simulate_flights(tmp_path / "log", frames)] == tracks


def test_a_track_that_changes_id_in_view_is_one_sighting(tmp_path):
    sightings = simulate_flights(
        tmp_path / "log", repeat_frame(t1=0) + repeat_frame(9, t2=1), track_timeout=5
    )
    assert [sighting.track_ids for sighting in sightings] == [[1, 2]]


def test_a_sighting_aggregates_its_passes(tmp_path):
    (one,) = simulate_flights(
        tmp_path / "log", repeat_frame(t1=0) + EMPTY_FRAMES + repeat_frame(t2=1)
    )
    assert (one.first_time, one.last_time, one.frames, one.best_score) == (0, 2.2, 8, 0.555)
    assert one.position == pytest.approx([0.5, 0, 0], abs=0.15) and 4 < one.error_radius < 5
    assert (one.moving, one.confirmed, one.views, one.crop[:2]) == (False, True, 12, b"\xff\xd8")
    assert one.longitude == pytest.approx(151 + one.position[0] / 93_453, abs=1e-7)


def test_confirmation_depends_on_the_detection_ratio(tmp_path):
    frames = repeat_frame(3, t1=0, t2=9) + repeat_frame(1, t1=0, t3=-9) + repeat_frame(20, t1=0)
    steady, flicker, single_frame = simulate_flights(tmp_path / "log", frames)
    assert [sighting.confirmed for sighting in (steady, flicker, single_frame)] == [
        True,
        False,
        False,
    ]
    assert steady.rank > single_frame.rank and single_frame.best_score > flicker.best_score


def test_a_walker_who_comes_back_is_moving(tmp_path):
    (one,) = simulate_flights(tmp_path / "log", [{1: 8 - abs(8 - 0.3 * i)} for i in range(54)])
    assert one.moving and one.position[0] == pytest.approx(0.1, abs=0.01)


def test_without_a_pose_there_are_still_sightings(tmp_path):
    sightings = simulate_flights(tmp_path / "log", repeat_frame(t1=0, t2=0), is_located=False)
    assert [sighting.position for sighting in sightings] == [None, None]


def test_random_flights_list_each_person_once_within_the_radius():
    summary = summarise_outcomes([RandomFlight(seed).simulate_flight() for seed in range(30, 60)])
    assert summary["listed"] >= 0.99 and summary["placed"] >= 0.99 and summary["duplicates"] < 0.03
    assert 0.92 <= summary["within_radius"] <= 0.99


def test_a_power_cut_at_any_byte_loses_only_the_last_line(tmp_path):
    path = tmp_path / "log"
    simulate_flights(path, repeat_frame(t1=0) + EMPTY_FRAMES + repeat_frame(t2=15))
    whole = path.read_bytes()
    last_line = whole.rindex(b"\n", 0, -1) + 1
    for cut in (last_line, last_line + 3, last_line + 200, len(whole) - 2):
        path.write_bytes(whole[:cut] + bytes(40))
        assert [s.id for s in simulate_flights(path, repeat_frame(t1=-15))] == [1, 2, 3]


def test_another_file_is_not_appended_to(tmp_path):
    (tmp_path / "notes").write_text("mine\n")
    with pytest.raises(UavDetectorError, match="not a sightings file"):
        SightingLog(tmp_path / "notes")


def test_exports_keep_names_as_text(tmp_path):
    name = '=1+1<b>&"é'
    (located,) = simulate_flights(tmp_path / "log", repeat_frame(t1=0), name)
    log = SightingLog(tmp_path / "log")
    log.write({2: replace(located, id=2, latitude=None, longitude=None)})
    log.close()
    assert export_sightings(SightingReader(tmp_path / "log").read_ranked, tmp_path.joinpath) == 2
    first, second = json.loads((tmp_path / "sightings.geojson").read_bytes())["features"]
    assert (
        first["geometry"] == {"type": "Point", "coordinates": [151, -33]}
        and second["geometry"] is None
    )
    assert first["properties"]["class"] == name
    (mark,) = ElementTree.parse(tmp_path / "sightings.kml").findall(".//{*}Placemark")
    assert mark.findtext("{*}name") == f"{name} 1"
    row = next(csv.DictReader((tmp_path / "sightings.csv").read_text("utf-8").splitlines()))
    assert (row["class"], row["latitude"]) == (f"'{name}", "-33.0")


def observe_for_one_second(store, name, camera, targets, class_name="person", start=0):
    for index in range(5):
        store.update(
            name,
            camera.observe_targets(
                start + index / 5, targets, class_name, 0.9 - 0.1 * len(targets)
            ),
        )
    store.close(name)


def test_sightings_from_two_cameras_are_merged():
    store = SightingStore()
    observe_for_one_second(store, "infrared", Camera(), {1: 0, 2: 12})
    observe_for_one_second(store, "visible", Camera(), {2: 1}, "pedestrian")
    observe_for_one_second(store, "third", Camera(), {1: 0}, "car")
    both, *others = sorted(
        store.sightings.values(), key=lambda sighting: sighting.rank, reverse=True
    )
    assert both.cameras == ["infrared", "visible"] and len(both.other_crops) == 1
    assert [sighting.cameras for sighting in others] == [["infrared"], ["third"]]


def test_a_restart_in_another_local_frame_duplicates_nothing():
    before = SightingStore()
    observe_for_one_second(before, "a", Camera(), {1: 0, 2: 12})
    after = SightingStore(3, before.sightings.values())
    observe_for_one_second(after, "a", Camera(origin=(300, -200)), {1: 12.5, 2: -12}, start=100)
    assert {key: sighting.frames for key, sighting in after.sightings.items()} == {
        1: 5,
        2: 10,
        3: 5,
    }


@pytest.mark.parametrize(
    ("name", "left", "expected_size"),
    [("person", 520, 12.0), ("person", 625, None), ("vehicle", 520, None)],
)
def test_a_truncated_box_has_a_size_only_if_it_is_too_long_for_a_person(name, left, expected_size):
    observed, store = Camera().observe_targets(0, {1: 0}, name), SightingStore()
    detections = replace(observed.detections, boxes=np.array([[left, 250, 640, 260]], np.float32))
    store.update("", observed._replace(detections=detections))
    store.close("")
    assert [sighting.size for sighting in store.sightings.values()] == [expected_size]
