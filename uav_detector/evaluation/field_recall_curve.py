"""Measures a model's recall against a person's size in pixels, by shrinking validation frames."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.card import RecallCurve
from uav_detector.core.errors import DatasetError, ModelError
from uav_detector.datasets.labels import Sample
from uav_detector.datasets.mix import Part
from uav_detector.evaluation.field_candidates import (
    find_matching_rows,
    select_people,
    select_person_boxes,
)
from uav_detector.inference.detector import Detector

LENGTHS = (4.0, 5.7, 8.0, 11.3, 16.0, 22.6, 32.0)  # pixels, half an octave apart
_BIN_EDGES = np.array([LENGTHS[0] / 2**0.5, *LENGTHS]) * 2**0.25
# For each set. The GFLOPs take a minute on one core.
_MAX_FRAME_COUNT, _MAX_GFLOPS = 200, 7000


def measure_recall_curve(
    detector: Detector, parts: Sequence[Part], on_image: Callable[[], None] = lambda: None
) -> RecallCurve:
    """The mean of the sets' curves, at the detector's confidence."""
    if detector.card.letterbox or not detector.detects_people:
        raise ModelError(
            f"a recall curve needs a person class and a network that takes frames at any scale, "
            f"which {detector.card.name} lacks"
        )
    curves, counts, residual_pairs = [], [], []
    for part in parts:
        lengths, is_detected = _detect_shrunk_people(detector, part, on_image)
        bins = np.digitize(lengths, _BIN_EDGES[:-1])  # bin 0 is below the first length
        count, hits = (
            np.bincount(bins.ravel(), w, len(LENGTHS) + 1) for w in (None, is_detected.ravel())
        )
        recalls = _fit_rising_recalls(hits, count)
        residuals = is_detected - recalls[bins]
        residual_pairs.append(np.array([residuals[:-1].ravel(), residuals[1:].ravel()]))
        curves.append(recalls[1:])
        counts.append(count[1:])
    first, second = np.hstack(residual_pairs)
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    return RecallCurve(
        LENGTHS,
        tuple(np.mean(curves, 0).round(3).tolist()),
        tuple(np.sum(counts, 0).tolist()),
        round(float(np.clip(first @ second / norm, 0, 1)), 2) if norm else 1.0,
        detector.confidence,
        tuple(part.entry.name for part in parts),
    )


def _detect_shrunk_people(
    detector: Detector, part: Part, on_image: Callable[[], None]
) -> tuple[Array, Array]:
    """Return (scales, people) arrays: each person's length in pixels, and whether it was detected.
    Every second scale is mirrored, so that neighbouring scales are two views of one person."""
    names = part.dataset.class_names
    samples = [
        sample for sample in part.dataset.samples if len(select_people(sample.labels, names))
    ]
    if not samples:
        raise DatasetError(f"{part.entry.name} has no labelled person")
    boxes = np.vstack([select_people(sample.labels, names) for sample in samples])
    median_length = np.median(geometry.compute_sizes(boxes).max(1))
    scales = np.unique(np.minimum(np.divide(LENGTHS, median_length), 1))
    lengths, is_detected = [], []
    for sample in _select_samples(samples, scales, detector.card.gflops):
        image, people = detector.prepare(sample.load_image()), select_people(sample.labels, names)
        lengths.append(np.outer(scales, geometry.compute_sizes(people).max(1)))
        detected = (
            _detect_at_scale(detector, image, scale, index % 2 == 1)
            for index, scale in enumerate(scales)
        )
        is_detected.append(
            [np.isfinite(find_matching_rows(b, people, part.entry.iou)) for b in detected]
        )
        on_image()
    return np.hstack(lengths), np.hstack(is_detected)


def _select_samples(samples: list[Sample], scales: Array, gflops: float) -> list[Sample]:
    """An even sample within the limits. `gflops` is for 640 x 640 pixels."""
    pixel_count = np.prod(samples[0].load_image().shape[:2]) * (scales**2).sum()
    affordable_count = _MAX_GFLOPS / (max(gflops, 1) * pixel_count / 640**2)
    count = int(np.clip(affordable_count, 1, min(len(samples), _MAX_FRAME_COUNT)))
    return [samples[index] for index in np.linspace(0, len(samples) - 1, count).round().astype(int)]


def _detect_at_scale(detector: Detector, image: Array, scale: float, is_mirrored: bool) -> Array:
    """Return the detected people, in the pixels of `image`."""
    shrunk = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    shrunk = cv2.flip(shrunk, 1) if is_mirrored else shrunk
    detections = detector.without_scaling(shrunk).find(shrunk, detector.confidence)
    boxes = select_person_boxes(detector, detections)
    if is_mirrored:
        boxes[:, [0, 2]] = shrunk.shape[1] - boxes[:, [2, 0]]
    return geometry.as_boxes(boxes / scale)


def _fit_rising_recalls(hit_counts: Array, counts: Array) -> Array:
    """Isotonic regression. A bin without people takes the recall of the next smaller one."""
    rows, recalls = np.flatnonzero(counts), np.zeros(len(counts))
    for index, row in enumerate(rows):
        recalls[row:] = max(
            min(
                hit_counts[start : stop + 1].sum() / counts[start : stop + 1].sum()
                for stop in rows[index:]
            )
            for start in rows[: index + 1]
        )
    return recalls
