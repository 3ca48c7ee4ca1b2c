"""An id stays with its object, and only evidence that is close in time is joined."""

from dataclasses import replace

import numpy as np
import pytest

from uav_detector.geo.views import Adjustment
from uav_detector.sightings.sighting import Sighting
from uav_detector.sightings.store import SightingStore

from support.observations import Camera

START = 1.7e9


def observe_photos(photos, store=None):
    """`photos` are (seconds, metres east) of one box each. Return the store and the frames."""
    store, camera, frames = store or SightingStore(), Camera(), []
    for track_id, (seconds, east) in enumerate(photos, 1):
        frame = camera.observe_targets(START + seconds, {track_id: east})
        frames.append(frame._replace(linked=False, is_photo=True))
        store.update("infrared", frames[-1])
    return store, frames


def list_sightings(photos):
    store, _ = observe_photos(photos)
    store.close("infrared")
    return [store.sightings[key] for key in sorted(store.sightings)]


def create_part(east, seconds=0, camera="infrared"):
    time, longitude = START + seconds, east / 111_320
    values = (time, time, 1, [1], [east, 0, 0], 4.0, 0.0, longitude, False, b"jpg")
    return Sighting(1, "person", 0.9, *values, confirmed=False, cameras=[camera])


@pytest.mark.parametrize("gap", [3600, 3 * 86_400])
def test_visits_an_hour_or_more_apart_are_separate_and_related(gap):
    first, second = list_sightings([(seconds, 0) for seconds in (0, 3, 6, gap, gap + 3)])
    assert (first.related_ids, second.related_ids) == ([2], [1])
    assert [(s.frames, s.views, s.confirmed) for s in (first, second)] == [
        (3, 3, True),
        (2, 2, True),
    ]


@pytest.mark.parametrize(("gap", "is_confirmed"), [(30, True), (900, False)])
def test_single_frames_confirm_each_other_only_when_close_in_time(gap, is_confirmed):
    (one_camera,) = list_sightings([(0, 0), (gap, 0), (2 * gap, 0)])
    store = SightingStore()
    store.merge("a", {1: create_part(0)})
    (two_cameras,) = store.merge("b", {1: create_part(0, gap, "visible")}).values()
    assert one_camera.confirmed == two_cameras.confirmed == is_confirmed


@pytest.mark.parametrize("positions", [(-4, 0, 4), (-8, 0, 8), (0, 6, -5)])
def test_different_objects_in_photos_are_not_one_moving_person(positions):
    sightings = list_sightings([(3 * index, east) for index, east in enumerate(positions)])
    assert [(s.frames, s.moving, s.confirmed) for s in sightings] == [(1, False, False)] * 3


def test_an_adjustment_does_not_pass_an_id_to_another_object():
    store, frames = observe_photos([(0, 0), (3, 12), (6, 12)])
    assert [s.track_ids for s in store.sightings.values()] == [[1], [2, 3]]
    # The second photo turns out to show the first object, so id 2 is a duplicate of id 1.
    frames[1].projection.view.apply_adjustment(Adjustment(np.array([-12.0, 0, 0]), 0, 50), None)
    store.close("infrared")
    actual = {key: (s.track_ids, s.former_ids) for key, s in store.sightings.items()}
    assert actual == {1: ([1, 2], [2]), 3: ([3], [])}


def test_the_older_id_survives_a_merge_and_a_split_restores_the_other():
    store = SightingStore()
    store.merge("a", {1: create_part(0)})
    store.merge("b", {1: create_part(9, camera="visible")})
    events = store.merge("a", {1: create_part(8)})
    assert events[2] is None and events[1].former_ids == [2]
    store.merge("a", {1: create_part(0)})
    actual = {key: (s.cameras, s.former_ids) for key, s in store.sightings.items()}
    assert actual == {1: (["infrared"], []), 2: (["visible"], [])}


@pytest.mark.parametrize(
    ("seconds", "camera", "expected_count"),
    [(0, "infrared", 2), (30, "infrared", 1), (0, "visible", 1)],
)
def test_a_candidate_beside_a_detected_person_is_another_sighting(seconds, camera, expected_count):
    store = SightingStore()
    store.merge("a", {1: create_part(0)})
    store.merge("candidates", {1: replace(create_part(3, seconds, camera), track_ids=[])})
    assert len(store.sightings) == expected_count


def test_a_part_stays_in_its_sighting_while_it_matches():
    store = SightingStore()
    store.merge("a", {1: create_part(0), 2: create_part(4)})
    for east in (1, 3):
        store.merge("b", {1: create_part(east, camera="visible")})
        assert store.get_sighting_id("b", 1) == 1


def test_positions_without_a_latitude_are_not_joined_across_flights():
    local = replace(create_part(0), latitude=None, longitude=None)
    assert list(SightingStore(2, [local], flight=2).merge("a", {1: local})) == [2]
