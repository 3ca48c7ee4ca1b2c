"""A training run, started in an empty directory or resumed from its checkpoint."""

import gc
import json
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace

import torch

from uav_detector.core.card import ModelCard
from uav_detector.core.errors import TrainingError
from uav_detector.core.machine import count_usable_cores
from uav_detector.core.model_files import read_safetensors_metadata
from uav_detector.evaluation.validation import ValidationResult, validate_detector
from uav_detector.models.network import Network
from uav_detector.models.storage import save_network
from uav_detector.training import hardware, run_files
from uav_detector.training.budget import estimate_step_count, get_validation_steps
from uav_detector.training.cards import create_card
from uav_detector.training.checkpoint import RunState, read_state, restore_tensors, save_checkpoint
from uav_detector.training.config import TrainConfig
from uav_detector.training.data.batches import Batch, Batches
from uav_detector.training.data.crops import CropSampler
from uav_detector.training.data.frame_store import FrameStore
from uav_detector.training.data.rendering import CropRenderer, OpenCvRenderer, create_renderer
from uav_detector.training.data.sprites import extract_person_sprites
from uav_detector.training.distillation import Teacher
from uav_detector.training.distributed import DistributedContext, open_distributed_context
from uav_detector.training.hard_examples import find_hard_examples, get_mining_interval
from uav_detector.training.initial_weights import (
    average_with_initial_weights,
    create_initial_network,
    create_untrained_network,
)
from uav_detector.training.optimiser import compute_learning_rate
from uav_detector.training.run_lock import lock_run_directory
from uav_detector.training.trainer import Trainer
from uav_detector.training.verifier_crops import ProposalSampler

CHECKPOINT = "checkpoint.safetensors"
BEST = "best.safetensors"
LAST = "last.safetensors"
_OUTPUT_FILES = (BEST, LAST, "config.json", "log.csv", "curves.png", "batch.jpg")
_LOG_INTERVAL_STEPS = 50
StepCallback = Callable[[RunState], None]


def run_training(config: TrainConfig, on_step: StepCallback = lambda _: None) -> RunState:
    """Start or resume a run. `BEST` gets the weights with the highest validation fitness, which
    may be those of `config.initial`, and `LAST` the most recently validated weights."""
    with (
        open_distributed_context(config.device) as context,
        lock_run_directory(config.out) if context.is_main_process else nullcontext(),
    ):
        state = context.broadcast_object(
            _load_resumable_state(config, context) if context.is_main_process else None
        )
        if state and state.step >= state.steps:
            return state
        if state:
            architecture = state.settings["recipe"]["architecture"]
            config = replace(config, recipe=replace(config.recipe, architecture=architecture))
        recipe, device = config.recipe, context.device
        # An earlier stage's trainer has reference cycles that keep its frame cache alive.
        gc.collect()
        torch.cuda.empty_cache()
        frames = FrameStore(config.training, recipe.size, recipe.channels, context.local_size)
        renderer, cutouts = (
            create_renderer(frames, recipe, device, config.seed),
            extract_person_sprites(frames),
        )

        def create_batches(hard_examples: list[list[float]]) -> Batches:
            sampler = CropSampler(frames, recipe, hard_examples, cutouts)
            return Batches(sampler, renderer, recipe, config.seed, context.rank)

        def create_trainer() -> Trainer:
            network = (
                create_untrained_network(config)
                if state
                else create_initial_network(config, frames)
            )
            names = config.training.class_names
            teacher = Teacher(config.teacher, network, names, device) if config.teacher else None
            detector_path, anneal = config.verifies, config.initial is None
            proposal_sampler = (
                ProposalSampler(detector_path, names, recipe.channels, device)
                if detector_path
                else None
            )
            return Trainer(network, recipe, renderer, context, anneal, teacher, proposal_sampler)

        trainer = create_trainer()
        # The file of the initial weights may have changed since the run started.
        origin = state.origin if state else None
        if config.initial and not origin:
            origin = read_safetensors_metadata(config.initial)
        initial_card = ModelCard.from_metadata(origin, config.initial) if origin else None
        card = create_card(config, trainer.ema, initial_card)
        if state is None:
            steps = config.steps or recipe.steps
            if config.minutes:
                timing_arguments = (config, create_trainer(), create_batches([]), frames, card)
                steps = context.broadcast_object(
                    estimate_step_count(60 * config.minutes, *timing_arguments)
                )
            state = RunState(config.get_resume_settings(context.size), steps)
            if context.is_main_process:
                _initialise_run(config, state, trainer, create_batches([])[0, False], card)
        elif context.is_main_process:
            restore_tensors(config.out / CHECKPOINT, trainer.get_state_tensors())
        state.origin = origin
        if context.is_main_process and config.initial and state.step == 0:
            _validate_initial_weights(config, state, trainer, card)
        context.broadcast_tensors(trainer.get_state_tensors().values())
        stream = _generate_batches(
            config,
            state,
            trainer,
            frames,
            create_batches,
            _count_loader_workers(renderer, context),
            context,
        )
        _run_steps(config, state, trainer, stream, context, card, on_step)
        return state


def _load_resumable_state(config: TrainConfig, context: DistributedContext) -> RunState | None:
    if not (config.out / CHECKPOINT).exists():
        if existing := [
            config.out / name for name in _OUTPUT_FILES if (config.out / name).exists()
        ]:
            raise TrainingError(
                f"{existing[0]} already exists and would be overwritten: choose another --out"
            )
        return None
    state = read_state(config.out / CHECKPOINT)
    settings = config.get_resume_settings(context.size)
    # A resumed run keeps its stored step count and architecture.
    settings["recipe"] |= {key: state.settings["recipe"][key] for key in ("steps", "architecture")}
    if changed_keys := [key for key, value in settings.items() if state.settings[key] != value]:
        raise TrainingError(
            f"{config.out} contains a run that differs in {' and '.join(changed_keys)} (see its "
            "config.json): repeat its command to resume it, or choose another --out"
        )
    if config.steps:
        state.steps = max(config.steps, state.step + (state.step < state.steps))
    return state


def _initialise_run(
    config: TrainConfig, state: RunState, trainer: Trainer, first_batch: Batch, card: ModelCard
) -> None:
    _save_state(config, state, trainer)
    run_files.write_batch_image(
        config.out / "batch.jpg", *trainer.prepare_batch(first_batch), card.classes
    )


def _save_state(config: TrainConfig, state: RunState, trainer: Trainer) -> None:
    # Write the checkpoint first, because the other files without it block a resume.
    save_checkpoint(config.out / CHECKPOINT, state, trainer.get_state_tensors())
    settings = {**state.settings, "steps": state.steps}
    (config.out / "config.json").write_text(json.dumps(settings, indent=2) + "\n")
    run_files.write_log(config.out / "log.csv", state.log)


def _run_steps(
    config: TrainConfig,
    state: RunState,
    trainer: Trainer,
    stream: Iterable[Batch],
    context: DistributedContext,
    card: ModelCard,
    on_step: StepCallback,
) -> None:
    validation_steps = get_validation_steps(state.steps, config.recipe.validations)
    start_time, cpu_start_time = (
        time.monotonic() - state.seconds,
        time.process_time() - state.cpu_seconds,
    )
    last_save_time = time.monotonic()
    for batch in stream:
        rate = compute_learning_rate(config.recipe, state.step, state.steps)
        losses = trainer.train_step(batch, state.step, rate)
        state.step += 1
        if not context.is_main_process:
            continue
        state.seconds, state.cpu_seconds = (
            time.monotonic() - start_time,
            time.process_time() - cpu_start_time,
        )
        state.unlogged.append(losses)
        validating = state.step in validation_steps
        if validating or state.step % _LOG_INTERVAL_STEPS == 0:
            means = {
                f"loss_{k}": statistics.fmean(
                    step_losses[k] for step_losses in state.unlogged if k in step_losses
                )
                for k in losses
            }
            row = {"step": state.step, "seconds": state.seconds, "rate": rate, **means}
            state.log.append({key: round(value, 6) for key, value in row.items()})
            state.unlogged.clear()
        if validating:
            _validate_and_save(config, state, trainer, card)
        if validating or time.monotonic() - last_save_time > config.checkpoint_seconds:
            _save_state(config, state, trainer)
            last_save_time = time.monotonic()
        on_step(state)


def _validate_and_save(
    config: TrainConfig, state: RunState, trainer: Trainer, card: ModelCard
) -> None:
    network = average_with_initial_weights(trainer.ema, config)
    result = validate_detector(trainer.create_detector(network, card), config.validation)
    overall = result.in_domain.overall
    metrics = {"map50": overall.map50, "map50_95": overall.map50_95}
    for name, scores in list(result.scores.items())[1:]:
        false_alarm_rate = scores["false_alarms_per_empty_frame"]
        metrics |= {f"{name}_ap": scores["ap"] / 100} if scores["objects"] else {}
        metrics |= {} if false_alarm_rate is None else {f"{name}_alarms": false_alarm_rate}
    state.log[-1].update({f"val_{name}": round(value or 0, 4) for name, value in metrics.items()})
    card = _create_result_card(card, state, result, trainer.device)
    save_network(config.out / LAST, network, card)
    if _is_best(config, state, result):
        _save_best(config, state, result, network, card)
    run_files.write_curves(config.out / "curves.png", state.log)


def _validate_initial_weights(
    config: TrainConfig, state: RunState, trainer: Trainer, card: ModelCard
) -> None:
    """Save the initial weights as `BEST`, so that only an equal or higher score replaces them."""
    result = validate_detector(trainer.create_detector(trainer.ema, card), config.validation)
    state.first_scores = result.scores
    card = _create_result_card(card, state, result, trainer.device)
    _save_best(config, state, result, trainer.ema, card)
    _save_state(config, state, trainer)


def _is_best(config: TrainConfig, state: RunState, result: ValidationResult) -> bool:
    if state.best_merit is None:
        return True
    split = config.validation[0].dataset.split
    if config.keep_in_domain_score and (
        result.scores[split]["map50"] < state.first_scores.get(split, {}).get("map50", 0)
    ):
        return False
    return result.fitness >= state.best_merit


def _save_best(
    config: TrainConfig,
    state: RunState,
    result: ValidationResult,
    network: Network,
    card: ModelCard,
) -> None:
    state.best_merit = result.fitness
    save_network(config.out / BEST, network, card)


def _create_result_card(
    card: ModelCard, state: RunState, result: ValidationResult, device: torch.device
) -> ModelCard:
    training_cost = {
        "steps": state.step,
        "minutes": round(state.seconds / 60, 1),
        "cpu_minutes": round(state.cpu_seconds / 60, 1),
        "hardware": hardware.describe_device(device),
    }
    return replace(
        card,
        confidence=result.confidence,
        recipe=card.recipe | {"steps": state.steps},
        training=training_cost | card.training,
        scores=result.scores,
    )


def _generate_batches(
    config: TrainConfig,
    state: RunState,
    trainer: Trainer,
    frames: FrameStore,
    create_batches: Callable[[list[list[float]]], Batches],
    workers: int,
    context: DistributedContext,
) -> Iterator[Batch]:
    """Yield the remaining batches from `state.step`, which the caller increments."""
    recipe, interval = config.recipe, state.steps
    if recipe.hard_examples:
        interval = get_mining_interval(recipe, frames, context.device)
    closing_start = state.steps * (1 - recipe.closing_share)
    while state.step < state.steps:
        if recipe.hard_examples and state.step % interval == 0:
            if context.is_main_process:
                state.hard_examples = find_hard_examples(
                    trainer.ema, frames, recipe.size, context.device
                )
            state.hard_examples = context.broadcast_object(state.hard_examples)
        end = min((state.step // interval + 1) * interval, state.steps)
        yield from torch.utils.data.DataLoader(
            create_batches(state.hard_examples),
            batch_size=None,
            sampler=[(step, step >= closing_start) for step in range(state.step, end)],
            num_workers=workers,
            pin_memory=workers > 0,
            collate_fn=lambda batch: batch,  # small arrays pickle faster than tensors
            multiprocessing_context="fork" if workers else None,  # to share the frame cache
        )


def _count_loader_workers(renderer: CropRenderer, context: DistributedContext) -> int:
    # On a CPU, loader workers would compete with training for the cores.
    if context.device.type != "cuda":
        return 0
    # A spawned worker, as on Windows, would copy the frame cache, which is up to 40% of memory.
    if "fork" not in multiprocessing.get_all_start_methods():
        return 0
    # OpenCV workers also render the crops.
    max_workers = 12 if isinstance(renderer, OpenCvRenderer) else 6
    return min(max(count_usable_cores() // context.local_size - 1, 0), max_workers)
