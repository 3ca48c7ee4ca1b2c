"""`uav-detector train`"""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from uav_detector.cli.terminal import (
    create_progress_display,
    print_lines,
    print_table,
    show_progress,
)
from uav_detector.core.card import STRIDE
from uav_detector.core.errors import SettingError
from uav_detector.core.machine import get_max_int8_weight_bits
from uav_detector.core.model_files import find_weights, read_card
from uav_detector.datasets.labels import Dataset
from uav_detector.datasets.loading import open_source
from uav_detector.datasets.mix import DatasetMix, Part
from uav_detector.datasets.public.catalogue import DEFAULT_ROOT
from uav_detector.export.kernel_packing import round_kernels_to_int8
from uav_detector.export.release import ExportData, export_model
from uav_detector.models.storage import load_network
from uav_detector.training import fine_tuning, recipes
from uav_detector.training.cards import merge_verifier_card
from uav_detector.training.checkpoint import RunState
from uav_detector.training.config import TrainConfig
from uav_detector.training.hardware import select_device
from uav_detector.training.loop import BEST, CHECKPOINT, LAST, run_training
from uav_detector.training.manifest import Manifest, find_manifest, read_manifest
from uav_detector.training.papers import apply_paper_schedule, find_recipe
from uav_detector.training.recipes import Recipe
from uav_detector.training.stages import generate_stage_configs, load_detector_mix, select_stages

Device = Literal["auto", "cpu", "cuda"]
_LOG_INTERVAL_SECONDS = 30


def run(
    recipe: Positional[str],
    out: Path,
    data: Path | None = None,
    datasets: Path = DEFAULT_ROOT,
    stage: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    full_length: bool = False,
    paper_schedule: bool = False,
    weights: str | None = None,
    teacher: str | None = None,
    refine: bool = False,
    original: Path | None = None,
    original_share: float | None = None,
    name: str | None = None,
    by_day: bool = False,
    batch: int | None = None,
    crop: int | None = None,
    size: int | None = None,
    learning_rate: float | None = None,
    focal_eiou: bool = False,
    seed: int = 0,
    device: Device = "auto",
    checkpoint_seconds: float = 60.0,
) -> None:
    """Train a model. Repeating the command resumes the run.

    Args:
        recipe: With --data: a shipped model's name, or a row of the papers' ablations.
            Without: a manifest, or a shipped model to retrain.
        out: The run's output directory.
        data: HIT-UAV, VisDrone, or a YOLO, COCO or Pascal VOC set.
        datasets: The directory that contains the public datasets.
        stage: Run only this stage of the manifest.
        minutes: A time budget, converted to a step count when the run starts.
        steps: The number of steps; by default the recipe's.
        full_length: A long schedule of large batches, which needs a GPU.
        paper_schedule: 300 epochs of 640 x 640 mosaics, which needs a GPU.
        weights: Fine-tune this shipped model or .safetensors file.
        teacher: Distil this model's class scores into the trained model.
        refine: Train --weights further on their original data, with hard-example mining.
        original: The data that --weights were trained on; by default searched for in --datasets.
        original_share: The fraction of crops sampled from that data; by default 0.3. Without
            the data, the result is averaged with --weights instead. 0 disables both.
        name: The model's name in its card; by default the recipe's.
        by_day: Use HIT-UAV's split by recording day.
        batch: The number of crops per step and process.
        crop: The side length of a crop in pixels, a multiple of 32.
        size: The long side that frames are scaled to.
        learning_rate: The peak learning rate.
        focal_eiou: Weight L-YOLO's box loss by the square root of IoU.
        seed: The random seed of the initial weights and the batches.
        device: The device to train on.
        checkpoint_seconds: Time between checkpoints.
    """
    check_budget(minutes, steps)
    if full_length and paper_schedule:
        raise SettingError("--full-length and --paper-schedule are mutually exclusive")
    if refine and not weights:
        raise SettingError("--refine needs --weights, the model to refine")
    _check_options_positive(batch=batch, size=size, learning_rate=learning_rate)
    if batch == 1 or seed < 0 or (crop is not None and (crop <= 0 or crop % STRIDE)):
        raise SettingError(
            "--batch must be at least 2, --seed at least 0, and --crop a positive multiple of "
            f"{STRIDE}; got {batch=}, {seed=}, {crop=}"
        )
    if original_share is not None and not 0 <= original_share < 1:
        raise SettingError(f"--original-share must be in [0, 1), got {original_share}")

    def apply_options(config: TrainConfig) -> TrainConfig:
        selected_recipe = (
            recipes.apply_full_length_schedule(config.recipe) if full_length else config.recipe
        )
        if paper_schedule:
            selected_recipe = apply_paper_schedule(selected_recipe, config.training.image_count)
        selected_recipe = replace(
            recipes.override_batch_shape(selected_recipe, batch, crop),
            size=size or selected_recipe.size,
            learning_rate=learning_rate or selected_recipe.learning_rate,
            focal_eiou=focal_eiou or selected_recipe.focal_eiou,
        )
        return replace(
            config,
            recipe=selected_recipe,
            steps=steps,
            minutes=minutes,
            seed=config.seed + seed,
            device=device,
            name=name or config.name,
            checkpoint_seconds=checkpoint_seconds,
        )

    if data is None:
        if refine or by_day or original or original_share:
            raise SettingError("--refine, --by-day, --original and --original-share need --data")
        manifest = read_manifest(find_manifest(recipe), datasets)
        stages = select_stages(manifest, stage, weights, teacher)
        for config in map(apply_options, generate_stage_configs(manifest, stages, out)):
            _print_result(config, train_with_progress(config))
        if _is_main_process() and stages[-1].name == manifest.stages[-1].name:
            _export_final_model(config, manifest, out)
        return

    if stage:
        raise SettingError(f"--stage {stage} needs a manifest, and cannot be combined with --data")
    selected_recipe, source = find_recipe(recipe), open_source(data)
    splits = ("day-train", "day-val") if by_day else source.training_splits
    training, validation = map(source.load_split, splits)
    part = Part.from_dataset(training, distil=bool(teacher))
    initial, plan = None, fine_tuning.FineTuningPlan(DatasetMix.from_parts([part]))
    if weights:
        initial = find_weights(weights)
        card = read_card(initial)
        original = original or fine_tuning.find_original_dataset(card, datasets)
        if original_share is None and (out / CHECKPOINT).exists():
            # A resumed run keeps its method, even if the original data has been downloaded since.
            original_share = fine_tuning.read_original_share(out / CHECKPOINT)
            original = None if original_share is None else original
        elif original_share is None and (refine or fine_tuning.is_original_dataset(training, card)):
            original_share = 0.0
        if not (original and original.resolve() == data.resolve()):
            plan = fine_tuning.plan_fine_tuning(part, card, original, original_share)
        selected_recipe = replace(
            _adapt_recipe_to_weights(selected_recipe, initial, refine), start_share=plan.start_share
        )
    elif original or original_share:
        raise SettingError("--original and --original-share need --weights")
    validation_sets = [validation]
    if plan.original_validation and len(plan.mix.parts) > 1:
        validation_sets.append(plan.original_validation)
    config = apply_options(
        TrainConfig(
            selected_recipe,
            plan.mix,
            tuple(map(Part.from_dataset, validation_sets)),
            out,
            initial=initial,
            teacher=find_weights(teacher) if teacher else None,
            keep_in_domain_score=True,
        )
    )
    _print_result(config, train_with_progress(config))
    if _is_main_process():
        if plan.start_share:
            print_lines(
                f"The training data of {weights} was not found, so the result is averaged with "
                "its weights. Pass that data as --original to train and score on it too."
            )
        if initial and read_card(initial).verifier:
            print_lines(f"{weights} has a verifier, which these scores and the result omit.")
        if initial and plan.original_validation:
            _print_original_scores(plan.original_validation, initial, out / BEST, device)
        print_lines(f"next: uav-detector export {out}")


def _adapt_recipe_to_weights(recipe: Recipe, weights: Path, refine: bool) -> Recipe:
    recipe = recipes.adapt_to_weights(recipe, read_card(weights))
    return recipes.adapt_for_refining(recipe) if refine else recipes.adapt_for_fine_tuning(recipe)


def _is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _print_result(config: TrainConfig, state: RunState) -> None:
    if _is_main_process():
        split, best_path = config.validation[0].dataset.split, config.out / BEST
        if state.first_scores:
            print_lines(f"starting {split} mAP50: {state.first_scores[split]['map50']:.1f}")
        card = read_card(best_path)
        print_lines(f"best {split} mAP50: {card.scores[split]['map50']:.1f}, in {best_path}")
        if card.training["steps"] == 0:
            last_path = config.out / LAST
            print_lines(
                f"Training lowered the validation score, so {BEST} holds the starting weights. "
                "The trained weights have mAP50 "
                f"{read_card(last_path).scores[split]['map50']:.1f}, in {last_path}. Add data, or "
                "lower --learning-rate."
            )


def _print_original_scores(original: Dataset, before: Path, after: Path, device: str) -> None:
    rows = []
    for label, weights in (("before", before), ("after", after)):
        scores = fine_tuning.score_original_dataset(original, weights, select_device(device))
        rows.append(
            (label, *(scores[key] if scores else 0.0 for key in ("ap", "recall", "precision")))
        )
    print_table(
        (f"{original.provenance.name} {original.split}", "mAP50", "recall", "precision"), rows
    )


def _export_final_model(config: TrainConfig, manifest: Manifest, out: Path) -> None:
    network, card = load_network(config.verifies or config.out / BEST)
    verifier = load_network(config.out / BEST) if config.verifies else None
    if verifier:
        card = merge_verifier_card(card, verifier[1])
    network = round_kernels_to_int8(network) if manifest.export.byte_kernels else network
    try_int8 = manifest.export.int8 and get_max_int8_weight_bits()
    data = ExportData(config.validation, (), load_detector_mix(manifest).parts if try_int8 else ())
    with show_progress("Scoring", None) as advance:
        print_lines(
            *export_model(network, card, out / card.name, data, advance, print_lines, verifier)
        )


def check_budget(minutes: float | None, steps: int | None) -> None:
    if minutes is not None and steps is not None:
        raise SettingError(f"--minutes {minutes} and --steps {steps} are mutually exclusive")
    _check_options_positive(minutes=minutes, steps=steps)


def _check_options_positive(**options: float | None) -> None:
    for option, value in options.items():
        if value is not None and not 0 < value < float("inf"):
            raise SettingError(
                f"--{option.replace('_', '-')} must be finite and above zero, got {value}"
            )


def train_with_progress(config: TrainConfig) -> RunState:
    with create_progress_display() as display:
        task = display.add_task(f"Training {config.name or config.recipe.name}", total=None)

        log_deadline: float | None = None

        def show_step(state: RunState) -> None:
            nonlocal log_deadline
            display.update(task, completed=state.step, total=state.steps)
            now = time.monotonic()
            log_deadline = log_deadline or now + _LOG_INTERVAL_SECONDS
            row = state.log[-1] if state.log and state.log[-1]["step"] == state.step else {}
            # Without a terminal there is no progress bar, so log lines show the progress.
            if "val_map50" in row or (display.disable and (row or now > log_deadline)):
                metrics = "  ".join(
                    f"{key} {value:.3f}" for key, value in row.items() if "_" in key
                )
                display.console.print(
                    f"step {state.step}/{state.steps}  {state.seconds / 60:.1f} min  {metrics}",
                    soft_wrap=True,
                )
                log_deadline = now + _LOG_INTERVAL_SECONDS

        return run_training(config, show_step)
