"""The validation schedule, and conversion of a time budget to a step count."""

import statistics
import time
from dataclasses import replace

from uav_detector.core.card import ModelCard
from uav_detector.evaluation.validation import validate_detector
from uav_detector.training.config import TrainConfig
from uav_detector.training.data.batches import Batches
from uav_detector.training.data.frame_store import FrameStore
from uav_detector.training.hard_examples import get_mining_interval
from uav_detector.training.trainer import Trainer

# Fractions of the run, in order of priority. The best weights are usually near the end.
_VALIDATION_FRACTIONS = (1.0, 0.55, 0.9, 0.3, 0.8, 0.96, 0.1)
_SHORT_RUN_STEPS = 2000  # a shorter run is validated once, to limit the overhead


def get_validation_steps(steps: int, count: int) -> set[int]:
    return {
        round(closing_share * steps)
        for closing_share in _VALIDATION_FRACTIONS[: count if steps > _SHORT_RUN_STEPS else 1]
    }


def estimate_step_count(
    seconds: float,
    config: TrainConfig,
    trainer: Trainer,
    batches: Batches,
    frames: FrameStore,
    card: ModelCard,
) -> int:
    """The number of steps that fit in `seconds`. Timing updates `trainer`, so discard it
    afterwards."""
    deadline = time.monotonic() + seconds

    def measure_step_seconds(closing: bool, count: int) -> float:
        durations = []
        for step in range(count):
            start_time = time.monotonic()
            batch = batches[step, closing]
            # With a GPU, loader workers sample the crops concurrently.
            if trainer.device.type == "cuda":
                start_time = time.monotonic()
            trainer.train_step(batch, step, 1e-4)
            durations.append(time.monotonic() - start_time)
        return statistics.median(durations[1:])

    closing_share = config.recipe.closing_share
    step_seconds = (1 - closing_share) * measure_step_seconds(
        False, 8
    ) + closing_share * measure_step_seconds(True, 2)
    in_domain = config.validation[0]
    subset = in_domain._replace(
        dataset=replace(in_domain.dataset, samples=in_domain.dataset.samples[:6])
    )
    start_time = time.monotonic()
    validate_detector(trainer.create_detector(trainer.ema, card), [subset])
    seconds_per_image = (time.monotonic() - start_time) / len(subset.dataset.samples)
    validation_seconds = seconds_per_image * sum(
        len(part.dataset.samples) for part in config.validation
    )
    remaining_seconds = (
        deadline - time.monotonic() - validation_seconds * (config.initial is not None)
    )
    if config.recipe.hard_examples:
        mining_seconds = seconds_per_image * config.training.image_count
        remaining_seconds -= mining_seconds
        step_seconds += mining_seconds / get_mining_interval(config.recipe, frames, trainer.device)
    long_run_steps = int(
        (
            remaining_seconds
            - validation_seconds * len(_VALIDATION_FRACTIONS[: config.recipe.validations])
        )
        / step_seconds
    )
    short_run_steps = min(
        int((remaining_seconds - validation_seconds) / step_seconds), _SHORT_RUN_STEPS
    )
    return max(long_run_steps, short_run_steps, 1)
