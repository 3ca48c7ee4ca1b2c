"""Label-preserving transformations for robustness tests."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.datasets.labels import Labels, Sample
from uav_detector.imaging.files import read_image_size


def simulate_raw_counts(image: Array, rng: Generator) -> Array:
    """Simulate raw counts from an 8-bit frame: random offset, gain, noise and stuck pixels."""
    gain = np.exp(rng.uniform(np.log(1), np.log(40)))
    counts = rng.uniform(1000, 30_000) + gain * (
        image + rng.normal(0, rng.uniform(0, 2), image.shape)
    )
    counts.flat[rng.integers(image.size, size=60)] = rng.choice([0, 65535], 60)
    if rng.random() < 0.25:  # degrees Celsius, with NaN for the dead pixels
        return np.asarray(np.where(counts == 0, np.nan, counts / 100 - 273.15), np.float32)
    return np.asarray(counts.round(), np.uint16)


def build_mosaic(images: Sequence[Array], labels: Sequence[Labels]) -> tuple[Array, Labels]:
    """Four images of one size as a 2 x 2 frame."""
    height, width = images[0].shape[:2]
    shifts = np.array([(x, y, x, y) for y in (0, height) for x in (0, width)], np.float32)
    return cv2.vconcat(
        [cv2.hconcat(images[:2]), cv2.hconcat(images[2:])]
    ), Labels.concatenate_shifted(labels, shifts)


def transpose_sample(sample: Sample) -> Sample:
    """Transpose the image and its labels, so that upright people become horizontal."""
    labels, transposed_columns = sample.labels, [1, 0, 3, 2]
    labels = replace(
        labels,
        boxes=labels.boxes[:, transposed_columns],
        ignored=labels.ignored[:, transposed_columns],
    )
    return Sample(sample.path, labels, lambda path: cv2.transpose(sample.read(path)))


def enlarge_samples(sample: Sample, factor: int) -> Sample | None:
    """Zoom in on the first object by `factor`. Returns None if `sample` has no object."""
    labels, size = sample.labels, np.array(read_image_size(sample.path)[:2])
    if not len(labels.boxes):
        return None
    extent = size // factor
    corner = (
        (geometry.compute_centres(labels.boxes)[0] - extent / 2).clip(0, size - extent).astype(int)
    )

    def read_enlarged(path: Path) -> Array:
        (left, top), (right, bottom) = corner, corner + extent
        region = sample.read(path)[top:bottom, left:right]
        return cv2.resize(region, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)

    linear = np.eye(2) * factor
    return Sample(
        sample.path,
        labels.transform_boxes(linear, -factor * corner, extent * factor, 0.7),
        read_enlarged,
    )
