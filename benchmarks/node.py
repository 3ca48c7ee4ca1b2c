"""The node's latency, overhead and memory, with a camera in another process.

Usage: python benchmarks/node.py HIT_UAV [--only latency] [--seconds 30] [--frames 20000]
"""

import argparse
import array
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import rclpy
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from uav_detector import Detector
from uav_detector.datasets.loading import load_dataset
from uav_detector.frame import Frame
from uav_detector.imaging.conversion import to_model_input
from uav_detector.imaging.files import encode_image, read_image
from uav_detector.messages import building
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.ros.types import ROS_TYPES

MODEL = "infrared"
RATE = 120


class NodeHarness:
    def __init__(self, frames, **parameters):
        parameters = {"model": MODEL} | parameters
        options = [word for pair in parameters.items() for word in ("-p", "{}:={}".format(*pair))]
        command = [sys.executable, "-m", "uav_detector.ros.detector_node", "--ros-args", *options]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        self.node, self.latencies, self.sent = rclpy.create_node("bench"), [], 0
        self.executor = rclpy.executors.SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.frames = frames
        self.camera = self.node.create_publisher(type(frames[0]), "image", 5)
        self.node.create_subscription(
            Detection2DArray, "uav_detector/detections", self.on_detections, 10
        )
        while len(self.latencies) < 30:
            self.publish_frame()
            self.spin_for(0.1)
        self.spin_for(0.5)
        self.latencies.clear()

    def on_detections(self, message):
        stamp = message.header.stamp
        self.latencies.append((time.time_ns() - stamp.sec * 10**9 - stamp.nanosec) / 1e6)

    def publish_frame(self):
        frame = self.frames[self.sent % len(self.frames)]
        self.sent += 1
        frame.header.stamp.sec, frame.header.stamp.nanosec = divmod(time.time_ns(), 10**9)
        self.camera.publish(frame)

    def spin_for(self, seconds):
        end = time.monotonic() + seconds
        while (remaining := end - time.monotonic()) > 0:
            self.executor.spin_once(timeout_sec=remaining)

    def measure_round_trip(self):
        messages = len(self.latencies)
        self.publish_frame()
        while len(self.latencies) == messages:
            self.executor.spin_once(timeout_sec=1)
        return self.latencies[-1]

    def get_memory_mb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024 / 1e6

    def close(self):
        self.process.terminate()
        self.process.wait()
        self.node.destroy_node()


def build_raw_image(images):
    return [building.build_image(ROS_TYPES, image, Header()) for image in images]


def time_call(function, *arguments):
    start_time = time.perf_counter()
    function(*arguments)
    return 1000 * (time.perf_counter() - start_time)


def measure_overhead(images, frame_count):
    """The node and a bare pipeline alternate on the same frames, on one thread each."""
    bench, pipeline = (
        NodeHarness(build_raw_image(images), threads=1),
        Pipeline(PipelineConfig(Detector(MODEL, threads=1))),
    )
    pairs = [
        (
            time_call(
                pipeline.process, Frame(images[bench.sent % len(images)], index * 50_000_000)
            ),
            bench.measure_round_trip(),
        )
        for index in range(frame_count)
    ]
    bare, live = np.median(pairs, 0)
    print(
        f"pipeline {bare:.1f} ms, publish to detection {live:.1f} ms: ROS adds {live - bare:.1f} ms"
    )
    bench.close()


def measure_overload(images, seconds):
    """One thread, so that the camera is faster than the model on any machine."""
    detector = Detector(MODEL, threads=1)
    inference = np.median([time_call(detector, image) for image in images])
    bench, start_time = NodeHarness(build_raw_image(images), threads=1), time.monotonic()
    for tick in range(1, RATE * seconds):
        bench.publish_frame()
        bench.spin_for(start_time + tick / RATE - time.monotonic())
    first, second = (np.percentile(half, 99) for half in np.array_split(bench.latencies, 2))
    print(
        f"{RATE} Hz camera, inference {inference:.1f} ms, "
        f"{len(bench.latencies) / seconds:.0f} frames a second: "
        f"p99 {first:.0f} ms in the first half and {second:.0f} ms in the second"
    )
    bench.close()


def measure_overlap(images):
    """Full-HD JPEG frames at 100 Hz. Any rate cap disables prefetching."""
    large = [encode_image(cv2.resize(to_model_input(image, 3), (1920, 1080))) for image in images]
    frames = [CompressedImage(format="jpeg", data=array.array("B", data)) for data in large]
    for label, cap in (("sequential", 999.0), ("prefetched", 0.0)) * 2:
        options = {"model": "nano-infrared", "threads": 1, "tiling": "never", "max_rate": cap}
        bench, start_time = NodeHarness(frames, **options), time.monotonic()
        for tick in range(1, 100 * 5):
            bench.publish_frame()
            bench.spin_for(start_time + tick / 100 - time.monotonic())
        print(
            f"decoding {label}: {len(bench.latencies) / 5:.0f} frames a second, "
            f"{np.median(bench.latencies):.0f} ms from publish to detection"
        )
        bench.close()


def measure_memory(images, frames, threads):
    bench = NodeHarness(build_raw_image(images), threads=threads)
    sizes = []
    for count in (500, frames):
        for _ in range(count):
            bench.measure_round_trip()
        sizes.append(bench.get_memory_mb())
    print(f"memory: {sizes[0]:.0f} MB after warm-up, and {sizes[1]:.0f} MB {frames} frames later")
    bench.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=20_000)
    parser.add_argument("--seconds", type=int, default=30, help="of the overloaded run")
    parser.add_argument("--threads", type=int, default=0, help="for the memory run")
    parser.add_argument("--only", choices=["latency", "overlap", "memory"])
    arguments = parser.parse_args()
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID="17")
    rclpy.init(args=[])
    samples = load_dataset(arguments.data, "val").samples[::3]
    images = [to_model_input(read_image(sample.path), 1) for sample in samples]
    if arguments.only in (None, "latency"):
        measure_overhead(images, min(arguments.frames, 400))
        measure_overload(images, arguments.seconds)
    if arguments.only in (None, "overlap"):
        measure_overlap(images)
    if arguments.only in (None, "memory"):
        measure_memory(images, arguments.frames, arguments.threads)


if __name__ == "__main__":
    main()
