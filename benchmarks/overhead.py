"""The node's own time on a frame outside the network, with many tracked and geolocated targets.

Usage: python benchmarks/overhead.py HIT_UAV [--cpu-time] [--targets 5 50 300] [--candidates 3]

The node's runner and publishers run in this process with the default settings, and a listener in
another. People on a grid replace the network's output, so that their number is known. The
detector's resizing and NMS are counted.
"""

import argparse
import gc
import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import rclpy
from panning import PITCH, PIXELS_PER_FRAME, RATE, Pan

from uav_detector import Detector
from uav_detector.candidates.store import CandidateStore
from uav_detector.core.model_files import find_model
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.inference.backends.base import Backend, BackendInfo
from uav_detector.messages.reading import RAW, FrameReader
from uav_detector.messages.telemetry import feed_telemetry
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.ros.destinations import Destinations
from uav_detector.ros.parameters import Settings
from uav_detector.ros.types import ROS_TYPES
from uav_detector.runner import Runner
from uav_detector.sim.messages import build_messages
from uav_detector.sinks.base import Sink

WARM_UP_FRAMES = 30
TELEMETRY = {"pose": "geometry_msgs/msg/PoseStamped", "fix": "sensor_msgs/msg/NavSatFix"}
TELEMETRY |= {"camera_info": "sensor_msgs/msg/CameraInfo"}
LISTENER = """
import rclpy, vision_msgs.msg as v
rclpy.init(); node = rclpy.create_node("listener")
node.create_subscription(v.Detection2DArray, "/bench/detections", len, 10, raw=True)
rclpy.spin(node)
"""


class CrowdBackend(Backend):
    identity = BackendInfo("none", "cpu", "fp32")

    def __init__(self, count):
        column_count = round(count**0.5)
        rows, column_indices = np.divmod(np.arange(count), column_count)
        self.x, self.y = (
            (column_indices + 0.5) * 640 / column_count,
            (rows + column_indices / column_count) * 512,
        )
        self.y /= rows.max() + 1
        self.rng, self.index = np.random.default_rng(0), 0

    def run_batch(self, frames, min_score=0.0):
        count = len(self.x) if frames.shape[2] == 640 else 0  # other pyramid levels are empty
        centres = np.array([self.x, (self.y + PIXELS_PER_FRAME * self.index) % 512])[:, :count]
        scores, half = np.zeros((3, count), np.float32), np.array([[5], [8]])
        scores[0] = self.rng.uniform(0.7, 0.9, count)
        return [(np.vstack([centres - half, centres + half]).astype(np.float32), scores)]


class TimedDetector(Detector):
    def find(self, *arguments, **options):
        start_time = self.clock()
        detections = super().find(*arguments, **options)
        self.seconds = self.clock() - start_time
        return detections


class TimestampSink(Sink):
    def __init__(self, clock):
        self.clock = clock

    def on_detections(self, result):
        self.timestamp = self.clock()


def measure_overhead(pan, node, settings, target_count, frame_count, clock):
    crowd, telemetry = CrowdBackend(target_count), Telemetry()
    detector = TimedDetector.from_backend(crowd, find_model("infrared").card)
    detector.clock = clock
    geolocator = Geolocator.from_telemetry(telemetry, settings.geo)
    config = PipelineConfig(detector, geolocator, candidates=settings.candidates)
    destinations, published = Destinations(node, settings, "/image"), TimestampSink(clock)
    outputs, *other_sinks = destinations.sinks
    runner = Runner(
        Pipeline(config),
        [outputs, published, *other_sinks],
        destinations.store,
        "/image",
        CandidateStore(settings.candidates),
    )
    reader, times, located_counts = FrameReader(telemetry), [], []
    for crowd.index in range(frame_count):
        stamp = 10**18 + crowd.index * 10**9 // RATE
        *reports, image = build_messages(
            pan.render_sample(crowd.index), stamp, ROS_TYPES, False
        ).values()
        for (role, type_name), report in zip(TELEMETRY.items(), reports, strict=True):
            feed_telemetry(telemetry, role, type_name, report, stamp)
        start_time = clock()
        result = runner.process(next(reader.read(image, RAW, stamp))())
        times.append((clock() - start_time, published.timestamp - start_time, detector.seconds))
        radii = result.projection.radii if result.projection else []
        located_counts.append(np.isfinite(radii).sum())
    runner.close(0)
    destinations.close()
    total, until_published, in_detector = 1000 * np.array(times[WARM_UP_FRAMES:]).T
    print(
        f"{np.median(located_counts):.0f} geolocated targets: {np.median(total):.2f} ms a frame "
        f"(mean {total.mean():.2f}, p99 {np.percentile(total, 99):.1f}); detections published "
        f"after {np.median(until_published):.2f}; resizing and NMS {np.median(in_detector):.2f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--targets", type=int, nargs="+", default=[5, 50, 300])
    parser.add_argument("--frames", type=int, default=600)
    parser.add_argument("--candidates", type=int, default=Settings().candidates.candidates)
    parser.add_argument("--cpu-time", action="store_true", help="on one thread, for a busy machine")
    arguments = parser.parse_args()
    if arguments.cpu_time:
        cv2.setNumThreads(1)
    clock = time.thread_time if arguments.cpu_time else time.perf_counter
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID="17")
    rclpy.init(args=["", "--ros-args", "--log-level", "warn"])
    pan, node = Pan(arguments.data), rclpy.create_node("bench")
    settings = Settings().with_values({"camera_pitch": PITCH, "candidates": arguments.candidates})
    gc.freeze()  # as the node does
    with subprocess.Popen([sys.executable, "-c", LISTENER]) as listener:
        try:
            for target_count in arguments.targets:
                measure_overhead(pan, node, settings, target_count, arguments.frames, clock)
        finally:
            listener.kill()


if __name__ == "__main__":
    main()
