"""Conversion of a manifest's stages to runs, each with its own directory."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from uav_detector.core.errors import SettingError
from uav_detector.core.model_files import find_model, find_weights, is_shipped, read_card
from uav_detector.datasets.entry import load_entry
from uav_detector.datasets.mix import DatasetMix, Part
from uav_detector.models.nano import adds_coarse_level
from uav_detector.training.config import TrainConfig
from uav_detector.training.loop import BEST
from uav_detector.training.manifest import Manifest, Stage


def select_stages(
    manifest: Manifest, stage_name: str | None, weights: str | None, teacher: str | None
) -> list[Stage]:
    """All stages, or only `stage_name`. With `weights` or `teacher`, the default is the last
    detector stage and the verifier stages after it."""
    stages, names = list(manifest.stages), [stage.name for stage in manifest.stages]
    if stage_name is not None:
        if stage_name not in names:
            raise SettingError(f"unknown stage '{stage_name}'; choose from {', '.join(names)}")
        stages = [stages[names.index(stage_name)]]
    elif weights or teacher:
        stages = stages[max((i for i, s in enumerate(stages) if not s.verifies), default=0) :]
    first_stage = stages[0]
    if teacher:
        first_stage = replace(first_stage, teacher=str(find_weights(teacher).absolute()))
    if weights:
        files = find_model(weights).for_torch()
        if first_stage.verifies:
            verifier_weights = str(files.verifier.path.absolute()) if files.verifier else ""
            first_stage = replace(
                first_stage, verifies=str(files.path.absolute()), weights=verifier_weights
            )
        else:
            first_stage = replace(first_stage, weights=str(files.path.absolute()))
    return [first_stage, *stages[1:]]


def generate_stage_configs(
    manifest: Manifest, stages: list[Stage], out: Path
) -> Iterator[TrainConfig]:
    """Train each config before requesting the next, which may load its weights."""
    validation = tuple(
        Part(entry, load_entry(entry, "validation")) for entry in manifest.validation
    )
    # Load every dataset first, so that a missing one fails before any training.
    mixes = [_load_stage_mix(manifest, stage) for stage in stages]

    def resolve_weights(name: str) -> Path | None:
        if name in (stage.name for stage in manifest.stages):
            if not (out / name / BEST).exists():
                raise SettingError(f"the stage '{name}' must be trained in {out} first")
            return out / name / BEST
        return (
            find_weights(name if is_shipped(name) else manifest.directory / name) if name else None
        )

    for name in (
        name for stage in stages for name in (stage.weights, stage.teacher, stage.verifies)
    ):
        if name not in (stage.name for stage in stages):
            resolve_weights(name)
    for stage, mix in zip(stages, mixes, strict=True):
        recipe, initial = stage.recipe, resolve_weights(stage.weights)
        if initial:
            architecture = read_card(initial).architecture
            if not adds_coarse_level(recipe.architecture, architecture):
                recipe = replace(recipe, architecture=architecture)
        is_last = stage.name == manifest.stages[-1].name
        yield TrainConfig(
            recipe,
            mix,
            validation,
            out / stage.name,
            seed=stage.seed,
            initial=initial,
            name=manifest.name if is_last else f"{manifest.name}-{stage.name}",
            teacher=resolve_weights(stage.teacher),
            verifies=resolve_weights(stage.verifies),
        )


def load_detector_mix(manifest: Manifest) -> DatasetMix:
    """The datasets of the last detector stage, which may differ from the verifier's."""
    last_stage = manifest.stages[-1]
    return _load_stage_mix(
        manifest, next((s for s in manifest.stages if s.name == last_stage.verifies), last_stage)
    )


def _load_stage_mix(manifest: Manifest, stage: Stage) -> DatasetMix:
    parts = [
        Part(entry, load_entry(entry, "training")) for entry in manifest.get_stage_entries(stage)
    ]
    return DatasetMix.from_parts(parts, manifest.classes)
