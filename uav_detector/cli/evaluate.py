"""`uav-detector evaluate`"""

import json as json_module
from pathlib import Path

from tyro.conf import Positional

from uav_detector.cli.terminal import print_lines, print_table, print_warnings, show_progress
from uav_detector.core.outputs import OutputDirectory
from uav_detector.datasets.loading import load_dataset
from uav_detector.evaluation.accuracy import Protocol
from uav_detector.evaluation.dataset_run import evaluate_dataset
from uav_detector.evaluation.summary import summarise_model
from uav_detector.imaging.palettes import detect_modality
from uav_detector.inference.detector import Detector
from uav_detector.inference.settings import AUTO_MODEL_SETTINGS, DetectorSettings
from uav_detector.report.page import write_dataset_report

_COLUMNS = ("objects", "map50", "map50_95", "precision", "recall", "f1")


def run(
    dataset: Positional[Path],
    detector: DetectorSettings = AUTO_MODEL_SETTINGS,
    split: str = "val",
    protocol: Protocol = "coco",
    out: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Score a model on a labelled dataset, by class and by object size.

    Args:
        dataset: HIT-UAV, VisDrone, or a YOLO, COCO or Pascal VOC set.
        split: The split to score.
        protocol: The evaluation protocol: that of COCO or of the VisDrone toolkit.
        out: Write report.html and summary.json here.
        overwrite: Replace an earlier result in --out.
        json: Print the scores as JSON.
    """
    labelled_data = load_dataset(dataset, split)
    output_directory = (
        OutputDirectory(out, ("report.html", "summary.json"), overwrite) if out else None
    )
    modality = (
        detect_modality(sample.load_image() for sample in labelled_data.samples[:30]) or "infrared"
    )
    model = Detector.from_settings(detector.with_default_model(modality))
    with show_progress("Scoring", len(labelled_data.samples)) as advance:
        result = evaluate_dataset(model, labelled_data, protocol, advance)
    scores = result.format_summary()
    summary = {
        "format_version": 1,
        "dataset": labelled_data.provenance.name,
        "credit": labelled_data.provenance.credit,
        "split": split,
        "model": summarise_model(model),
        **scores,
        "warnings": result.warnings,
    }
    print_warnings(*result.warnings)
    if output_directory:
        with output_directory:
            output_directory.file("summary.json").write_text(
                json_module.dumps(summary, indent=2) + "\n"
            )
            write_dataset_report(output_directory.file("report.html"), summary, result)
    if json:
        print(json_module.dumps(summary, indent=2))
        return
    print_lines(
        f"{model.card.name} on {labelled_data.provenance.name} {split}: {scores['images']} images, "
        f"{protocol} protocol"
    )
    rows = {
        "all": scores,
        **scores["by_class"],
        **{f"({k})": v for k, v in scores["by_size"].items()},
    }
    print_table(
        ("", "objects", "mAP50", "mAP50-95", "precision", "recall", "F1"),
        ((name, *(row[column] for column in _COLUMNS)) for name, row in rows.items()),
    )
    print_lines(
        f"Precision, recall and F1 are at confidence {model.confidence}; "
        f"F1 is best at {scores['best_confidence']}."
    )
    if out:
        print_lines(f"report: {out / 'report.html'}")
