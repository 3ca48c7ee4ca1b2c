"""Measurements for the rows of a paper's ablation table."""

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from uav_detector.core.card import ModelCard
from uav_detector.core.model_files import read_card
from uav_detector.export.onnx_graph import serialise_to_onnx
from uav_detector.inference.backends.onnx_backend import OnnxCpuBackend
from uav_detector.models import build_network
from uav_detector.training.checkpoint import read_state
from uav_detector.training.loop import BEST, CHECKPOINT
from uav_detector.training.papers import PaperRow

_ROUNDS = 15


@dataclass(frozen=True)
class RowResult:
    row: PaperRow
    card: ModelCard  # of the untrained network
    milliseconds: float
    steps: int | None = None
    runs: Sequence[dict[str, Any]] = ()  # the scores of each seed

    def compute_mean(self, score: str) -> float | None:
        values = [run[score] for run in self.runs if score in run]
        return statistics.fmean(values) if values else None


def measure_networks(
    rows: list[PaperRow], classes: tuple[str, ...], log: Callable[[str], None]
) -> list[RowResult]:
    """Count parameters and FLOPs, and time each network at 640 x 640 in ONNX Runtime on the CPU.
    The timings are interleaved, so that changes in load affect every network equally."""
    cards: list[ModelCard] = []
    backends = []
    with tempfile.TemporaryDirectory() as directory:
        for recipe in (row.recipe for row in rows):
            log(f"Exporting {recipe.name} ({len(cards) + 1} of {len(rows)})")
            network = build_network(recipe.architecture, recipe.channels, len(classes))
            counts = (network.count_parameters(), network.count_gflops())
            cards.append(
                ModelCard(
                    recipe.name, recipe.architecture, classes, recipe.channels, 640, 0, *counts, ""
                )
            )
            Path(directory, "row.onnx").write_bytes(serialise_to_onnx(network, cards[-1]))
            backends.append(OnnxCpuBackend(Path(directory, "row.onnx")))
    frame = np.random.default_rng(0).integers(
        256, size=(640, 640, cards[0].channels), dtype=np.uint8
    )
    times: list[list[float]] = [[] for _ in rows]
    log(f"Timing {len(rows)} networks, {_ROUNDS} passes each")
    for _ in range(_ROUNDS):
        for backend, durations in zip(backends, times, strict=True):
            start_time = time.perf_counter()
            backend(frame)
            durations.append(1000 * (time.perf_counter() - start_time))
    return list(map(RowResult, rows, cards, map(statistics.median, times)))


def get_run_directory(out: Path, recipe: str, seed: int) -> Path:
    return out / (f"{recipe}-seed-{seed}" if seed else recipe)


def _read_completed_steps(directory: Path) -> int:
    """The step count of a completed run, or 0 for an incomplete one, whose score is not final."""
    if not (directory / BEST).exists():
        return 0
    state = read_state(directory / CHECKPOINT)
    return state.steps if state.step >= state.steps else 0


def add_run_scores(result: RowResult, out: Path, split: str, steps: int | None = None) -> RowResult:
    """Add the scores of the completed runs in `out`. If `steps` is set, runs with another step
    count are excluded as not comparable."""
    recipe = result.row.recipe.name
    runs = [
        (step_count, scores)
        for directory in (out / recipe, *sorted(out.glob(f"{recipe}-seed-*")))
        if (step_count := _read_completed_steps(directory))
        and steps in (None, step_count)
        and (scores := read_card(directory / BEST).scores.get(split))
    ]
    return replace(result, steps=runs[0][0] if runs else None, runs=[scores for _, scores in runs])
