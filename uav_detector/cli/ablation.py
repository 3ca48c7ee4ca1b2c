"""`uav-detector reproduce PAPER`: trains the rows of an ablation table, and writes the table."""

from collections.abc import Callable, Sequence
from pathlib import Path

from uav_detector.cli.terminal import print_lines
from uav_detector.cli.train import check_budget, train_with_progress
from uav_detector.core.errors import SettingError
from uav_detector.core.machine import count_usable_cores, get_processor_name
from uav_detector.datasets.loading import open_source
from uav_detector.datasets.mix import DatasetMix, Part
from uav_detector.datasets.public import hit_uav, visdrone
from uav_detector.training import ablation_report
from uav_detector.training.config import TrainConfig
from uav_detector.training.papers import CLAIMS, TABLES, apply_paper_schedule, find_recipe
from uav_detector.training.reproduction import add_run_scores, get_run_directory, measure_networks
from uav_detector.training.run_lock import RunInUseError


def run_ablation(
    paper: str,
    out: Path,
    data: Path | None,
    minutes: float | None,
    steps: int | None,
    rows: Sequence[str],
    seeds: int,
    device: str,
    log: Callable[[str], None],
) -> None:
    """The parameters are the options of `reproduce`. `log` receives the progress messages."""
    table = list(TABLES[paper])
    recipes = [row.recipe for row in table]
    if unknown_rows := [name for name in rows if find_recipe(name) not in recipes]:
        raise SettingError(f"--rows: {unknown_rows[0]} is not a row of the {paper} paper")
    check_budget(minutes, steps)
    if seeds < 1:
        raise SettingError(f"--seeds must be at least 1, got {seeds}")
    budget = minutes or steps
    classes: tuple[str, ...] = hit_uav.CLASS_NAMES if paper == "g-yolo" else visdrone.CLASS_NAMES
    split, method = "val", "This command trained no row."
    if data:
        source = open_source(data)
        training, validation = map(source.load_split, source.training_splits)
        classes, split = training.class_names, validation.split
        selected = [find_recipe(name) for name in rows] or recipes
        runs = [(recipe, 0) for recipe in selected]
        runs += [(recipes[0], seed) for seed in range(1, seeds) if recipes[0] in selected]
        unit = "minutes" if minutes else "steps"
        schedule = f"{budget:g} {unit}" if budget else "300 epochs"
        for number, (recipe, seed) in enumerate(runs, 1):
            log(f"Training {recipe.name}, seed {seed}, for {schedule} ({number} of {len(runs)})")
            config = TrainConfig(
                recipe if budget else apply_paper_schedule(recipe, len(training.samples)),
                DatasetMix.from_parts([Part.from_dataset(training)]),
                (Part.from_dataset(validation),),
                get_run_directory(out, recipe.name, seed),
                steps,
                minutes,
                seed,
                device,
            )
            try:
                train_with_progress(config)
            except RunInUseError as error:
                print_lines(f"{error}; skipping that row")
        method = (
            f"Each row was trained for {schedule} on {len(training.samples)} "
            f"{training.provenance.name} images."
        )
    else:
        log("Without --data no row is trained, so the table has only sizes and times.")
    results = [
        add_run_scores(row, out, split, steps) for row in measure_networks(table, classes, log)
    ]
    text = ablation_report.format_rows_table(results, split)
    out.mkdir(parents=True, exist_ok=True)
    if any(result.runs for result in results):
        text += f"\n{ablation_report.format_claims_table(results, CLAIMS[paper])}"
        ablation_report.plot_accuracy_by_latency(results, split).savefig(out / "plot.png", dpi=110)
    text += (
        f"\n{method} Times are of the network at 640 x 640 in ONNX Runtime, "
        f"on {count_usable_cores()} cores of {get_processor_name()}.\n"
    )
    (out / "table.md").write_text(text, encoding="utf-8")
    print(text, end="")
