"""A visible-light model's accuracy against its time, by working size and with tiling.

Usage: python benchmarks/sizes.py VISDRONE [--split holdout] [--only accuracy|time]
"""

import argparse
import resource
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from timing import time_calls

from uav_detector import Detector
from uav_detector.datasets.loading import load_dataset
from uav_detector.evaluation.accuracy import SCORING_CONFIDENCE, score_detections
from uav_detector.evaluation.stress import build_mosaic
from uav_detector.imaging.files import read_image

SETTINGS = [(640, "never"), (960, "never"), (1280, "never"), (1600, "never"), (640, "always")]


def measure_map50(model, images, truth, limit=500, **options):
    detector = Detector(model, SCORING_CONFIDENCE, max_detections=limit, **options)
    detections = [detector(image) for image in images]
    return (
        100 * score_detections(detections, truth, detector.class_names, limit=limit).overall.map50
    )


def measure_milliseconds(detector, image, repeats):
    return np.median(time_calls(detector, [image] * (repeats + 1))[1:])


def report_accuracy(model, samples):
    images, truth = (
        [read_image(sample.path) for sample in samples],
        [sample.labels for sample in samples],
    )
    for size, tiling in SETTINGS:
        print(
            f"size {size}, tiling {tiling}: "
            f"mAP50 {measure_map50(model, images, truth, size=size, tiling=tiling):.1f}",
            flush=True,
        )


def report_mosaic_accuracy(model, samples):
    by_shape = defaultdict(list)
    for sample in samples:
        image = read_image(sample.path)
        by_shape[image.shape].append((image, sample.labels))
    groups = [group[i : i + 4] for group in by_shape.values() for i in range(0, len(group) - 3, 4)]
    singles = list(zip(*(pair for group_of_four in groups for pair in group_of_four), strict=True))
    joined = list(
        zip(
            *(build_mosaic(*zip(*group_of_four, strict=True)) for group_of_four in groups),
            strict=True,
        )
    )
    print(f"{4 * len(groups)} single images: mAP50 {measure_map50(model, *singles):.1f}")
    for tiling, limit in (("always", 2000), ("always", 500), ("never", 2000)):
        map50 = measure_map50(model, *joined, limit, tiling=tiling)
        print(f"their mosaics, tiling {tiling}, up to {limit} boxes: mAP50 {map50:.1f}", flush=True)


def report_timing(model, image):
    detector = Detector(model)
    for shape in ((1920, 1080), (3840, 2160), (7680, 4320)):
        large = np.ascontiguousarray(np.tile(image, (6, 6, 1))[: shape[1], : shape[0]])
        print(
            f"{shape} by default: {measure_milliseconds(detector, large, 2):.0f} ms, "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000} MB"
        )
    for size, tiling in SETTINGS:
        print(
            f"size {size}, tiling {tiling}: "
            f"{measure_milliseconds(Detector(model, size=size, tiling=tiling), image, 7):.0f} ms"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="visible")
    parser.add_argument("--split", default="holdout", help="for the sizes; mosaics use val")
    parser.add_argument("--only", choices=["accuracy", "mosaics", "time"])
    arguments = parser.parse_args()
    validation = load_dataset(arguments.data, "val").samples
    if arguments.only in (None, "time"):
        report_timing(arguments.model, cv2.resize(read_image(validation[0].path), (1360, 765)))
    if arguments.only in (None, "accuracy"):
        report_accuracy(arguments.model, load_dataset(arguments.data, arguments.split).samples)
    if arguments.only in (None, "mosaics"):
        report_mosaic_accuracy(arguments.model, validation)


if __name__ == "__main__":
    main()
