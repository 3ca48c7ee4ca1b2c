"""POP: thermal drone frames of people who lie under trees (Scientific Data, 2025)."""

import csv
import json
import lzma
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from uav_detector.core.boxes import as_boxes, from_xywh
from uav_detector.datasets.labels import Dataset, Labels, Provenance, Sample
from uav_detector.imaging.files import list_image_files

# Rows of file, x1, y1, x2, y2 and `person` or `ignored`, from scripts/pseudo_label_pop.py.
PSEUDO_LABELS = Path(__file__).with_name("pop_pseudo_labels.csv.xz")


def read_dataset(name: str, root: Path) -> Dataset:
    """Read the labelled frames in `root`. Scenes F1 to F12 use the authors' labels if `train.json`
    exists, and the pseudo-labels otherwise."""
    provenance = Provenance(name, credit="", licence="CC-BY-4.0")
    if not (root / "train").is_dir():
        directory, labels = root / "val", _read_annotations(root / "labels" / "val.json")
    elif (root / "train.json").is_file():
        directory, labels = root / "train", _read_annotations(root / "train.json")
    else:
        directory, labels = root / "train", _read_pseudo_labels()
        provenance = replace(provenance, has_pseudo_labels=True)
    paths = list_image_files(directory)
    samples = [Sample(path, labels[path.name]) for path in paths if path.name in labels]
    return Dataset(provenance, "all", ("person",), samples)


def _read_annotations(path: Path) -> dict[str, Labels]:
    content, boxes = json.loads(path.read_bytes()), defaultdict(list)
    for annotation in content["annotations"]:
        boxes[annotation["image_id"]].append(annotation["bbox"])
    return {
        image["file_name"]: _build_labels(from_xywh(boxes[image["id"]]), [])
        for image in content["images"]
    }


def _read_pseudo_labels() -> dict[str, Labels]:
    boxes: dict[str, dict[str, list[list[str]]]] = defaultdict(lambda: defaultdict(list))
    with lzma.open(PSEUDO_LABELS, "rt", newline="") as table:
        for file_name, *box, class_name in csv.reader(table):
            boxes[file_name][class_name].append(box)
    return {name: _build_labels(rows["person"], rows["ignored"]) for name, rows in boxes.items()}


def _build_labels(people: object, ignored: object) -> Labels:
    boxes = as_boxes(people)
    return Labels(boxes, np.zeros(len(boxes), np.int64), as_boxes(ignored))
