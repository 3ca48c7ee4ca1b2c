"""Training samples for a verifier: crops of ground-truth objects and of false positives."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.card import VERIFIER_CROP_SIZE
from uav_detector.core.classes import get_person_mask
from uav_detector.evaluation.matching import find_outside_ignored
from uav_detector.inference.image_ops import normalize_contrast
from uav_detector.inference.nms import SAME_OBJECT_IOU
from uav_detector.inference.single_pass import Thresholds, decode_cells
from uav_detector.inference.verification import (
    DEFAULT_RESCORING,
    estimate_orientation,
    extract_crop,
    get_crop_sides,
    get_rotatable_mask,
)
from uav_detector.models.storage import load_network
from uav_detector.training.cards import check_compatible
from uav_detector.training.data.batches import Targets
from uav_detector.training.hardware import select_compute_dtype
from uav_detector.training.network_backend import NetworkBackend

_SAMPLES_PER_IMAGE, _POSITIVE_FRACTION = 4, 0.48
# By channel count. A colour detector overfits its training backgrounds, so its low-scoring
# proposals stand in for the false positives on unseen ones.
_MIN_SCORES = {1: DEFAULT_RESCORING.min_score, 3: 0.004}
# Boxes between these IoU thresholds are ignored, because annotation conventions differ.
_POSITIVE_IOU, _NEGATIVE_IOU = 0.35, 0.15
_FULL_WEIGHT_LENGTH = 40.0  # pixels; shorter objects are sampled proportionally less often
_NON_PERSON_WEIGHT = 0.7  # relative to the weight of people
# Scores are clipped, because the highest-scoring false positives are often unlabelled objects.
_MAX_FALSE_ALARM_SCORE = 0.3
_ROTATION_PROBABILITY, _DEGRADATION_PROBABILITY = 0.4, {1: 0.6, 3: 0.4}


class ProposalSampler:
    """Samples a verifier's training crops from the proposals of a trained detector."""

    def __init__(
        self, path: Path, class_names: Sequence[str], channels: int, device: torch.device
    ) -> None:
        self.network, self.card = load_network(path)
        check_compatible(self.card, class_names, channels, str(path), "verifier")
        self._backend = NetworkBackend(
            self.network.to(device), device, select_compute_dtype(device)
        )
        self._is_person, self._min_score = get_person_mask(class_names), _MIN_SCORES[channels]
        # The verifier treats all person classes, such as `pedestrian` and `people`, as one.
        self._is_same_class = np.eye(len(class_names), dtype=bool) | np.outer(
            self._is_person, self._is_person
        )
        # Limit the total weight of the other classes, so that they do not outnumber people.
        self._class_weights = np.where(self._is_person, 1, 2 / max((~self._is_person).sum(), 2))
        self._positive_class_weights = self._class_weights * np.where(
            self._is_person, 1, _NON_PERSON_WEIGHT
        )

    def sample_crops(self, images: Tensor, targets: Targets, seed: int) -> tuple[Tensor, Targets]:
        """Sample verifier inputs from `images`, with the classes present in each as targets."""
        pixels = (images * 255).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
        candidates = [
            self._collect_candidates(crop, cells, targets, index)
            for index, (crop, cells) in enumerate(
                zip(pixels, self._backend.run_batch(pixels, self._min_score), strict=True)
            )
        ]
        image_indices = np.repeat(
            range(len(candidates)), [len(columns[0]) for columns in candidates]
        )
        boxes, weights, is_present, is_labelled, lying = map(
            np.concatenate, zip(*candidates, strict=True)
        )
        rng = np.random.default_rng(seed)
        rows = _sample_rows(weights, is_present.sum(1) > 0, _SAMPLES_PER_IMAGE * len(pixels), rng)
        views = np.array(
            [
                _extract_augmented_crop(pixels[image_indices[i]], boxes[i], lying[i], rng)
                for i in rows
            ]
        )
        sample_indices, class_ids = map(torch.from_numpy, np.nonzero(is_present[rows]))
        full_boxes = torch.tensor([0.0, 0, VERIFIER_CROP_SIZE, VERIFIER_CROP_SIZE]).expand(
            len(sample_indices), 4
        )
        labelled = torch.from_numpy(is_labelled[rows]).float()
        return (
            torch.from_numpy(views).to(images.device).permute(0, 3, 1, 2) / 255,
            Targets(
                full_boxes, class_ids, sample_indices, full_boxes[:0], sample_indices[:0], labelled
            ),
        )

    def _collect_candidates(
        self, crop: Array, cells: tuple[Array, Array], targets: Targets, index: int
    ) -> tuple[Array, ...]:
        """For image `index`: candidate boxes, sampling weights, per-class masks of presence and of
        label validity, and a mask of possible lying people."""
        detections = decode_cells(cells, crop.shape, Thresholds(self._min_score, SAME_OBJECT_IOU))
        in_image, ignored = (
            targets.image_indices == index,
            targets.ignored[targets.ignored_image_indices == index],
        )
        true_boxes, class_ids = targets.boxes[in_image].numpy(), targets.class_ids[in_image].numpy()
        detections = detections[find_outside_ignored(detections.boxes, ignored.numpy())]
        detections = replace(detections, scores=detections.scores.clip(max=_MAX_FALSE_ALARM_SCORE))
        # Append the whole image, so that a batch with no boxes still has a candidate.
        boxes = np.concatenate([true_boxes, detections.boxes, [[0, 0, *crop.shape[1::-1]]]])
        overlaps = (
            geometry.compute_ious(boxes, true_boxes)[..., None] * self._is_same_class[class_ids]
        )
        overlaps = overlaps.max(1, initial=0)
        is_present = overlaps > _POSITIVE_IOU
        is_labelled = is_present | (
            (overlaps < _NEGATIVE_IOU) & (targets.labelled[index].numpy() > 0)
        )

        is_object, proposed_class_ids = is_present.any(1), np.r_[class_ids, detections.class_ids, 0]
        size_weights = np.minimum(geometry.compute_sizes(boxes).max(1) / _FULL_WEIGHT_LENGTH, 1)
        # Normalise by the object count, so that crowded images do not dominate the batch.
        positive_weights = (
            size_weights
            * (is_present * self._positive_class_weights).max(1)
            / max(is_object.sum(), 1) ** 0.5
        )
        negative_weights = (
            np.r_[np.zeros(len(true_boxes)), detections.scores, 0]
            * is_labelled[range(len(boxes)), proposed_class_ids]
        )
        # Inference verifies possible lying people at much lower scores.
        lying = get_rotatable_mask(boxes, self._is_person[proposed_class_ids])
        negative_weights = np.where(
            lying, np.sqrt(_MAX_FALSE_ALARM_SCORE * negative_weights), negative_weights
        )
        if self.card.channels == 3:  # in infrared, this lowers the recall of lying people
            # Match the sizes of negatives to positives, so that sharpness does not predict the
            # class. Normalise per image, so that urban scenes do not dominate natural ones.
            negative_weights *= (
                self._class_weights[proposed_class_ids]
                * size_weights
                / max(negative_weights.sum(), 0.02) ** 0.6
            )
        return (
            boxes,
            np.where(is_object, positive_weights, negative_weights) + 1e-9,
            is_present,
            is_labelled,
            lying,
        )


def _sample_rows(weights: Array, is_object: Array, count: int, rng: Generator) -> Array:
    """Sample `count` row indices by weight, with a fixed fraction of positives."""
    for rows, fraction in ((is_object, _POSITIVE_FRACTION), (~is_object, 1 - _POSITIVE_FRACTION)):
        weights[rows] *= fraction / max(weights[rows].sum(), 1e-9)
    # Systematic sampling repeats a row only if its weight exceeds 1 / `count`.
    quantiles = (np.arange(count) + rng.random()) / count
    return np.asarray(np.searchsorted(np.cumsum(weights)[:-1], quantiles * weights.sum()))


def _extract_augmented_crop(crop: Array, box: Array, lying: bool, rng: Generator) -> Array:
    """Extract the crop of `box` with random jitter, rotation, resolution and contrast."""
    crop_side = get_crop_sides(box[None])[0] * np.exp(rng.normal(0, 0.15))
    centre = geometry.compute_centres(box[None])[0] + rng.normal(0, 0.035, 2) * crop_side
    angle = rng.normal(0, 0.12)
    if lying:  # inference aligns any elongated box, so negatives must be aligned too
        angle += estimate_orientation(extract_crop(crop, centre, crop_side)) + np.pi * rng.integers(
            2
        )
    elif rng.random() < _ROTATION_PROBABILITY:
        angle = rng.uniform(0, 2 * np.pi)
    view = extract_crop(crop, centre, crop_side, angle)
    if rng.random() < _DEGRADATION_PROBABILITY[crop.shape[2]]:
        side = int(rng.integers(VERIFIER_CROP_SIZE // 3, 2 * VERIFIER_CROP_SIZE // 3))
        downscaled = cv2.resize(view, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)
        # The gain ranges from low contrast to saturation.
        gain, median = np.exp(rng.uniform(-1.2, 1.0)), np.median(downscaled)
        downscaled = (
            median
            + gain * (downscaled - median)
            + rng.normal(0, rng.uniform(0, 2), downscaled.shape)
        )
        view = cv2.resize(downscaled.clip(0, 255).astype(np.float32), view.shape[:2])
    return normalize_contrast(view)
