"""`uav-detector reproduce`"""

import sys
from itertools import count
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from uav_detector.cli.terminal import print_lines, print_table, print_warnings, show_progress
from uav_detector.core.errors import DatasetError, SettingError
from uav_detector.datasets.labels import Dataset
from uav_detector.datasets.loading import load_dataset
from uav_detector.datasets.public.catalogue import DEFAULT_ROOT
from uav_detector.evaluation.paper_scores import PAPER_RESULTS, PaperResult, score_shipped_model

_HEADINGS = {"map50": "mAP50", "map50_95": "mAP50-95", "f1": "F1"}
_LOG_INTERVAL_IMAGES = 50


def run(
    paper: Positional[Literal["shipped", "g-yolo", "l-yolo"]] = "shipped",
    datasets: Path = DEFAULT_ROOT,
    out: Path | None = None,
    data: Path | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    rows: tuple[str, ...] = (),
    seeds: int = 3,
    device: Literal["auto", "cpu", "cuda"] = "auto",
) -> None:
    """Compare the shipped g-yolo and l-yolo with their papers, or train a paper's ablation rows.

    An ablation writes table.md and plot.png. Repeating its command resumes it, and concurrent
    processes share its rows.

    Args:
        paper: `shipped` scores both shipped models. A paper's name runs its ablation.
        datasets: For `shipped`: the directory that contains hit-uav and visdrone.
        out: The directory for an ablation's runs and table.
        data: The dataset to train on. Without it, the table has only sizes and times.
        minutes: The time budget of each row; by default the paper's 300 epochs, which need a GPU.
        steps: The number of steps of each row, instead of --minutes.
        rows: Train only these recipes.
        seeds: The number of baseline runs, whose variance estimates the noise.
        device: The device to train on.
    """
    if paper == "shipped":
        if out or data or minutes or steps or rows:
            raise SettingError(
                "--out, --data, --minutes, --steps and --rows need a paper, g-yolo or l-yolo; "
                "the shipped models are scored on the datasets in --datasets"
            )
        _compare_shipped_models(datasets)
        return
    if out is None:
        raise SettingError(
            f"the {paper} ablation needs --out; `uav-detector reproduce` with no paper scores "
            "the shipped models"
        )
    from uav_detector.cli.ablation import run_ablation  # imports torch

    run_ablation(paper, out, data, minutes, steps, rows, seeds, device, _log_progress)


def _compare_shipped_models(root: Path) -> None:
    available, missing = [], []
    for paper in PAPER_RESULTS:
        path = root / paper.dataset
        try:
            available.append((paper, load_dataset(path, paper.split)))
        except DatasetError as error:
            instructions = paper.download_instructions.format(path=path)
            missing.append(f"cannot score {paper.model}: {error}; {instructions}")
    if not available:
        raise DatasetError("; and ".join(missing))
    print_warnings(*missing)
    for paper, dataset in available:
        _print_comparison(paper, dataset)


def _print_comparison(paper: PaperResult, dataset: Dataset) -> None:
    rows = [
        (f"{paper.model} at {size} pixels", *_score_with_progress(paper, dataset, size))
        for size in paper.sizes
    ]
    image_count = len(dataset.samples)
    print_lines(f"{dataset.provenance.name} {paper.split}: {image_count} images, coco protocol")
    print_table(
        ("", *(_HEADINGS.get(name, name) for name in paper.metrics)),
        [*rows, (f"the paper's {paper.table}", *paper.metrics.values())],
    )
    if image_count != paper.image_count:
        print_lines(f"Not comparable: the paper's split has {paper.image_count} images.")
    print()


def _score_with_progress(paper: PaperResult, dataset: Dataset, size: int) -> list[str | None]:
    description, image_count = f"Scoring {paper.model} at {size} pixels", len(dataset.samples)
    _log_progress(f"{description} on {image_count} images")
    counter = count(1)
    with show_progress(description, image_count) as advance:

        def on_image() -> None:
            advance()
            completed = next(counter)
            if completed % _LOG_INTERVAL_IMAGES == 0 and not sys.stderr.isatty():
                _log_progress(f"{completed}/{image_count} images")

        scores = score_shipped_model(paper, dataset, size, on_image)
    return [None if score is None else f"{score:.1f}" for score in scores.values()]


def _log_progress(message: str) -> None:
    print(message, file=sys.stderr)
