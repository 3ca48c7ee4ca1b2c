"""Replay of a JPEG bag with tracks, positions and sightings, beside the bare detector's rate; and
its memory at 1,000 and 10,000 frames.

Usage: python benchmarks/replay.py HIT_UAV [--only throughput|memory]
"""

import argparse
import tempfile
from pathlib import Path

from panning import PITCH, RATE, Pan
from replay_process import time_replay
from timing import time_calls

from uav_detector import Detector
from uav_detector.bags.types import BAG_TYPES
from uav_detector.bags.writer import START_NS, BagWriter
from uav_detector.sim.messages import build_messages


def run_replay(pan, frames):
    with tempfile.TemporaryDirectory() as directory:
        with BagWriter(Path(directory, "in")) as bag:
            for index in range(frames):
                time_ns = START_NS + index * 10**9 // RATE
                for topic, message in build_messages(
                    pan.render_sample(index), time_ns, BAG_TYPES, True
                ).items():
                    bag.write(topic, time_ns, message)
        return time_replay(Path(directory, "in"), "--camera-pitch", str(PITCH))


def measure_detector_rate(pan, frames):
    images = (pan.render_sample(index).image for index in range(0, frames, 5))
    times = time_calls(Detector("infrared"), images)
    return 1000 * len(times) / sum(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["throughput", "memory"])
    parser.add_argument("--frames", type=int, default=2000, help="for the throughput")
    arguments = parser.parse_args()
    pan, frames = Pan(arguments.data), arguments.frames
    if arguments.only != "memory":
        before, (summary, seconds, _) = measure_detector_rate(pan, frames), run_replay(pan, frames)
        bare, rate = (before + measure_detector_rate(pan, frames)) / 2, summary["frames_per_second"]
        print(f"{summary['positions']['frames_placed']} frames placed, {summary['sightings']}")
        print(f"bare {bare:.1f} frames a second; replay {rate} ({rate / bare:.0%})", end="; ")
        print(f"with start-up and report {frames / seconds:.1f} ({frames / seconds / bare:.0%})")
    if arguments.only != "throughput":
        for frames in (1000, 10_000):
            print(f"{frames} frames: peak {run_replay(pan, frames)[2]:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
