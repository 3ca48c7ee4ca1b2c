"""Damaged bags, full disks and kills."""

import json
import sqlite3
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
import zstandard
from mcap.writer import Writer as McapWriter
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from uav_detector.bags import topics
from uav_detector.bags.reader import Bag
from uav_detector.bags.types import deserialize_record
from uav_detector.bags.writer import BagWriter
from uav_detector.evaluation.assessment import assess_detections
from uav_detector.replay.spool import DetectionSpool
from uav_detector.sources.bag.source import BagSource

from support import builders
from support.bags import (
    START,
    create_drifting_frame,
    create_noise_frame,
    serialize_image,
    write_mcap,
    write_rosbag1,
    write_rosbag2,
)
from support.fake import FAKE
from support.samples import build_detections, build_labels


def read_frames(path):
    with Bag(path) as bag:
        source = BagSource(bag, topics.select_image_topic(bag, None))
        frames = list(source.read())
    return frames, " ".join(bag.warnings + source.warnings)


def corrupt_file(path, share):
    content = bytearray(path.read_bytes())
    at = int(share * len(content))
    content[at : at + 16] = b"\xff" * 16
    path.write_bytes(content)


@pytest.mark.parametrize("compression", ["NONE", "ZSTD", "LZ4"])
@pytest.mark.parametrize("indexed", [True, False])
def test_only_the_corrupt_chunk_is_skipped(tmp_path, compression, indexed):
    path = write_mcap(tmp_path / "a.mcap", range(60), compression, chunk_size=100_000)
    corrupt_file(path, 0.2)
    if not indexed:
        path.write_bytes(path.read_bytes()[:-100])
    frames, warnings = read_frames(path)
    assert len(frames) == 55 and "damaged" in warnings
    for frame in frames:
        index = (frame.time_ns - START) // 10**8
        assert np.array_equal(frame.image, create_noise_frame(index)) and (
            frame.number == index or not indexed
        )


def test_a_bags_own_definitions_are_used(tmp_path):
    name, text = "sensor_msgs/msg/NavSatStatus", "float64 added\nint8 status"
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(text, name))
    with (tmp_path / "a.mcap").open("wb") as file:
        mcap = McapWriter(file)
        mcap.start("ros2")
        channel = mcap.register_channel(
            "/s", "cdr", mcap.register_schema(name, "ros2msg", text.encode())
        )
        mcap.add_message(channel, 1, bytes(store.serialize_cdr(store.types[name](1.5, 2), name)), 1)
        mcap.finish()
    with Bag(tmp_path) as bag:
        assert [deserialize_record(record).status for record in bag.read_records(*bag.counts)] == [
            2
        ]


def test_a_copy_beside_a_bag_is_not_replayed_again(tmp_path):
    write_mcap(tmp_path / "flight_0.mcap", range(4))
    write_mcap(tmp_path / "flight_1.mcap", range(4, 8))
    write_mcap(tmp_path / "flight_0 (copy).mcap", range(4))
    write_rosbag1(tmp_path / "converted.bag", 2)
    frames, warnings = read_frames(tmp_path)
    assert [frame.time_ns for frame in frames] == [START + i * 10**8 for i in range(8)]
    assert "flight_0 (copy).mcap repeats flight_0.mcap" in warnings


def test_a_frame_with_an_out_of_range_time_is_skipped(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", range(3), times=[START, 2**64 - 1, START + 5])
    assert [frame.number for frame in read_frames(path)[0]] == [0, 2]


@pytest.mark.parametrize("change", ["name = NULL", "type = x'ff00'", "name = 7, type = 7"])
def test_a_corrupt_topic_row_prints_one_error_line(tmp_path, run_expecting_error, change):
    bag = write_rosbag2(tmp_path / "b", 2)
    with closing(sqlite3.connect(bag / "b.db3")) as database:
        database.executescript(
            "CREATE TABLE t AS SELECT * FROM topics; DROP TABLE topics;"
            f"ALTER TABLE t RENAME TO topics; UPDATE topics SET {change}"
        )
    assert "no images" in run_expecting_error("replay", bag, "--out", tmp_path / "out")


def test_a_read_error_part_way_is_not_a_complete_result(tmp_path, run, monkeypatch):
    path = write_mcap(tmp_path / "a.mcap", range(8), pixels=create_drifting_frame, chunk_size=1)

    def truncate_bag(_, result):
        if result.frame.number == 2:
            path.write_bytes(b"")

    monkeypatch.setattr("uav_detector.report.positions.Positions.on_frame", truncate_bag)
    status, _, errors = run("replay", path, "--out", tmp_path / "out", "--model", FAKE)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert status == 1 and "only 5 of 8" in errors  # two more had been read ahead
    assert summary["frames"] == 5 and not summary["complete"]


def test_a_pose_far_off_the_earth_gives_no_position(tmp_path, run):
    with BagWriter(tmp_path / "bag") as bag:
        for index in range(4):
            header = builders.build_header(START + index * 10**8, "map")
            bag.write(
                "/image",
                START + index * 10**8,
                builders.build_image(create_drifting_frame(index), header),
            )
            bag.write("/pose", START + index * 10**8, builders.build_pose(header, x=1e300, z=1e300))
    options = ("--camera-pitch", 90, "--field-of-view", 45, "--model", FAKE)
    status, _, errors = run("replay", tmp_path / "bag", "--out", tmp_path / "out", *options)
    assert status == 0 and "no vehicle pose" in errors


def run_with_ulimit(limit, *arguments):
    """Run a command under a `ulimit`, and a cap on its time."""
    command = [
        "bash",
        "-c",
        f'trap "" XFSZ; ulimit {limit}; exec "$@"',
        "",
        sys.executable,
        "-m",
        "uav_detector",
    ]
    return subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize("option", ["--overlay", "--video"])
def test_a_full_disk_prints_one_error_line(tmp_path, option):
    path = write_mcap(tmp_path / "a.mcap", range(12), pixels=create_drifting_frame)
    done = run_with_ulimit(
        "-f 8", "replay", path, "--out", tmp_path / "out", "--model", FAKE, option
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("error: ")


@pytest.mark.parametrize(
    "start", [b"\x89MCAP0\r\n", b"SQLite format 3\0", serialize_image(0, create_noise_frame(0))[:4]]
)
def test_a_zstd_decompression_bomb_is_rejected(tmp_path, start):
    zeros = zstandard.compress(bytes(1 << 24))
    (tmp_path / "a.db3.zstd").write_bytes(zstandard.compress(start) + zeros * 20_000)
    done = run_with_ulimit("-d 1500000 -f 100000", "replay", tmp_path, "--out", tmp_path / "out")
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1


def test_a_kill_leaves_whole_lines_and_a_result_that_can_be_replaced(tmp_path, run):
    path = write_mcap(
        tmp_path / "a.mcap", range(400), "ZSTD", pixels=lambda _: create_drifting_frame(0)
    )
    out, options = tmp_path / "out", ["--out", tmp_path / "out", "--model", FAKE]
    with subprocess.Popen(
        [sys.executable, "-m", "uav_detector", "replay", path, *options]
    ) as process:
        log = out / "sightings.jsonl"
        while not (log.exists() and b'"frames": 10' in log.read_bytes()):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    lines = (out / "detections.jsonl").read_text().splitlines()
    assert [json.loads(line)["frame"] for line in lines][:3] == [0, 1, 2]
    assert run("replay", write_mcap(path, [0]), *options, "--overwrite")[0] == 0


def test_truth_for_another_frame_size_is_not_scored(tmp_path, run):
    truth = {
        "categories": [{"id": 1, "name": "person"}],
        "images": [{"id": 1, "file_name": "frame_0.png", "width": 320, "height": 256}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [61, 59, 6, 11]}],
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    options = ("--out", tmp_path / "out", "--truth", tmp_path / "truth.json", "--model", FAKE)
    _, printed, errors = run(
        "replay", write_mcap(tmp_path / "a.mcap", [0], pixels=create_drifting_frame), *options
    )
    assert "mAP50" not in printed and "as 320 x 256, and it is 640 x 512" in errors


def test_scoring_takes_under_5_kb_a_frame():
    rng = np.random.default_rng(0)

    def measure_peak_memory(count):
        tracemalloc.start()
        spool, truth = DetectionSpool(), []
        for number in range(count):
            corners = rng.uniform(0, 600, (500, 2))
            boxes = np.c_[corners, corners + 20]
            spool.append(
                number, build_detections(boxes, rng.random(500), rng.integers(3, size=500))
            )
            truth.append(build_labels(boxes[:10], spool[number].class_ids[:10]))
        assert (
            assess_detections("", spool.values, "abc", truth, "abc", 0.5).accuracy.overall.recall
            > 0.4
        )
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert (-measure_peak_memory(50) + measure_peak_memory(250)) / 200 < 5000
