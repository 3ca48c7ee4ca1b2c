"""The bit rates of the node's image and detection topics, from message sizes on real frames.

Usage: python benchmarks/bandwidth.py HIT_UAV VISDRONE      (needs rclpy)
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from uav_detector import Detector
from uav_detector.datasets.loading import load_dataset
from uav_detector.frame import Frame
from uav_detector.imaging.files import encode_image, read_image
from uav_detector.messages.detection_arrays import serialize_detections_2d
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.ros.overlay import draw_overlay

FRAME_COUNT, CAMERA_RATE = 20, 10
# overlay_rate, overlay_size and overlay_quality
OVERLAY_SETTINGS = [(10, None, 80), (5, 640, 60), (2, 640, 50), (2, 480, 40), (1, 320, 40)]


def process_frames(model, directory, size):
    samples = load_dataset(directory, "val").samples
    pipeline = Pipeline(PipelineConfig(Detector(model), still_images=True))
    for index in np.linspace(0, len(samples) - 1, FRAME_COUNT).astype(int):
        yield pipeline.process(Frame(cv2.resize(read_image(samples[index].path), size)))


def print_bit_rate(name, rate, byte_counts):
    print(f"{name:<48}{np.mean(byte_counts) * rate * 8 / 1000:>10,.0f} kbit/s")


def main(hit_uav, visdrone):
    for model, directory, size in (
        ("infrared", hit_uav, (640, 512)),
        ("visible", visdrone, (1920, 1080)),
    ):
        results = list(process_frames(model, directory, size))
        print(f"{model}, {size}, {np.mean([len(r.detections) for r in results]):.0f} boxes a frame")
        print_bit_rate("overlay", CAMERA_RATE, [r.annotated.nbytes for r in results])
        for rate, max_size, quality in OVERLAY_SETTINGS:
            jpegs = [encode_image(draw_overlay(r, max_size), quality=quality) for r in results]
            name = f"overlay/compressed {rate} Hz, size {max_size}, q {quality}"
            print_bit_rate(name, rate, list(map(len, jpegs)))
        messages = [
            serialize_detections_2d(r.detections, r.class_names, 0, "camera", r.track_ids)
            for r in results
        ]
        print_bit_rate("detections", CAMERA_RATE, list(map(len, messages)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
