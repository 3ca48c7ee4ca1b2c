"""Bags written by other libraries, for the readers to be held against."""

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2

from uav_detector.bags.types import get_ros1_typestore, get_ros2_typestore

from support import builders
from support.fake import target_frame

IMAGE = "sensor_msgs/msg/Image"
START = 1_600_000_000 * 10**9


def create_noise_frame(index):
    return np.random.default_rng(index).integers(256, size=(128, 160), dtype=np.uint8)


def create_drifting_frame(index):
    return np.roll(target_frame(), 4 * index, 1)


def serialize_image(index, pixels, ros1=False):
    message = builders.build_image(pixels, builders.build_header(START + index * 10**8, "camera"))
    if ros1:
        return bytes(
            get_ros2_typestore().cdr_to_ros1(
                get_ros2_typestore().serialize_cdr(message, IMAGE), IMAGE
            )
        )
    return bytes(get_ros2_typestore().serialize_cdr(message, IMAGE))


def write_mcap(
    path,
    indices,
    compression="NONE",
    ros1=False,
    topic="/image",
    pixels=create_noise_frame,
    chunk_size=10**7,
    times=None,
):
    with path.open("wb") as file:
        mcap = McapWriter(file, chunk_size=chunk_size, compression=CompressionType[compression])
        mcap.start("ros1" if ros1 else "ros2")
        schema = mcap.register_schema(
            "sensor_msgs/Image" if ros1 else IMAGE, "ros1msg" if ros1 else "ros2msg", b""
        )
        channel = mcap.register_channel(topic, "ros1" if ros1 else "cdr", schema)
        for index in indices:
            time_ns = times[index] if times else START + index * 10**8
            mcap.add_message(channel, time_ns, serialize_image(index, pixels(index), ros1), 0)
        mcap.finish()
    return path


def write_rosbag2(path, count, compression=None, storage="SQLITE3"):
    bag = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        bag.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with bag:
        connection = bag.add_connection("/image", IMAGE, typestore=get_ros2_typestore())
        for index in range(count):
            bag.write(
                connection, START + index * 10**8, serialize_image(index, create_noise_frame(index))
            )
    return path


def write_rosbag1(path, count, compression=None):
    bag = rosbag1.Writer(path)
    if compression:
        bag.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with bag:
        connection = bag.add_connection("/image", IMAGE, typestore=get_ros1_typestore())
        for index in range(count):
            bag.write(
                connection,
                START + index * 10**8,
                serialize_image(index, create_noise_frame(index), ros1=True),
            )
    return path
