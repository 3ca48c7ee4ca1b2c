"""Sightings on random flights with true boxes, and the time that association takes.

Usage: python benchmarks/sightings.py [FLIGHTS] [FIRST_SEED]
"""

import sys

import numpy as np
from timing import time_calls

from uav_detector.core.detections import Detections
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.world import Fix
from uav_detector.sightings.observation import ObservedFrame
from uav_detector.sightings.store import SightingStore
from uav_detector.sim.random_flights import RandomFlight, summarise_outcomes

SIZE, METRES_PER_PIXEL, RATE, SPEED = (640, 512), 0.08, 30, 10.0


def generate_line_frames(remembered, timed):
    """Photos of `remembered` targets, 8 m apart, followed by `timed` video frames."""
    telemetry, image = Telemetry(), np.zeros(SIZE[::-1], np.uint8)
    geolocator = Geolocator.from_telemetry(telemetry, GeoSettings(camera_pitch=90))
    camera_model = CameraModel(*SIZE, np.array([[625.0, 0, 320], [0, 625, 256], [0, 0, 1]]))
    photos = remembered // 5
    times = np.r_[np.arange(photos) * 4.0, photos * 4 + np.arange(timed) / RATE]
    for time in times.tolist():
        east = time * SPEED
        for stamp in (time - 0.01, time + 0.01):
            telemetry.add_pose(stamp, np.array([stamp * SPEED, 0, 50]), np.eye(4)[3])
        telemetry.fixes.append(Fix(time, True, 0.001, east / 111_319.5, 50, 0.8))
        targets = np.arange(np.ceil((east - 19.9) / 8), (east + 19.9) / 8).astype(int)
        pixels = np.column_stack([320 + 0 * targets, 256 - (8 * targets - east) / METRES_PER_PIXEL])
        ground = geolocator.locate_pixels(pixels, time, camera_model, SIZE)
        boxes = np.hstack([pixels - 5, pixels + 5])
        detections = Detections(boxes, np.full(len(boxes), 0.8), np.zeros(len(boxes), int))
        live_ids = set(targets.tolist())
        yield ObservedFrame(time, image, detections, ["person"], targets, live_ids, ground)


def measure_association(remembered=10_000, timed=1500):
    store, frames = SightingStore(), list(generate_line_frames(remembered, timed))
    times = time_calls(lambda frame: store.update("", frame), frames)[-timed:]
    print(
        f"association, 5 targets in view and {len(store.sightings)} remembered: "
        f"mean {np.mean(times):.2f} ms, p99 {np.percentile(times, 99):.2f} ms"
    )


def main(flights=300, first_seed=1000):
    for name, count in (("mixed", flights), ("clean", flights // 5)):
        seeds = range(first_seed, first_seed + count)
        summary = summarise_outcomes(
            [RandomFlight(seed, name == "clean").simulate_flight() for seed in seeds]
        )
        print(f"{count} {name} flights:", ", ".join(f"{k} {v:.3f}" for k, v in summary.items()))
    measure_association()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
