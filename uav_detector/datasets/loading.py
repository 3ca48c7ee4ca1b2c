"""Layout detection and loading for every supported dataset format."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from uav_detector.core.errors import DatasetError
from uav_detector.core.files import get_natural_sort_key, list_visible_files
from uav_detector.datasets import coco, cvat, voc, yolo
from uav_detector.datasets.collecting import Collector, ImageIndex
from uav_detector.datasets.labels import Dataset, Provenance, Sample
from uav_detector.datasets.problems import Problems
from uav_detector.datasets.public import hit_uav, visdrone
from uav_detector.datasets.yolo_rows import has_label_rows

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    layout: str
    splits: tuple[str, ...]
    read: Callable[[str], Dataset]
    training_splits: tuple[str, str] = ("train", "val")
    problems: Problems = field(default_factory=Problems)

    def load_split(self, split: str) -> Dataset:
        self.problems.raise_first_error()
        dataset = self.read(split)
        self.problems.raise_first_error()
        if not dataset.samples:
            raise DatasetError(f"the '{split}' split has no images")
        if missing := [sample.path for sample in dataset.samples if not sample.path.is_file()]:
            raise DatasetError(f"{len(missing)} labelled images are missing, such as {missing[0]}")
        return dataset


def load_dataset(path: Path, split: str) -> Dataset:
    return open_source(path).load_split(split)


def open_source(path: Path) -> Source:
    """`path` is a dataset's directory, its single label file, or its data.yaml."""
    if not path.exists():
        raise DatasetError(f"the dataset {path} does not exist")
    path, problems = Path(os.path.normpath(path.absolute())), Problems()
    if root := hit_uav.find_root(path):
        return Source("HIT-UAV", hit_uav.list_splits(root), partial(hit_uav.read_split, root))
    if root := visdrone.find_root(path):
        read_split = partial(visdrone.read_split, root, problems)
        # Results are reported on the official validation split, so training does not use it.
        return Source(
            "VisDrone", visdrone.list_splits(root), read_split, ("fit", "holdout"), problems
        )

    directory = path if path.is_dir() else path.parent
    files = list_visible_files(directory)
    label_paths = files if path.is_dir() else [path]
    index, collector, layouts = ImageIndex(files), Collector(problems), []
    if class_files := yolo.find_class_files(label_paths, problems):
        layouts.append("YOLO")
        yolo.read_dataset(class_files, files, index, collector, problems)
    if coco_files := coco.find_label_files(label_paths, problems):
        layouts.append("COCO")
        coco.read_dataset(coco_files, index, collector, problems)
    scan_directory = path.is_dir() or (
        path.suffix.lower() == ".xml" and b"<annotations" not in path.read_bytes()
    )
    documents = voc.read_documents(files if scan_directory else label_paths, problems)
    if cvat_documents := {
        file: root for file, root in documents.items() if root.tag == "annotations"
    }:
        layouts.append("CVAT")
        cvat.read_dataset(cvat_documents, index, collector, problems)
    if voc_documents := {
        file: root for file, root in documents.items() if root.tag == "annotation"
    }:
        layouts.append("Pascal VOC")
        voc.read_dataset(voc_documents, files, index, collector, problems)
    if not collector.class_names:
        problems.raise_first_error()
        raise DatasetError(
            f"{path} is not a dataset: it is not HIT-UAV or VisDrone, and has no data.yaml or "
            "classes.txt (YOLO), no COCO .json, and no CVAT or Pascal VOC .xml"
        )
    if not class_files and (
        yolo_files := [p for p in label_paths if p.suffix == ".txt" and has_label_rows(p)]
    ):
        problems.notes.append(
            f"{yolo_files[0]} is skipped: YOLO labels need a data.yaml or classes.txt"
        )
    if problems.notes:
        logger.warning("%s (`uav-detector data check` lists every note)", problems.notes[0])
    return _create_source(" and ".join(layouts), directory.resolve().name, collector, problems)


def _create_source(layout: str, name: str, collector: Collector, problems: Problems) -> Source:
    class_names = collector.class_names
    splits = {
        split: sorted(samples.values(), key=lambda sample: get_natural_sort_key(sample.path))
        for split, samples in collector.splits.items()
        if samples
    }
    # Some exports repeat the training images as the validation split, which would leak.
    training_paths = {sample.path for sample in splits.get("train", [])}
    if len(training_paths) > 1 and all(
        sample.path in training_paths for sample in splits.get("val", [])
    ):
        splits["train"], splits["val"] = _split_holdout(splits["train"])
    provenance = Provenance(name, credit="", licence="that of its training data")

    def read_split(split: str) -> Dataset:
        if split != "all" and split not in splits:
            raise DatasetError(
                f"{name} has no '{split}' split; it has: {', '.join(splits) or 'no images'}"
            )
        samples = (
            [s for split_samples in splits.values() for s in split_samples]
            if split == "all"
            else splits[split]
        )
        return Dataset(provenance, split, class_names, samples)

    return Source(layout, tuple(splits), read_split, problems=problems)


def _split_holdout(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Hold out 20% of `samples` in four contiguous blocks, because adjacent video frames are
    correlated."""
    holdout_indices = {i for i in range(len(samples)) if i * 20 // len(samples) % 5 == 2} or {
        len(samples) - 1
    }
    return [s for i, s in enumerate(samples) if i not in holdout_indices], [
        samples[i] for i in sorted(holdout_indices)
    ]
