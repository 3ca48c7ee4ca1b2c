"""Fit the coefficients in uav_detector/candidates/ranking.json.

    python scripts/fit_candidate_ranking.py --data DATASETS --cache DIRECTORY

Each modality is fitted on two networks together, so that it does not depend on the quirks of one.
The networks' boxes are stored in the cache directory, which must be emptied when weights change.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tyro
from scipy.optimize import minimize
from scipy.special import expit

from uav_detector.candidates.proposals import (
    MIN_NETWORK_SCORE,
    FrameEvidence,
    Proposals,
    build_proposals,
)
from uav_detector.candidates.ranking import COEFFICIENTS_FILE, RankingModel
from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.classes import get_person_mask
from uav_detector.core.detections import Detections
from uav_detector.datasets.entry import load_entry, parse_entry
from uav_detector.datasets.labels import Labels, Sample
from uav_detector.inference.detector import Detector


class FittingSet(NamedTuple):
    name: str
    step: int  # between the frames that are used
    weight: float = 1.0
    slow_step: int = 1  # between those of them that search-visible runs on


class Example(NamedTuple):
    set_name: str
    file_name: str
    weight: float
    proposals: Proposals
    is_person: Array
    is_scored: Array  # False in an ignored region


MODELS = {"infrared": ("infrared", "search-infrared"), "visible": ("visible", "search-visible")}
SETS = {
    "infrared": (
        FittingSet("pop-f16", 2, 2.0),
        FittingSet("pop-f13-f14", 4, 0.15),
        FittingSet("pop-f1-f12", 4, 0.15),
        FittingSet("asl-tid", 9),
        FittingSet("hit-uav", 5, 0.5),
        FittingSet("deervision", 3),
        FittingSet("orchard", 3),
    ),
    # The crowds of Manipal and VisDrone would outweigh the open country of a search.
    "visible": (
        FittingSet("sard", 1, 2.0),
        FittingSet("manipal", 1, 0.1, 4),
        FittingSet("visdrone", 6, 0.03, 5),
        FittingSet("lewis", 3, 1.0, 4),
        FittingSet("caliterra", 5, 1.0, 4),
        FittingSet("garfield", 3, 1.0, 4),
        FittingSet("boruszyn", 3, 1.0, 4),
    ),
}
# Chosen by cross-validation over sites. There are too few visible people for a hidden layer.
UNIT_COUNTS = {"infrared": 8, "visible": 0}
L2_PENALTY = 20.0
# The sets have few people who are cooler than their ground, so some frames are also inverted.
INVERSION_STEP, INVERSION_WEIGHT = 4, 0.1
MIN_IOU, MAX_WIDTH, MAX_HEIGHT = 0.25, 1920, 1080


def main(data: Path, cache: Path, without: tuple[str, ...] = ()) -> None:
    """Args:
    without: Sets to leave out, so that `uav-detector field` scores them as unseen.
    """
    stored = {}
    for modality, sets in SETS.items():
        detectors = [Detector(name) for name in MODELS[modality]]
        examples = [
            example
            for fitting_set in sets
            if fitting_set.name not in without
            for example in collect_examples(fitting_set, detectors, data, cache)
        ]
        stored[modality] = fit_model(examples, UNIT_COUNTS[modality])
    write_models(stored)


def write_models(models: dict[str, RankingModel]) -> None:
    stored = {modality: asdict(model) for modality, model in models.items()}
    text = json.dumps(stored, indent=1, default=lambda array: array.round(4).tolist())
    COEFFICIENTS_FILE.write_text(text + "\n")


def collect_examples(
    fitting_set: FittingSet, detectors: Sequence[Detector], data: Path, cache: Path
) -> Iterator[Example]:
    name, step, weight, slow_step = fitting_set
    options = {"split": "val"} if name == "asl-tid" else {}
    dataset = load_entry(parse_entry(name, options, data, data), "validation")
    is_person_class = get_person_mask(dataset.class_names).astype(bool)
    for index, sample in enumerate(dataset.samples[::step]):
        image, labels = read_sample(sample, detectors[0])
        people = labels.boxes[is_person_class[labels.class_ids]]
        variants = []
        for detector in detectors if index % slow_step == slow_step - 1 else detectors[:1]:
            path = cache / detector.card.name / name / f"{index}.npy"
            boxes = load_network_boxes(detector, image, path)
            variants.append((FrameEvidence.from_detector(detector, image, boxes), weight))
        if detectors[0].card.channels == 1 and index % INVERSION_STEP == 0:
            inverted = FrameEvidence.from_detector(detectors[0], ~image, Detections.empty())
            variants.append((inverted, weight * INVERSION_WEIGHT))
        for evidence, variant_weight in variants:
            proposals = build_proposals(evidence, None)
            is_person = (geometry.compute_ious(proposals.boxes, people) >= MIN_IOU).any(1)
            is_ignored = (geometry.compute_containment(proposals.boxes, labels.ignored) >= 0.5).any(
                1
            )
            is_scored = is_person | ~is_ignored
            if is_scored.any():
                yield Example(
                    name, sample.path.name, variant_weight, proposals, is_person, is_scored
                )


def read_sample(sample: Sample, detector: Detector) -> tuple[Array, Labels]:
    """A large photo is reduced to the size of a video frame."""
    image = detector.prepare(sample.load_image())
    if image.shape[1] <= 2500:
        return image, sample.labels
    scale = MAX_WIDTH / max(image.shape[:2])
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return image[:MAX_HEIGHT], sample.labels.scale_boxes(scale, scale)


def load_network_boxes(detector: Detector, image: Array, path: Path) -> Detections:
    if not path.exists():
        boxes = detector.find(image, MIN_NETWORK_SCORE, detector.confidence)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.column_stack([boxes.boxes, boxes.scores, boxes.class_ids]))
    rows = np.load(path).astype(np.float32)
    return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))


def fit_model(examples: Sequence[Example], unit_count: int) -> RankingModel:
    """Minimise the weighted log loss, with an L2 penalty on standardised features."""
    names = list(examples[0].proposals.features)
    values = np.vstack(
        [np.column_stack(list(e.proposals.features.values()))[e.is_scored] for e in examples]
    )
    targets = np.concatenate([e.is_person[e.is_scored] for e in examples])
    row_weights = np.concatenate([np.full(e.is_scored.sum(), e.weight) for e in examples])
    lows, highs = np.quantile(values, [0.0005, 0.9995], axis=0)
    values = values.clip(lows, highs)
    means, deviations = values.mean(0), values.std(0) + 1e-6
    inputs = np.column_stack([(values - means) / deviations, np.ones(len(values))])
    shape = (inputs.shape[1], 1 + unit_count)
    weight_count = shape[0] * shape[1]
    penalties = np.full(weight_count + unit_count, L2_PENALTY)
    penalties[weight_count - shape[1]] = 0  # the output's bias

    def compute_loss(parameters: Array) -> tuple[float, Array]:
        unit_weights = parameters[weight_count:]
        sums = inputs @ parameters[:weight_count].reshape(shape)
        units = np.tanh(sums[:, 1:])
        log_odds = sums[:, 0] + units @ unit_weights
        loss = row_weights @ (np.logaddexp(0, log_odds) - targets * log_odds)
        errors = row_weights * (expit(log_odds) - targets)
        slopes = np.column_stack([np.ones(len(units)), unit_weights * (1 - units**2)])
        gradient = np.r_[(inputs.T @ (errors[:, None] * slopes)).ravel(), errors @ units]
        return loss + penalties @ parameters**2 / 2, gradient + penalties * parameters

    start = np.random.default_rng(0).normal(0, 0.1, len(penalties))
    fitted = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    standardised = fitted[:weight_count].reshape(shape)
    weights = standardised[:-1] / deviations[:, None]
    biases = standardised[-1] - means @ weights
    return RankingModel(names, lows, highs, weights, biases, fitted[weight_count:])


if __name__ == "__main__":
    tyro.cli(main)
