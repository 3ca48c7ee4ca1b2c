"""Accumulates match results over many images, in a few bytes per detection."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Labels
from uav_detector.evaluation.matching import match_by_criteria

CONFIDENCE_THRESHOLDS = np.arange(1, 100) / 100
COCO_IOUS = tuple(np.linspace(0.5, 0.95, 10).round(2).tolist())
# COCO's size ranges, by box area in pixels. Size index 0 includes all sizes.
SIZE_NAMES = ("small", "medium", "large")
_SIZE_LIMITS = (32**2, 96**2)


@dataclass(frozen=True, eq=False)
class MatchResults:
    """The scores of true and false positives, each sorted in ascending order, and the number of
    ground-truth objects."""

    objects: int
    true_positives: Array
    false_positives: Sequence[Array]

    def count_false_positives(self, scores: Array | float) -> Array:
        """The number of false positives at or above each threshold in `scores`."""
        scores = np.asarray(scores, np.float32)
        return np.asarray(
            sum(len(values) - np.searchsorted(values, scores) for values in self.false_positives)
        )

    def compute_pr_curve(self) -> tuple[Array, Array]:
        """Recall and precision at each true positive, in descending order of score."""
        true_positive_count = np.arange(1, len(self.true_positives) + 1)
        return true_positive_count / max(self.objects, 1), true_positive_count / (
            true_positive_count + self.count_false_positives(self.true_positives[::-1])
        )

    def compute_average_precision(self, all_points: bool = False) -> float:
        """COCO's 101-point interpolated AP, or the all-point AP if `all_points`."""
        recall, precision = self.compute_pr_curve()
        envelope = np.maximum.accumulate(np.r_[precision, 0][::-1])[::-1]
        if all_points:
            return float(envelope.sum() / self.objects)
        return float(envelope[np.searchsorted(recall, np.linspace(0, 1, 101))].mean())

    def compute_operating_point(self, confidence: float) -> tuple[float, float, float]:
        """Micro-averaged precision, recall and F1 at the threshold `confidence`."""
        true_positive_count = len(self.true_positives) - int(
            np.searchsorted(self.true_positives, np.float32(confidence))
        )
        detection_count = true_positive_count + int(self.count_false_positives(confidence))
        return (
            true_positive_count / max(detection_count, 1),
            true_positive_count / max(self.objects, 1),
            2 * true_positive_count / max(detection_count + self.objects, 1),
        )

    def find_best_confidence(self) -> float:
        return float(
            max(
                CONFIDENCE_THRESHOLDS,
                key=lambda threshold: self.compute_operating_point(threshold)[2],
            )
        )


class MetricAccumulator:
    def __init__(
        self,
        frames: Iterable[tuple[Detections, Labels]],
        classes: int,
        ious: Sequence[float] = COCO_IOUS,
    ) -> None:
        """The detections in `frames` must come from `select_scorable`."""
        self.ious, self.images = ious, 0
        self.objects = np.zeros((classes, len(SIZE_NAMES) + 1), np.int64)
        self.image_counts_by_class = np.zeros(classes, np.int64)
        # Each criterion, a size range with an IoU threshold, has one bit in a mask.
        self._criterion_sizes, self._criterion_ious = (
            grid.ravel() for grid in np.meshgrid(range(len(SIZE_NAMES) + 1), ious, indexing="ij")
        )
        # Most detections match no object, so only their scores are stored, by class and size.
        self._unmatched_scores: dict[tuple[int, int], array[float]] = defaultdict(
            lambda: array("f")
        )
        self._scores: dict[int, array[float]] = defaultdict(lambda: array("f"))
        # Pairs of masks: true positive, then false positive.
        self._masks: dict[int, array[int]] = defaultdict(lambda: array("Q"))
        self._empty_image_scores: array[float] = array("f")
        self.empty_images = 0
        for detections, labels in frames:
            self._add_image(detections, labels)
        for scores in (*self._unmatched_scores.values(), self._empty_image_scores):
            np.frombuffer(scores, np.float32).sort()

    @property
    def classes_present(self) -> list[int]:
        return list(np.flatnonzero(self.objects[:, 0]).tolist())

    def get_results(
        self, class_id: int | None = None, size: int = 0, iou_index: int = 0
    ) -> MatchResults:
        classes = range(len(self.objects)) if class_id is None else [class_id]
        bit = np.uint64(1 << (size * len(self.ious) + iou_index))
        scores = np.concatenate([np.frombuffer(self._scores[c], np.float32) for c in classes])
        masks = np.concatenate([np.frombuffer(self._masks[c], np.uint64) for c in classes])
        true_positives, false_positives = (
            np.sort(scores[masks[column::2] & bit > 0]) for column in (0, 1)
        )
        unmatched_scores = [
            np.frombuffer(values, np.float32)
            for (c, s), values in self._unmatched_scores.items()
            if c in classes and size in (0, s)
        ]
        return MatchResults(
            int(self.objects[list(classes), size].sum()),
            true_positives,
            [false_positives, *unmatched_scores],
        )

    def get_empty_image_results(self) -> MatchResults:
        return MatchResults(0, np.empty(0), [np.frombuffer(self._empty_image_scores, np.float32)])

    def _add_image(self, detections: Detections, labels: Labels) -> None:
        sizes, true_sizes = (
            1 + np.digitize(geometry.compute_areas(x.boxes), _SIZE_LIMITS)
            for x in (detections, labels)
        )
        self.images += 1
        self.image_counts_by_class[np.unique(labels.class_ids)] += 1
        for class_id, size in zip(labels.class_ids.tolist(), true_sizes.tolist(), strict=True):
            self.objects[class_id, [0, size]] += 1
        if not len(labels.boxes):
            self.empty_images += 1
            self._empty_image_scores.extend(detections.scores.tolist())
        criterion_sizes = self._criterion_sizes[:, None]
        in_size_range = (criterion_sizes == 0) | (criterion_sizes == true_sizes)
        matched_indices = match_by_criteria(detections, labels, self._criterion_ious, in_size_range)
        is_matched = (matched_indices >= 0).any(1)
        for class_id, size, score in zip(
            *(
                column[~is_matched].tolist()
                for column in (detections.class_ids, sizes, detections.scores)
            ),
            strict=True,
        ):
            self._unmatched_scores[class_id, size].append(score)
        # A match to an object of another size range is neither a true nor a false positive.
        matched_indices, criteria = (
            matched_indices[is_matched],
            np.arange(len(in_size_range), dtype=np.uint64),
        )
        true_positives = (matched_indices >= 0) & in_size_range[criteria, matched_indices]
        false_positives = (matched_indices < 0) & (
            (criterion_sizes == 0) | (criterion_sizes == sizes[is_matched])
        ).T
        masks = (np.stack([true_positives, false_positives], 1).astype(np.uint64) << criteria).sum(
            2
        )
        for class_id, score, mask_pair in zip(
            detections.class_ids[is_matched].tolist(),
            detections.scores[is_matched].tolist(),
            masks.tolist(),
            strict=True,
        ):
            self._scores[class_id].append(score)
            self._masks[class_id].extend(mask_pair)
