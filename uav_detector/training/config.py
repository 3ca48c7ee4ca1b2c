"""The configuration of one training run."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from uav_detector.core.card import VERIFIER
from uav_detector.core.errors import TrainingError
from uav_detector.datasets.mix import DatasetMix, Part
from uav_detector.training.recipes import Recipe

# The options of a dataset entry that affect the training batches.
_SAMPLING_KEYS = ("share", "scale", "augmentation", "rotation", "composite", "cutouts", "distil")


@dataclass(frozen=True)
class TrainConfig:
    recipe: Recipe
    training: DatasetMix
    validation: tuple[Part, ...]  # the in-domain set first
    out: Path
    steps: int | None = None
    minutes: float | None = None
    seed: int = 0
    device: str = "auto"
    initial: Path | None = None  # a .safetensors model to fine-tune
    name: str | None = None
    checkpoint_seconds: float = 60.0
    teacher: Path | None = None
    verifies: Path | None = None  # the detector whose verifier is trained
    # The best weights must also match the mAP50 of `initial` on the in-domain set.
    keep_in_domain_score: bool = False

    def __post_init__(self) -> None:
        is_verifier = self.recipe.architecture == VERIFIER
        if is_verifier != bool(self.verifies):
            raise TrainingError(
                f"`verifies` must be set exactly when the architecture is '{VERIFIER}', got "
                f"'{self.recipe.architecture}' and verifies={self.verifies}"
            )
        if is_verifier and (self.teacher or self.recipe.hard_examples):
            raise TrainingError(
                f"a verifier supports neither `teacher` nor `hard_examples`, got {self.teacher} "
                f"and {self.recipe.hard_examples}"
            )
        in_domain = self.validation[0].dataset
        has_composites = any(part.entry.composite for part in self.training.parts)
        for split, has_objects in (
            (self.training.parts[0].dataset.split, self.training.box_count or has_composites),
            (in_domain.split, in_domain.box_count),
        ):
            if not has_objects:
                raise TrainingError(f"the '{split}' split has no labelled object")

    def get_resume_settings(self, processes: int) -> dict[str, Any]:
        """The values that must not change when a run resumes, after a JSON round trip."""
        mix = self.training
        settings = {
            "recipe": asdict(self.recipe),
            "data": {
                "name": mix.name,
                "images": mix.image_count,
                "boxes": mix.box_count,
                "classes": mix.class_names,
            },
            "sampling": [get_sampling_options(part) for part in mix.parts],
            "seed": self.seed,
            "initial": self.initial and self.initial.name,
            "teacher": self.teacher and self.teacher.name,
            "verifies": self.verifies and self.verifies.name,
            "processes": processes,
        }
        return dict(json.loads(json.dumps(settings)))


def get_sampling_options(part: Part) -> dict[str, Any]:
    """The sampling options of `part` that differ from their defaults."""
    values = {key: getattr(part.entry, key) for key in _SAMPLING_KEYS}
    return {key: value for key, value in values.items() if value != getattr(type(part.entry), key)}
