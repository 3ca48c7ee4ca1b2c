"""Accuracy on HIT-UAV's validation frames as they are, and re-expressed as raw counts.

Usage: python benchmarks/raw_thermal.py HIT_UAV MODEL
"""

import sys
from pathlib import Path

import numpy as np

from uav_detector import Detector
from uav_detector.datasets.loading import load_dataset
from uav_detector.evaluation.accuracy import SCORING_CONFIDENCE, score_detections
from uav_detector.evaluation.stress import simulate_raw_counts
from uav_detector.imaging.conversion import to_model_input
from uav_detector.imaging.files import read_image

dataset, rng = load_dataset(Path(sys.argv[1]), "val"), np.random.default_rng(0)
detector, truth = (
    Detector(sys.argv[2], SCORING_CONFIDENCE),
    [sample.labels for sample in dataset.samples],
)
images = [to_model_input(read_image(sample.path), 1) for sample in dataset.samples]
for name, frames in (
    ("8-bit", images),
    ("raw", (simulate_raw_counts(image, rng) for image in images)),
):
    accuracy = score_detections([detector(frame) for frame in frames], truth, dataset.class_names)
    print(f"{name}: mAP50 {100 * accuracy.overall.map50:.1f}")
