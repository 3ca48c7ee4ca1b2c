"""Scoring a model on its validation sets, during training and on export."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from uav_detector.datasets.mix import Part
from uav_detector.evaluation.accuracy import Accuracy
from uav_detector.evaluation.assessment import assess_detections
from uav_detector.evaluation.dataset_run import detect_in_dataset
from uav_detector.evaluation.field import (
    best_confidence,
    compute_fitness,
    score_set,
    score_set_detections,
)
from uav_detector.evaluation.summary import format_card_scores
from uav_detector.inference.detector import Detector


class ValidationResult(NamedTuple):
    in_domain: Accuracy  # on the first set
    confidence: float
    fitness: float
    # For the model card. The first set is keyed by its split, and the others by name.
    scores: dict[str, dict[str, Any]]


def validate_detector(
    detector: Detector,
    parts: Sequence[Part],
    confidence: float | None = None,
    on_image: Callable[[], None] = lambda: None,
) -> ValidationResult:
    """Score `detector` on `parts`. If `confidence` is None, it is selected on the same sets."""
    in_domain, *other_parts = parts
    detections = detect_in_dataset(detector, in_domain.dataset, on_image)
    set_scores = [score_set_detections(detections, detector.class_names, in_domain)]
    set_scores += [score_set(detector, part, on_image) for part in other_parts]
    confidence = best_confidence(set_scores) if confidence is None else confidence
    truth = [sample.labels for sample in in_domain.dataset.samples]
    accuracy = assess_detections(
        "",
        lambda: detections,
        detector.class_names,
        truth,
        in_domain.dataset.class_names,
        confidence,
    ).accuracy
    scores = {in_domain.dataset.split: format_card_scores(accuracy)}
    scores |= {score.name: score.summary(confidence) for score in set_scores[1:]}
    return ValidationResult(accuracy, confidence, compute_fitness(set_scores, confidence), scores)
