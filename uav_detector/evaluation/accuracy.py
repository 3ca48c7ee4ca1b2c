"""Average precision, and precision and recall at a confidence threshold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Labels
from uav_detector.evaluation.accumulator import SIZE_NAMES, MetricAccumulator
from uav_detector.evaluation.matching import MAX_DETECTIONS, find_outside_ignored, select_scorable

Protocol = Literal["coco", "visdrone"]
SCORING_CONFIDENCE = 0.001


@dataclass(frozen=True)
class Metrics:
    """Metrics in [0, 1] for one class, one size range or all objects; None if there are no
    objects."""

    objects: int
    map50: float | None
    map50_95: float | None
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class Accuracy:
    protocol: str
    images: int
    confidence: float  # the threshold of precision, recall and F1
    best_confidence: float  # the threshold with the highest F1
    overall: Metrics
    by_class: dict[str, Metrics]
    by_size: dict[str, Metrics]


def score_detections(
    detections: Sequence[Detections],
    truth: Sequence[Labels],
    class_names: Sequence[str],
    confidence: float | None = None,
    protocol: Protocol = "coco",
    limit: int = MAX_DETECTIONS,
) -> Accuracy:
    """Score one `Detections` per image. If `confidence` is None, use the threshold with the best
    F1."""
    frames = (
        (select_scorable(image_detections, t, limit), t)
        for image_detections, t in zip(detections, truth, strict=True)
    )
    return compute_accuracy(
        accumulate_metrics(frames, len(class_names), protocol), class_names, confidence, protocol
    )


def accumulate_metrics(
    frames: Iterable[tuple[Detections, Labels]], class_count: int, protocol: Protocol
) -> MetricAccumulator:
    if protocol == "visdrone":
        frames = ((detections, _drop_ignored_objects(labels)) for detections, labels in frames)
    return MetricAccumulator(frames, class_count)


def compute_accuracy(
    accumulator: MetricAccumulator,
    class_names: Sequence[str],
    confidence: float | None,
    protocol: Protocol = "coco",
) -> Accuracy:
    best_confidence = accumulator.get_results().find_best_confidence()
    threshold = best_confidence if confidence is None else confidence
    # The VisDrone toolkit uses all-point AP, and weights a class by the images that contain it.
    weights = (
        accumulator.image_counts_by_class if protocol == "visdrone" else np.ones(len(class_names))
    )

    def compute_metrics(class_id: int | None, size_index: int) -> Metrics:
        class_ids = [
            c
            for c in accumulator.classes_present
            if class_id in (None, c) and accumulator.objects[c, size_index]
        ]
        if not class_ids:
            return Metrics(0, None, None, None, None, None)
        average_precisions = [
            [
                accumulator.get_results(c, size_index, iou_index).compute_average_precision(
                    protocol == "visdrone"
                )
                for c in class_ids
            ]
            for iou_index in range(len(accumulator.ious))
        ]
        mean_by_iou, matches = (
            np.average(average_precisions, 1, weights[class_ids]),
            accumulator.get_results(class_id, size_index),
        )
        return Metrics(
            matches.objects,
            float(mean_by_iou[0]),
            float(mean_by_iou.mean()),
            *matches.compute_operating_point(threshold),
        )

    by_class = {name: compute_metrics(class_id, 0) for class_id, name in enumerate(class_names)}
    by_size = {
        name: compute_metrics(None, size_index) for size_index, name in enumerate(SIZE_NAMES, 1)
    }
    return Accuracy(
        protocol,
        accumulator.images,
        threshold,
        best_confidence,
        compute_metrics(None, 0),
        by_class,
        by_size,
    )


def _drop_ignored_objects(labels: Labels) -> Labels:
    """The VisDrone toolkit also drops ground-truth boxes that are in ignored regions."""
    kept = find_outside_ignored(labels.boxes, labels.ignored)
    return replace(labels, boxes=labels.boxes[kept], class_ids=labels.class_ids[kept])
