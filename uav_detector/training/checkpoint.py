"""A run's whole state in one file, which is replaced atomically."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from uav_detector.core.errors import TrainingError
from uav_detector.core.model_files import read_safetensors_metadata
from uav_detector.models.storage import write_tensors
from uav_detector.training.recipes import Recipe

FORMAT_VERSION = 4
_METADATA_KEY = "uav_detector.checkpoint"
_RENAMED_IN_4 = {
    "near_mistakes": "hard_examples",
    "variety": "augmentation",
    "clutter": "synthetic_background",
    "least_length": "min_length",
    "mistakes": "hard_examples",
    "best_map50": "best_merit",
}


@dataclass
class RunState:
    settings: dict[str, Any]  # values that must not change when a run resumes
    steps: int
    step: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    best_merit: float | None = None  # the highest fitness; with one validation set, its mAP50
    first_scores: dict[str, Any] = field(default_factory=dict)  # of the initial weights
    log: list[dict[str, float]] = field(default_factory=list)
    unlogged: list[dict[str, float]] = field(default_factory=list)  # losses since the last row
    hard_examples: list[list[float]] = field(default_factory=list)  # from the last mining pass
    origin: dict[str, str] | None = None  # metadata of the initial weights, whose file may change
    format_version: int = FORMAT_VERSION


def save_checkpoint(path: Path, state: RunState, tensors: Mapping[str, Tensor]) -> None:
    write_tensors(path, tensors, {_METADATA_KEY: json.dumps(asdict(state))})


def read_state(path: Path) -> RunState:
    metadata = read_safetensors_metadata(path)
    if _METADATA_KEY not in metadata:
        raise TrainingError(f"{path} is not a uav_detector checkpoint")
    stored = json.loads(metadata[_METADATA_KEY])
    if stored["format_version"] > FORMAT_VERSION:
        raise TrainingError(
            f"{path} has format version {stored['format_version']}, newer than {FORMAT_VERSION}: "
            "upgrade uav_detector to resume it"
        )
    return RunState(**_migrate_state(stored))


def _migrate_state(stored: dict[str, Any]) -> dict[str, Any]:
    """Migrate a state of any earlier format version. Missing fields get their defaults."""

    def rename_keys(values: dict[str, Any]) -> dict[str, Any]:
        return {_RENAMED_IN_4.get(key, key): value for key, value in values.items()}

    defaults = {
        recipe_field.name: recipe_field.default
        for recipe_field in fields(Recipe)
        if recipe_field.default is not MISSING
    }
    settings = {"sampling": [{}], "teacher": None, "verifies": None} | stored["settings"]
    settings["recipe"] = json.loads(json.dumps(defaults)) | rename_keys(settings["recipe"])
    return rename_keys(stored) | {"settings": settings, "format_version": FORMAT_VERSION}


@torch.no_grad()
def restore_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    stored = load_file(path)
    for name, tensor in tensors.items():
        tensor.copy_(stored[name])
