"""`uav-detector field`"""

import json as json_module
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from uav_detector.cli.terminal import print_lines, print_table, show_progress
from uav_detector.core.errors import SettingError
from uav_detector.datasets.public.catalogue import DEFAULT_ROOT
from uav_detector.evaluation.dataset_run import detect_in_dataset
from uav_detector.evaluation.field import score_set_detections
from uav_detector.evaluation.field_benchmark import load_field_sets, load_people_sets
from uav_detector.evaluation.field_candidates import (
    CANDIDATE_COUNTS,
    find_dataset_candidates,
    score_candidate_recall,
)
from uav_detector.evaluation.field_recall_curve import measure_recall_curve
from uav_detector.evaluation.summary import summarise_model, to_percent
from uav_detector.inference.detector import Detector
from uav_detector.inference.settings import DetectorSettings

_COLUMNS = {
    "images": "frames",
    "objects": "people",
    "iou": "IoU",
    "ap": "AP",
    "recall": "recall",
    "precision": "precision",
    "false_people_per_frame": "false",
    "false_alarms_per_empty_frame": "empty",
}


def run(
    detector: DetectorSettings,
    data: Path = DEFAULT_ROOT,
    sets: tuple[str, ...] = (),
    json: bool = False,
    recall_curve: Literal["print", "store"] | None = None,
) -> None:
    """Score a model on other cameras, at other sizes, and on empty ground.

    Args:
        data: The directory of public sets, which `data download field hit-uav` fills.
        sets: Score only these rows, such as pop-f16; by default all.
        json: Print the scores as JSON.
        recall_curve: Measure only the recall against a person's size, from which coverage is
            estimated. `store` also writes it into the card in the model's files.
    """
    model = Detector.from_settings(detector)
    if recall_curve:
        _run_recall_curve(model, data, recall_curve == "store", json)
        return
    field_sets, rows = list(load_field_sets(model.card.channels, data)), {}
    names = [part.entry.name for part, *_ in field_sets]
    if unknown := [name for name in sets if name not in names]:
        raise SettingError(f"--sets must be from {'; '.join(names)}, got '{unknown[0]}'")
    curves: dict[str, Any] = {}
    for part, subsets, has_candidates in field_sets:
        if sets and part.entry.name not in sets:
            continue
        with show_progress(part.entry.name, len(part.dataset.samples)) as advance:
            detections = detect_in_dataset(model, part.dataset, advance)
        for scored in (part, *subsets):
            score = score_set_detections(detections, model.class_names, scored)
            rows[score.name] = score.summary(model.confidence)
        if has_candidates and model.detects_people:
            with show_progress(f"{part.entry.name}, candidates", len(detections)) as advance:
                results = find_dataset_candidates(model, part.dataset, detections, advance)
            curves |= {p.entry.name: score_candidate_recall(results, p) for p in (part, *subsets)}
    if json:
        scores = {"model": summarise_model(model), "sets": rows, "candidates": curves}
        print(json_module.dumps(scores, indent=2))
        return
    print(f"{model.card.name} with {model.identity}, at confidence {model.confidence}")
    print_table(
        ("", *_COLUMNS.values()), ((name, *map(row.get, _COLUMNS)) for name, row in rows.items())
    )
    print("`false` counts false people per frame; `empty`, all false alarms per empty frame.")
    if curves:
        print("\nRecall of people (and crops to review per frame), by candidates per frame:")
        print_table(
            ("", *map(str, CANDIDATE_COUNTS)),
            (
                (name, *(f"{p['recall']} ({p['crops_per_frame']:.1f})" for p in curve))
                for name, curve in curves.items()
            ),
        )


def _run_recall_curve(model: Detector, data: Path, store: bool, json: bool) -> None:
    if store:  # it needs onnx, so import it before the measurement
        from uav_detector.export.card_update import replace_card
    parts = load_people_sets(model.card.channels, data)
    with show_progress("Measuring", None) as advance:
        curve = measure_recall_curve(model, parts, advance)
    paths = replace_card(model.files, replace(model.card, recall_curve=curve)) if store else []
    if json:
        print(json_module.dumps(asdict(curve), indent=2))
        return
    print_lines(
        f"{model.card.name} on {' and '.join(curve.sets)}, at confidence {curve.confidence}"
    )
    rows = zip(curve.lengths, map(to_percent, curve.recalls), curve.person_counts, strict=True)
    print_table(("length in pixels", "recall", "people"), rows)
    print_lines(f"correlation between two views of one person: {curve.correlation}")
    print_lines(*(f"stored in {path}" for path in paths))
