"""Limits and measures catastrophic forgetting when a model is fine-tuned on new data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from uav_detector.core.card import ModelCard
from uav_detector.core.errors import SettingError
from uav_detector.datasets.labels import Dataset
from uav_detector.datasets.loading import open_source
from uav_detector.datasets.mix import DatasetMix, Part, find_covered_classes
from uav_detector.datasets.public import hit_uav, visdrone
from uav_detector.datasets.public.catalogue import DEFAULT_ROOT
from uav_detector.evaluation.field import score_set
from uav_detector.models.storage import load_network
from uav_detector.training.checkpoint import read_state
from uav_detector.training.network_backend import wrap_as_detector

_DIRECTORY_NAMES = {hit_uav.PROVENANCE.name: "hit-uav", visdrone.PROVENANCE.name: "visdrone"}
_DEFAULT_ORIGINAL_SHARE = 0.3
_DEFAULT_START_SHARE = 0.5  # as recommended by Wortsman et al. 2022


class FineTuningPlan(NamedTuple):
    mix: DatasetMix
    start_share: float = 0.0  # the weight of the initial weights in the result
    original_validation: Dataset | None = None


def find_original_dataset(card: ModelCard, root: Path = DEFAULT_ROOT) -> Path | None:
    """The directory of the model's first training set, if that is a public set under `root`."""
    name = _DIRECTORY_NAMES.get(_get_original_name(card))
    return root / name if name and (root / name).is_dir() else None


def is_original_dataset(dataset: Dataset, card: ModelCard) -> bool:
    """Whether `dataset` is the public set that the model was first trained on."""
    name = dataset.provenance.name
    return name in _DIRECTORY_NAMES and name == _get_original_name(card)


def plan_fine_tuning(
    part: Part, card: ModelCard, original: Path | None, original_share: float | None
) -> FineTuningPlan:
    """Choose how the model of `card` retains its original training while it learns `part`.

    With the `original` dataset, `original_share` of the crops come from it. Without it, the result
    keeps the model's classes and is averaged with the initial weights. A share of 0 disables both.
    """
    if original is None:
        if original_share:
            raise SettingError(
                f"--original-share {original_share} needs the training data of {card.name}: "
                "pass its directory as --original"
            )
        if original_share == 0:
            return FineTuningPlan(DatasetMix.from_parts([part]))
        class_names = _merge_class_names(part.dataset.class_names, card.classes)
        return FineTuningPlan(DatasetMix.from_parts([part], class_names), _DEFAULT_START_SHARE)
    source = open_source(original)
    training, validation = map(source.load_split, source.training_splits)
    share = _DEFAULT_ORIGINAL_SHARE if original_share is None else original_share
    if not share:
        return FineTuningPlan(DatasetMix.from_parts([part]), original_validation=validation)
    parts = [
        part._replace(entry=replace(part.entry, share=1 - share)),
        Part.from_dataset(training, share=share),
    ]
    class_names = _merge_class_names(part.dataset.class_names, training.class_names)
    return FineTuningPlan(DatasetMix.from_parts(parts, class_names), original_validation=validation)


def read_original_share(checkpoint: Path) -> float | None:
    """The `original_share` that the run of `checkpoint` started with, or None if it is averaged."""
    settings = read_state(checkpoint).settings
    if settings["recipe"]["start_share"]:
        return None
    return float(settings["sampling"][1]["share"]) if len(settings["sampling"]) > 1 else 0.0


def _get_original_name(card: ModelCard) -> str:
    return str(card.data.get("name")).split(", ")[0]


def _merge_class_names(names: tuple[str, ...], original_names: Sequence[str]) -> tuple[str, ...]:
    """`names`, followed by those of `original_names` that they do not cover."""
    return names + tuple(name for name in original_names if not find_covered_classes(name, names))


def score_original_dataset(
    original: Dataset, weights: Path, device: torch.device
) -> dict[str, Any] | None:
    """Score `weights` at their default confidence. Objects of a class that the model lacks count as
    missed. None if it lacks every class."""
    network, card = load_network(weights)
    dropped_classes = [
        name for name in original.class_names if not find_covered_classes(name, card.classes)
    ]
    if len(dropped_classes) == len(original.class_names):
        return None
    detector = wrap_as_detector(
        network.to(device), replace(card, classes=(*card.classes, *dropped_classes)), device
    )
    return score_set(detector, Part.from_dataset(original)).summary(card.confidence)
