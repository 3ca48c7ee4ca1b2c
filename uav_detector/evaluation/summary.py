"""Formatting of scores for reports and model cards."""

from typing import Any

from uav_detector.evaluation.accuracy import Accuracy
from uav_detector.inference.detector import Detector


def to_percent(value: float | None) -> float | None:
    return None if value is None else round(100 * value, 2)


def format_card_scores(accuracy: Accuracy) -> dict[str, Any]:
    return {
        "protocol": accuracy.protocol,
        "images": accuracy.images,
        "map50": to_percent(accuracy.overall.map50),
        "map50_95": to_percent(accuracy.overall.map50_95),
        "recall": to_percent(accuracy.overall.recall),
        "f1": to_percent(accuracy.overall.f1),
        "ap50_by_class": {name: to_percent(row.map50) for name, row in accuracy.by_class.items()},
    }


def summarise_model(detector: Detector) -> dict[str, Any]:
    return {
        "name": detector.card.name,
        "runs_with": str(detector.identity),
        "size": detector.size,
        "tiling": detector.tiling,
        "confidence": detector.confidence,
        "notice": detector.card.notice,
    }
