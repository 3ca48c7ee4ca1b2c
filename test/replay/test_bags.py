import os
import shutil
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from uav_detector.bags import topics, writer
from uav_detector.bags.reader import Bag
from uav_detector.bags.types import BAG_TYPES, get_ros2_typestore
from uav_detector.bags.writer import BagWriter
from uav_detector.core.errors import BagError, FrameError
from uav_detector.sources.bag.source import BagSource

from support import builders
from support.bags import (
    START,
    create_noise_frame,
    serialize_image,
    write_mcap,
    write_rosbag1,
    write_rosbag2,
)
from support.samples import build_detections

COUNT = 40
FORMS = {
    "mcap": lambda directory: write_mcap(directory / "a.mcap", range(COUNT)),
    "mcap zstd chunks": lambda directory: write_mcap(directory / "a.mcap", range(COUNT), "ZSTD"),
    "mcap lz4 chunks": lambda directory: write_mcap(directory / "a.mcap", range(COUNT), "LZ4"),
    "mcap ros1": lambda directory: write_mcap(directory / "a.mcap", range(COUNT), ros1=True),
    "mcap zstd file": lambda directory: (
        write_rosbag2(directory / "b", COUNT, "FILE", "MCAP") / "b.mcap.zstd"
    ),
    "sqlite": lambda directory: write_rosbag2(directory / "b", COUNT) / "b.db3",
    "sqlite zstd file": lambda directory: (
        write_rosbag2(directory / "b", COUNT, "FILE") / "b.db3.zstd"
    ),
    "sqlite zstd messages": lambda directory: (
        write_rosbag2(directory / "b", COUNT, "MESSAGE") / "b.db3"
    ),
    "ros1": lambda directory: write_rosbag1(directory / "a.bag", COUNT),
    "ros1 lz4": lambda directory: write_rosbag1(directory / "a.bag", COUNT, "LZ4"),
}


def count_frames(path):
    """How many frames there are, once each is checked, and the warnings."""
    with Bag(path) as bag:
        frames = list(BagSource(bag, topics.select_image_topic(bag, None)).read())
    for index, frame in enumerate(frames):
        assert frame.stamp_ns == frame.time_ns == START + index * 10**8
        assert np.array_equal(frame.image, create_noise_frame(index))
    return len(frames), " ".join(bag.warnings)


@pytest.mark.parametrize("format_name", FORMS)
def test_an_intact_bag_is_read_as_a_file_and_as_a_directory(tmp_path, format_name):
    file = FORMS[format_name](tmp_path)
    assert count_frames(file) == count_frames(file.parent) == (COUNT, "")


def test_ros1_bz2(tmp_path):
    assert count_frames(write_rosbag1(tmp_path / "a.bag", 3, "BZ2")) == (3, "")


@pytest.mark.parametrize("format_name", FORMS)
@pytest.mark.parametrize("share", [0.35, 0.8])
def test_a_truncated_bag_gives_the_frames_before_the_truncation(tmp_path, format_name, share):
    file = FORMS[format_name](tmp_path)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    count, warnings = count_frames(file)
    # A compressed block that the cut falls in is lost whole; it holds up to seven of these frames.
    lost = 8 if "chunks" in format_name or "file" in format_name or "lz4" in format_name else 2
    assert share * COUNT - lost <= count < COUNT and "cut off" in warnings


def test_zero_padding_after_truncation_yields_no_frame(tmp_path):
    file = FORMS["mcap"](tmp_path)
    whole = file.read_bytes()
    cut = whole.index(serialize_image(20, create_noise_frame(20))) - 31
    file.write_bytes(whole[:cut] + bytes(len(whole) - cut))
    count, warnings = count_frames(file)
    assert count == 20 and "cut off" in warnings


def test_messages_still_in_the_write_ahead_log_are_read(tmp_path):
    write_rosbag2(tmp_path / "live", 2)
    with closing(sqlite3.connect(tmp_path / "live" / "live.db3")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(
            "INSERT INTO messages VALUES (3, 1, ?, ?)",
            (START + 2 * 10**8, serialize_image(2, create_noise_frame(2))),
        )
        database.commit()
        shutil.copytree(tmp_path / "live", tmp_path / "cut")
    before = {path: path.read_bytes() for path in (tmp_path / "cut").iterdir()}
    assert count_frames(tmp_path / "cut")[0] == 3
    assert {path: path.read_bytes() for path in (tmp_path / "cut").iterdir()} == before


def test_the_oldest_sqlite_schema(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db3")) as database:
        database.execute(
            "CREATE TABLE topics (id INTEGER PRIMARY KEY, name, type, serialization_format)"
        )
        database.execute(
            "CREATE TABLE messages (id INTEGER PRIMARY KEY, topic_id, timestamp, data)"
        )
        database.execute("INSERT INTO topics VALUES (1, '/image', 'sensor_msgs/Image', 'cdr')")
        database.execute(
            "INSERT INTO messages VALUES (1, 1, ?, ?)",
            (START, serialize_image(0, create_noise_frame(0))),
        )
        database.commit()
    assert count_frames(tmp_path) == (1, "")


def test_split_parts_are_read_in_order_and_a_missing_one_is_noticed(tmp_path):
    for part in range(12):
        write_mcap(tmp_path / f"flight_{part}.mcap", [2 * part, 2 * part + 1])
    (tmp_path / "metadata.yaml").write_text("rosbag2_bagfile_information: {message_count: 24}")
    assert count_frames(tmp_path) == count_frames(tmp_path / "metadata.yaml") == (24, "")
    (tmp_path / "flight_11.mcap").unlink()
    assert count_frames(tmp_path) == (22, "the bag declares 24 messages, and only 22 could be read")


@pytest.fixture(scope="module")
def small_bags(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bags")
    tiny = write_mcap(
        directory / "a.mcap", range(3), pixels=lambda index: create_noise_frame(index)[:4, :4]
    )
    files = [
        tiny,
        write_rosbag1(directory / "a.bag", 1),
        write_rosbag2(directory / "b", 1) / "b.db3",
    ]
    return directory, [file.read_bytes() for file in files]


@settings(max_examples=300)
@given(st.integers(0, 2), st.floats(0, 1), st.binary(min_size=1, max_size=8))
def test_damage_anywhere_gives_frames_or_a_bag_error(small_bags, which, where, junk):
    directory, contents = small_bags
    data, at = contents[which], int(where**2 * len(contents[which]))
    (directory / "damaged").write_bytes(data[:at] + junk + data[at + len(junk) :])
    with suppress(BagError), Bag(directory / "damaged") as bag:
        assert len(list(BagSource(bag, topics.select_image_topic(bag, None)).read())) <= 3


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("Detection2DArray", "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"),
        ("Detection3DArray", "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018"),
        ("VisionInfo", "95d3116a17484ad91c9a2686e1d54890bbfc3ff6c6a2de137738c4950d45d284"),
        ("LabelInfo", "3d37df4015cdf660cc851c51897f2acd957e1ca6205ba0a99aebffb9406b0783"),
    ],
)
def test_definitions_have_the_real_type_hashes(name, digest):
    assert get_ros2_typestore().hash_rihs01(f"vision_msgs/msg/{name}") == f"RIHS01_{digest}"


def test_written_bags_have_the_metadata_that_humble_parses(tmp_path):
    path = tmp_path / "flight #2?" / "bag"
    with writer.BagWriter(path) as bag:
        bag.write(
            "/d",
            5,
            builders.build_detection_array(build_detections([]), [], builders.build_header(5, "")),
        )
    metadata = yaml.safe_load((path / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    assert (
        metadata["storage_identifier"] == "sqlite3"
        and (path / metadata["files"][0]["path"]).exists()
    )
    assert isinstance(
        metadata["topics_with_message_count"][0]["topic_metadata"]["offered_qos_profiles"], str
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("bare-mcap", "several image topics"),
        ("ros1-mono8", "several image topics"),
        ("short-image", "no frame of|several image topics"),
        ("zstd", "no images"),
        ("no-metadata", "no images"),
        ("services", "no images"),
        ("empty", "no images"),
    ],
)
def test_real_bags_name_the_cause(real_data, name, cause):
    with Bag(real_data / "bags" / name) as bag, pytest.raises((BagError, FrameError), match=cause):
        assert not bag.warnings
        BagSource(bag, topics.select_image_topic(bag, None)).detect_modality()


@pytest.mark.parametrize("name", ["bare-mcap", "ros1-mono8"])
def test_real_bags_give_every_frame(real_data, name):
    with Bag(real_data / "bags" / name) as bag:
        cameras = [
            BagSource(bag, topic) for topic in topics.filter_by_type(bag, topics.IMAGE_TYPES)
        ]
        assert len(cameras) == 2 and all(
            len(list(camera.read())) == camera.count for camera in cameras
        )


@pytest.mark.parametrize("directory_name", ["flights", "100% #2"])
def test_only_a_path_with_a_uri_character_needs_a_symlink(tmp_path, monkeypatch, directory_name):
    if directory_name == "flights":
        monkeypatch.setattr(os, "symlink", None)  # as on Windows without the privilege
    path = tmp_path / directory_name / "bag"
    with BagWriter(path) as writer:
        writer.write("/text", 1, BAG_TYPES.create_message("std_msgs/String"))
    with Bag(path) as bag:
        assert len(list(bag.read_records(*bag.counts))) == 1 and not bag.warnings
