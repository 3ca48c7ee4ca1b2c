"""The sightings file is a flight's one record."""

import errno
import json
import os
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_detector import UavDetectorError
from uav_detector.sightings.log import SightingLog, SightingReader, read_sightings
from uav_detector.sightings.sighting import Sighting
from uav_detector.sinks.map_files import export_sightings
from uav_detector.sinks.sightings_file import QueuedSightingsFile

ONE = Sighting(1, "person", 0.9, 5.0, 6.0, 3, [1], [1.0, 2.0, 0.0], 4.0, 46.0, 8.0, False, b"jpg")


def create_events(*ids, **changes):
    return {key: replace(ONE, id=key, **changes) for key in ids}


def write_log(path, count=3):
    log = SightingLog(path, durable=False)
    log.write(create_events(*range(1, count + 1)))
    log.close()
    return path.read_bytes().splitlines()


def test_a_released_file_opens():
    path = Path(__file__).parents[1] / "released" / "sightings-1.jsonl"
    reader = SightingReader(path)
    assert [(s.id, s.class_name, s.track_ids) for s in reader] == [
        (1, "person", [1, 2]),
        (3, "person", [3]),
    ]
    assert next(iter(reader)).latitude == -33 and not reader.warnings


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r", b"", b"\n\n \n"])
@pytest.mark.parametrize(
    "junk",
    [
        b"\0" * 999 + b"\xff",
        b'\xfe{"[{"id": {',
        b'{"format_version": 1, "id": 9, "cl',
        b'{"a":' * 5000,
    ],
)
@pytest.mark.parametrize("where", [0, 1, 3])
def test_valid_records_are_read_between_corrupt_data(tmp_path, end, junk, where):
    lines = [line + end for line in write_log(tmp_path / "log")]
    lines.insert(where, junk)
    (tmp_path / "log").write_bytes(b"".join(lines))
    log = SightingLog(tmp_path / "log", durable=False)
    assert "1 damaged" in log.reader.warnings[0] and log.next_id == 4
    log.write(create_events(4))
    assert list(read_sightings(tmp_path / "log")) == list(create_events(1, 2, 3, 4).values())


def test_extra_keys_are_accepted_and_invalid_records_skipped(tmp_path):
    first, second, third = map(json.loads, write_log(tmp_path / "log"))
    records = [
        {"note": {"by": "é"}, **first},
        second | {"first_time": 1e300},
        dict(sorted(third.items())),
    ]
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    (tmp_path / "log").write_text(text, "utf-8-sig")
    reader = SightingReader(tmp_path / "log")
    assert [sighting.id for sighting in reader] == [1, 3] and reader.damaged == 1


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "log"
    return path, b"\n".join(write_log(path, 4))


@given(
    st.floats(0, 1), st.binary(min_size=1, max_size=8) | st.sampled_from([b"e99", b"null", b"-"])
)
def test_corruption_loses_only_the_affected_lines(whole, where, junk):
    path, content = whole
    at = int(where * len(content))
    path.write_bytes(content[:at] + junk + content[at + len(junk) :])
    assert export_sightings(SightingReader(path).read_ranked, path.parent.joinpath) >= 2


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    (tmp_path / "log").write_text('{"format_version": 3, "id": 1}\n')
    with pytest.raises(UavDetectorError, match="upgrade"):
        SightingReader(tmp_path / "log")


def test_two_writers_append_to_one_file(tmp_path):
    first, second = (SightingLog(tmp_path / "log") for _ in range(2))
    first.write(create_events(1, 2))
    second.write(create_events(3, 4, class_name="vehicle"))
    first.write(create_events(5) | create_events(1, frames=9))
    second.write({4: None})
    actual = [(s.id, s.class_name, s.frames) for s in read_sightings(tmp_path / "log")]
    assert actual == [(1, "person", 9), (2, "person", 3), (3, "vehicle", 3), (5, "person", 3)]


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_writes_are_retried_after_a_full_disk(tmp_path):
    record, room = QueuedSightingsFile(tmp_path / "log"), [300]
    file = record.log._file

    class SmallDisk:
        close, fileno = file.close, file.fileno

        def write(self, content):
            if not room[0]:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            count = file.write(content[: room[0]])
            room[0] -= count
            return count

    record.log._file = SmallDisk()
    record.on_sightings(create_events(1, 2, 3))
    wait_until(lambda: "No space" in record.problem)
    record.on_sightings(create_events(4))
    room[0] = 10**6
    wait_until(lambda: not record.problem)
    record.close()
    assert [sighting.id for sighting in read_sightings(tmp_path / "log")] == [1, 2, 3, 4]


def test_a_slow_disk_does_not_block_the_caller(tmp_path, monkeypatch):
    record, syncing, done = (
        QueuedSightingsFile(tmp_path / "log"),
        threading.Event(),
        threading.Event(),
    )
    monkeypatch.setattr(os, "fsync", lambda _: syncing.set() or done.wait(10))
    record.on_sightings(create_events(1))
    assert syncing.wait(10)
    record.on_sightings(create_events(2))
    assert record.pending_count == 2
    done.set()
    record.close()
    assert len(list(read_sightings(tmp_path / "log"))) == 2


def test_an_unexpected_exception_is_reported_and_retried(tmp_path, monkeypatch):
    sink = QueuedSightingsFile(tmp_path / "log")
    with monkeypatch.context() as patch:
        patch.setattr(sink.log, "write", lambda _: 1 / 0)
        sink.on_sightings(create_events(1))
        wait_until(lambda: "division by zero" in sink.problem)
    wait_until(lambda: not sink.pending_count)
    sink.close()
    assert not sink.problem and list(read_sightings(tmp_path / "log")) == [ONE]
