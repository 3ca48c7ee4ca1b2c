"""Sighting ids across restarts and between two nodes, without ROS communication."""

import os
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from uav_detector.ros import joint_ids
from uav_detector.ros.home import resolve_sightings_path
from uav_detector.ros.id_counter import IdCounter
from uav_detector.ros.sighting_list import SightingList, tag_peer_events
from uav_detector.sightings.log import read_sightings
from uav_detector.sinks.base import Sink

from support.alerts import PERSON

INFRARED = replace(PERSON, cameras=["infrared"])
VISIBLE = replace(PERSON, cameras=["visible"], frames=7)
UNLOCATED = replace(VISIBLE, position=None, latitude=None, longitude=None, error_radius=None)
DAY = 24 * 3600


@contextmanager
def open_list(path, camera="infrared"):
    """Yield the list, and a function that merges and writes one source's events."""
    sighting_list = SightingList(path, camera, 1, has_peer=True)
    sighting_list.file.close_timeout = 20

    def merge_events(source, events):
        events = events if source == camera else tag_peer_events(source, events)
        merged = sighting_list.store.merge(source, events)
        sighting_list.file.on_sightings(merged)
        return merged

    yield sighting_list, merge_events
    sighting_list.file.close()
    sighting_list.close()


def test_a_restart_does_not_duplicate_or_recount_the_peers_sightings(tmp_path):
    peer_events = {1: UNLOCATED, 2: VISIBLE, 3: replace(VISIBLE, latitude=10.0, confirmed=False)}
    with open_list(tmp_path / "list") as (_, merge_events):
        merge_events("infrared", {1: INFRARED})
        merge_events("list-a", peer_events)
    for _ in range(2):
        with open_list(tmp_path / "list") as (_, merge_events):
            merge_events("list-a", peer_events)
        actual = [(s.id, s.frames, s.confirmed) for s in read_sightings(tmp_path / "list")]
        assert actual == [(1, 12, True), (2, 7, True), (3, 7, False)]
    with open_list(tmp_path / "list") as (_, merge_events):
        assert merge_events("list-a", {3: None}) == {3: None}


def test_a_peer_that_numbers_from_1_again_moves_no_id(tmp_path):
    with open_list(tmp_path / "list") as (sighting_list, merge_events):
        merge_events("list-a", {1: VISIBLE})
        merge_events("list-b", {1: replace(VISIBLE, latitude=10.0), 2: VISIBLE})
        latitudes = {key: s.latitude for key, s in sighting_list.store.sightings.items()}
    assert latitudes == {1: -33.5, 2: 10.0}


def test_nodes_that_share_a_file_show_the_files_ids(tmp_path):
    path = tmp_path / "list"
    with open_list(path) as (_, merge_first), open_list(path, "visible") as (_, merge_second):
        shown = merge_first("infrared", {1: INFRARED}) | merge_second("visible", {1: VISIBLE})
    assert list(shown) == [1, 2]
    assert {s.id: s.cameras for s in read_sightings(path)} == {1: ["infrared"], 2: ["visible"]}


def test_an_id_that_never_reached_the_file_is_not_reused(tmp_path):
    first = IdCounter(tmp_path / "list")
    assert first.allocate_id() == 1
    first.close()
    second = IdCounter(tmp_path / "list")
    assert (second.allocate_id(), second.list_id) == (2, first.list_id)
    second.close()


@pytest.mark.parametrize(("name", "expected_id"), [("list", 1), ("list.ids", 2)])
def test_a_deleted_file_starts_new_marker_uids(tmp_path, name, expected_id):
    with open_list(tmp_path / "list") as (first, merge_events):
        merge_events("infrared", {1: INFRARED})
    (tmp_path / name).unlink()
    with open_list(tmp_path / "list") as (second, merge_events):
        assert list(merge_events("infrared", {1: replace(INFRARED, latitude=10.0)})) == [
            expected_id
        ]
    assert second.list_id != first.list_id


@pytest.mark.parametrize(("file_age", "expected_ids"), [(0, [2]), (2 * DAY, [])])
def test_only_the_last_days_sightings_are_shown_again(tmp_path, file_age, expected_ids):
    later = replace(INFRARED, latitude=10.0, first_time=30 * DAY, last_time=30 * DAY)
    with open_list(tmp_path / "list") as (_, merge_events):
        merge_events("infrared", {1: INFRARED, 2: later})
    os.utime(tmp_path / "list", (0, time.time() - file_age))
    with open_list(tmp_path / "list") as (sighting_list, _):
        assert list(sighting_list.recent) == expected_ids


def test_auto_gives_each_namespace_a_file_in_ros_home(ros_home):
    paths = [resolve_sightings_path("auto", namespace) for namespace in ("/", "/a/infrared")]
    directory = ros_home / "uav_detector"
    assert paths == [directory / "sightings.jsonl", directory / "a-infrared-sightings.jsonl"]


class RecordingSink(Sink):
    def __init__(self):
        self.events = []

    def on_sightings(self, events):
        self.events += [(key, sighting and sighting.id) for key, sighting in events.items()]


@pytest.mark.parametrize(
    ("timeout", "expected"),
    [(1e6, [(4, 4), (4, None)]), (0, [(1001, 1001), (1001, None), (4, 4), (4, None)])],
)
def test_a_provisional_id_is_shown_only_after_the_timeout(monkeypatch, timeout, expected):
    monkeypatch.setattr(joint_ids, "_REPLY_TIMEOUT_SECONDS", timeout)
    sink = joint_ids.JointIdSink([recorder := RecordingSink()], "list-a", {})
    sink.on_sightings({1001: VISIBLE})
    sink.show_overdue_sightings()
    sink.on_joint_events("joint", {4: tag_peer_events("list-a", {1001: VISIBLE})[1001]})
    sink.on_sightings({1001: None})
    assert recorder.events == expected
