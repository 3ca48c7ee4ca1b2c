"""Scores on several sets at once, some of them empty, and the confidence that suits them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.classes import get_person_mask
from uav_detector.core.detections import Detections
from uav_detector.datasets.mix import Part
from uav_detector.evaluation.accumulator import (
    CONFIDENCE_THRESHOLDS,
    MatchResults,
    MetricAccumulator,
)
from uav_detector.evaluation.classes import SharedClasses
from uav_detector.evaluation.dataset_run import detect_in_dataset
from uav_detector.evaluation.summary import to_percent
from uav_detector.inference.detector import Detector
from uav_detector.inference.nms import MAX_SUPPRESSED_SCORE

# In F1 or AP, from 0 to 1, for one false alarm in every empty frame of the working size.
_FALSE_ALARM_COST = 0.2
# A set with fewer objects than this is too coarse a measure, and counts only for its empty frames.
_MIN_OBJECTS = 25


@dataclass(frozen=True, eq=False)
class SetScore:
    name: str
    tally: MetricAccumulator
    class_names: Sequence[str]  # of the tally
    false_people_limit: float = 0.0  # per frame; 0 if the set does not limit the confidence
    tiles: float = 1.0  # how many frames of the working size one of its own amounts to

    @cached_property
    def verdicts(self) -> MatchResults:
        return self.tally.get_results()

    @property
    def is_background(self) -> bool:
        tally = self.tally
        return self.verdicts.objects < _MIN_OBJECTS and 2 * tally.empty_images > tally.images

    def compute_average_precision(self) -> float:
        """The mean over the classes that have objects."""
        present = self.tally.classes_present
        return fmean(
            [self.tally.get_results(class_id).compute_average_precision() for class_id in present]
            or [0]
        )

    def false_alarms(self, confidence: float) -> float:
        """For each empty frame."""
        return (
            int(self.tally.get_empty_image_results().count_false_positives(confidence))
            / self.tally.empty_images
        )

    def select_verdicts(self, people: bool) -> list[MatchResults]:
        """For each person class, or for each other class."""
        class_ids = np.flatnonzero(get_person_mask(self.class_names) == people)
        return [self.tally.get_results(class_id) for class_id in class_ids.tolist()]

    def count_false_people(self, confidence: Array | float) -> Array:
        """Per frame, with or without people in it."""
        counts = (
            verdicts.count_false_positives(confidence)
            for verdicts in self.select_verdicts(people=True)
        )
        return np.asarray(sum(counts) / self.tally.images)

    def summary(self, confidence: float) -> dict[str, Any]:
        """Scores are in percent, and None where the set cannot give them."""
        precision, recall, _ = self.verdicts.compute_operating_point(confidence)
        scores = {"ap": self.compute_average_precision(), "recall": recall, "precision": precision}
        objects, empty = self.verdicts.objects, self.tally.empty_images
        return {
            "images": self.tally.images,
            "objects": objects,
            "iou": self.tally.ious[0],
            **{key: to_percent(value) if objects else None for key, value in scores.items()},
            "false_people_per_frame": round(float(self.count_false_people(confidence)), 3),
            "empty_frames": empty,
            "false_alarms_per_empty_frame": round(self.false_alarms(confidence), 3)
            if empty
            else None,
        }


def score_set(
    detector: Detector, part: Part, on_image: Callable[[], None] = lambda: None
) -> SetScore:
    detections = detect_in_dataset(detector, part.dataset, on_image)
    tiles = detector.tiles_in(part.dataset.samples[0].load_image())
    return replace(score_set_detections(detections, detector.class_names, part), tiles=tiles)


def score_set_detections(
    detections: Sequence[Detections], class_names: Sequence[str], part: Part
) -> SetScore:
    entry, dataset = part
    shared = SharedClasses(class_names, dataset.class_names)
    frames = shared.map_frames(detections, (sample.labels for sample in dataset.samples))
    tally = MetricAccumulator(frames, len(shared.names), [entry.iou])
    return SetScore(entry.name, tally, shared.names, entry.false_people)


def best_confidence(scores: Sequence[SetScore]) -> float:
    """The lowest threshold at which the sets that limit false people are, on average, within their
    limits. With no such set, the one with the best mean F1; with backgrounds, that is F2 less the
    cost of their false alarms."""
    if limited := [score for score in scores if score.false_people_limit]:
        ratios = [
            s.count_false_people(CONFIDENCE_THRESHOLDS) / s.false_people_limit for s in limited
        ]
        allowed = (np.mean(ratios, 0) <= 1) & (CONFIDENCE_THRESHOLDS >= MAX_SUPPRESSED_SCORE)
        return float(CONFIDENCE_THRESHOLDS[allowed].min(initial=CONFIDENCE_THRESHOLDS[-1]))
    weight = 4 if any(score.is_background for score in scores) else 1

    def compute_f_score(score: SetScore, threshold: float) -> float:
        precision, recall, _ = score.verdicts.compute_operating_point(threshold)
        return float((1 + weight) * precision * recall / max(weight * precision + recall, 1e-9))

    def compute_utility(threshold: float) -> float:
        return _compute_net_score(
            scores, lambda score: compute_f_score(score, threshold), threshold
        )

    return float(max(CONFIDENCE_THRESHOLDS, key=compute_utility))


def compute_fitness(scores: Sequence[SetScore], confidence: float) -> float:
    """One figure to choose weights by: the mean AP, less the cost of the false alarms."""
    return _compute_net_score(scores, SetScore.compute_average_precision, confidence)


def _compute_net_score(
    scores: Sequence[SetScore], measure: Callable[[SetScore], float], confidence: float
) -> float:
    gains = [measure(score) for score in scores if not score.is_background]
    alarms = [
        score.false_alarms(confidence) / score.tiles for score in scores if score.is_background
    ]
    return fmean(gains or [0]) - _FALSE_ALARM_COST * fmean(alarms or [0])
