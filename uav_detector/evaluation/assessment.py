"""Evaluation of detections against ground truth: metrics, curves and error examples."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Labels
from uav_detector.evaluation.accuracy import (
    Accuracy,
    Protocol,
    accumulate_metrics,
    compute_accuracy,
)
from uav_detector.evaluation.classes import SharedClasses
from uav_detector.evaluation.error_analysis import ErrorExample, ImageSource, find_worst_errors
from uav_detector.evaluation.summary import to_percent


@dataclass(frozen=True)
class EvaluationResult:
    name: str
    accuracy: Accuracy
    curves: dict[str, tuple[Array, Array]]  # recall and precision, by class
    false_alarms: int
    minutes: float | None
    misses: list[ErrorExample]
    worst_false_alarms: list[ErrorExample]
    warnings: list[str]

    @property
    def false_alarms_per_minute(self) -> float | None:
        return round(self.false_alarms / self.minutes, 1) if self.minutes else None

    def format_summary(self) -> dict[str, Any]:
        """Scores are in percent."""
        metrics = asdict(self.accuracy)
        for row in (
            metrics["overall"],
            *metrics["by_class"].values(),
            *metrics["by_size"].values(),
        ):
            row.update({key: to_percent(value) for key, value in row.items() if key != "objects"})
        return {
            "name": self.name,
            **metrics.pop("overall"),
            **metrics,
            "false_alarms": self.false_alarms,
            "false_alarms_per_minute": self.false_alarms_per_minute,
        }


def assess_detections(
    name: str,
    get_detections: Callable[[], Iterable[Detections]],
    class_names: Sequence[str],
    truth: Sequence[Labels],
    truth_names: Sequence[str],
    confidence: float | None,
    protocol: Protocol = "coco",
    minutes: float | None = None,
    images: ImageSource | None = None,
) -> EvaluationResult:
    """`get_detections` returns a new iterable of per-image detections on each call, so that they
    need not fit in memory."""
    shared_classes = SharedClasses(class_names, truth_names)
    names = shared_classes.names
    accumulator = accumulate_metrics(
        shared_classes.map_frames(get_detections(), truth), len(names), protocol
    )
    accuracy, error_examples = (
        compute_accuracy(accumulator, names, confidence, protocol),
        (list[ErrorExample](), list[ErrorExample]()),
    )
    if images:
        error_examples = find_worst_errors(
            shared_classes.map_frames(get_detections(), truth), names, accuracy.confidence, images
        )
    return EvaluationResult(
        name,
        accuracy,
        {
            names[i]: accumulator.get_results(i).compute_pr_curve()
            for i in accumulator.classes_present
        },
        int(accumulator.get_results().count_false_positives(accuracy.confidence)),
        minutes,
        *error_examples,
        shared_classes.warnings,
    )
