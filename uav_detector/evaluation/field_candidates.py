"""The recall of people against the number of candidates that are reviewed."""

from collections.abc import Callable, Sequence

import numpy as np

from uav_detector.candidates.finder import score_proposals, select_candidates
from uav_detector.candidates.proposals import MIN_NETWORK_SCORE, FrameEvidence
from uav_detector.candidates.settings import CandidateSettings
from uav_detector.core.arrays import Array
from uav_detector.core.classes import get_person_mask
from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Dataset, Labels
from uav_detector.datasets.mix import Part
from uav_detector.evaluation.matching import match_detections
from uav_detector.evaluation.summary import to_percent
from uav_detector.inference.detector import Detector

CANDIDATE_COUNTS = (0, 1, 2, 3, 5, 10)  # for each frame


def find_dataset_candidates(
    detector: Detector,
    dataset: Dataset,
    network_boxes: Sequence[Detections],
    on_image: Callable[[], None] = lambda: None,
) -> list[tuple[Array, Array]]:
    """For each image: the boxes of its detected people, and of its candidates in rank order.
    `network_boxes` are the result of `detect_all`."""
    settings, results = CandidateSettings(CANDIDATE_COUNTS[-1]), []
    for sample, boxes in zip(dataset.samples, network_boxes, strict=True):
        image, resolution = detector.prepare(sample.load_image()), sample.ground_resolution
        if detector.verifier:  # scoring verifies more of the weak boxes than a flight does
            lowest = min(MIN_NETWORK_SCORE, detector.confidence)
            boxes = detector.find(image, lowest, detector.confidence, resolution)
        evidence = FrameEvidence.from_detector(detector, image, boxes, resolution)
        candidates = select_candidates(score_proposals(evidence, settings), resolution or np.nan)
        results.append((select_person_boxes(detector, boxes), candidates.detections.boxes))
        on_image()
    return results


def score_candidate_recall(
    results: Sequence[tuple[Array, Array]], part: Part
) -> list[dict[str, float | None]]:
    """A point for each of CANDIDATE_COUNTS. Recall is in percent, or None without people."""
    hit_counts, crop_counts = np.zeros((2, len(CANDIDATE_COUNTS)))
    person_count = 0
    for (detected, candidates), sample in zip(results, part.dataset.samples, strict=True):
        people = select_people(sample.labels, part.dataset.class_names)
        rows = find_matching_rows(np.vstack([detected, candidates]), people, part.entry.iou)
        hit_counts += (rows[:, None] < len(detected) + np.array(CANDIDATE_COUNTS)).sum(0)
        crop_counts += len(detected) + np.minimum(len(candidates), CANDIDATE_COUNTS)
        person_count += len(people)
    return [
        {
            "candidates": count,
            "crops_per_frame": round(crops / len(results), 2),
            "recall": to_percent(hits / person_count) if person_count else None,
        }
        for count, crops, hits in zip(
            CANDIDATE_COUNTS, crop_counts.tolist(), hit_counts.tolist(), strict=True
        )
    ]


def select_person_boxes(detector: Detector, detections: Detections) -> Array:
    is_person = get_person_mask(detector.class_names)[detections.class_ids]
    return detections.boxes[is_person & (detections.scores >= detector.confidence)]


def select_people(labels: Labels, class_names: Sequence[str]) -> Array:
    return np.asarray(labels.boxes[get_person_mask(class_names).astype(bool)[labels.class_ids]])


def find_matching_rows(boxes: Array, people: Array, iou: float) -> Array:
    """For each person, the row of the box that matches it, or infinity. Earlier boxes choose
    first, and each matches one person."""
    scores = -np.arange(len(boxes), dtype=np.float32)
    detections = Detections(boxes, scores, np.zeros(len(boxes), np.int64))
    partners = match_detections(
        detections, Labels(people, np.zeros(len(people), np.int64), people[:0]), iou
    )
    rows = np.full(len(people), np.inf)
    rows[partners[partners >= 0]] = np.flatnonzero(partners >= 0)
    return rows
