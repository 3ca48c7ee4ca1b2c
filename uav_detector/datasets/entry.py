"""A manifest's entry for one dataset, and loading the dataset with that entry's options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.errors import DatasetError
from uav_detector.core.files import list_visible_files
from uav_detector.core.options import check_options, define_option, from_mapping
from uav_detector.datasets.labels import Dataset, Labels, Provenance, Sample
from uav_detector.datasets.loading import open_source
from uav_detector.datasets.public import camel, coco_people, pop
from uav_detector.datasets.public.catalogue import load_catalogue, load_known_regions
from uav_detector.imaging.files import IMAGE_SUFFIXES, read_image_size
from uav_detector.imaging.radiometric import read_counts

IGNORED = "ignored"
Purpose = Literal["training", "validation"]


@dataclass(frozen=True)
class DatasetEntry:
    name: str
    path: Path
    layout: Literal["auto", "images", "camel", "pop", "coco-people"] = define_option(
        "auto", "images: a directory of background images."
    )
    split: str = define_option("", "By default the dataset's training or validation split.")
    files: tuple[str, ...] = define_option(
        (), "Use only the images that match one of these patterns."
    )
    every: int = define_option(1, "The sampling interval, in images.", (1, 1e6))
    size: tuple[int, int] | None = define_option(
        None, "Restore stretched images to this size.", (1, 8000)
    )
    radiometric: bool = define_option(False, "Read the raw counts in DJI's thermal JPEGs.")
    classes: dict[str, str] = field(default_factory=dict)  # maps to model classes or IGNORED
    labelled: tuple[str, ...] = define_option(
        (), "The classes that are annotated; by default all of the dataset's."
    )
    licence: str = define_option("", "The dataset's licence.")
    credit: str = define_option("", "The dataset's authors.")
    pseudo_label_note: str = define_option(
        "some images are model-labelled here", "Added to `credit` if pseudo-labels are read."
    )
    commercial: bool = define_option(True, "The licence allows commercial use.")
    share: float = define_option(
        1.0, "The sampling weight, relative to the other datasets.", (0, 1e6)
    )
    scale: float = define_option(
        1.0, "A scale factor, applied after scaling to the working size.", (0.05, 4)
    )
    augmentation: float | None = define_option(None, "Strength; by default the recipe's.", (0, 1))
    rotation: float = define_option(
        0.0, "The fraction of crops that are rotated by a random angle.", (0, 1)
    )
    composite: float = define_option(
        0.0, "The fraction of crops into which people are composited.", (0, 1)
    )
    cutouts: bool = define_option(False, "Extract its people as sprites for compositing.")
    distil: bool = define_option(False, "Apply the stage's teacher to its crops.")
    iou: float = define_option(
        0.5, "The IoU threshold of a true positive, in validation.", (0.05, 0.95)
    )

    ground_resolution: float = define_option(0.0, "Metres per pixel, for validation.", (0, 10))
    false_people: float = define_option(
        0.0, "In validation, the maximum false person detections per frame.", (0, 1e3)
    )

    def __post_init__(self) -> None:
        check_options(self)


def parse_entry(
    name: str, options: Mapping[str, Any], root: Path, manifest_directory: Path
) -> DatasetEntry:
    """A public dataset is in `root` and has the catalogue's defaults. A `path` in `options` is
    relative to `manifest_directory`."""
    public_set = load_catalogue().get(name)
    if public_set is None and "path" not in options:
        raise DatasetError(
            f"'{name}' needs a `path`, because it is not a public dataset: "
            f"{', '.join(load_catalogue())}"
        )
    entry = from_mapping(
        DatasetEntry,
        {"path": str(root / name), **(public_set.entry if public_set else {}), **options},
        name=name,
    )
    return (
        replace(entry, path=manifest_directory / entry.path.expanduser())
        if "path" in options
        else entry
    )


def load_entry(entry: DatasetEntry, purpose: Purpose) -> Dataset:
    """Load the dataset and map its classes. A dataset with no class names is background for every
    class."""
    public_set = load_catalogue().get(entry.name)
    if public_set and public_set.role == "field" and purpose == "training":
        raise DatasetError(
            f"{entry.name} is part of the field benchmark, and cannot be used for training"
        )
    if public_set and public_set.archive and not entry.path.exists():
        raise DatasetError(
            f"{entry.path} does not exist: run "
            f"`uav-detector data download {entry.name} --out {entry.path}`"
        )
    dataset = _read_dataset(entry, purpose)
    samples = [
        sample
        for sample in dataset.samples
        if not entry.files or any(map(sample.path.match, entry.files))
    ][:: entry.every]
    if not samples:
        raise DatasetError(
            f"{entry.path} has no image for {entry.name}, with files={list(entry.files)}"
        )
    if entry.radiometric:
        samples = [replace(sample, read=read_counts) for sample in samples]
    if entry.size:
        samples = [_resize_sample(sample, entry.size) for sample in samples]
    if entry.ground_resolution:
        samples = [replace(s, ground_resolution=entry.ground_resolution) for s in samples]
    source_provenance = dataset.provenance
    credits = [
        entry.credit or source_provenance.credit,
        entry.pseudo_label_note * source_provenance.has_pseudo_labels,
    ]
    provenance = replace(
        source_provenance,
        credit=", but ".join(filter(None, credits)),
        licence=entry.licence or source_provenance.licence,
        notice=source_provenance.notice
        or (
            ""
            if entry.commercial
            else f"trained on {source_provenance.name}, so for non-commercial use only"
        ),
    )
    return _map_classes(replace(dataset, provenance=provenance, samples=samples), entry)


def _read_dataset(entry: DatasetEntry, purpose: Purpose) -> Dataset:
    if entry.layout == "auto":
        source = open_source(entry.path)
        return source.load_split(entry.split or source.training_splits[purpose == "validation"])
    provenance = Provenance(entry.name, credit="", licence="that of its training data")
    if entry.layout == "camel":
        return Dataset(provenance, "all", camel.CLASS_NAMES, camel.read_samples(entry.path))
    if entry.layout == "coco-people":
        return Dataset(provenance, "all", ("person",), coco_people.read_sheets(entry.path))
    if entry.layout == "pop":
        return pop.read_dataset(entry.name, entry.path)
    samples = []
    for path in list_visible_files(entry.path):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            load_regions = partial(
                load_known_regions, entry.name, path.relative_to(entry.path).as_posix()
            )
            people = load_regions("person")
            labels = Labels(people, np.zeros(len(people), np.int64), load_regions(IGNORED))
            samples.append(Sample(path, labels))
    has_people = any(len(sample.labels.boxes) for sample in samples)
    return Dataset(provenance, "all", ("person",) * has_people, samples)


def _resize_sample(sample: Sample, size: tuple[int, int]) -> Sample:
    labels = sample.labels.scale_boxes(*np.divide(size, read_image_size(sample.path)[:2]))
    return Sample(sample.path, labels, partial(_read_resized, sample.read, size))


def _read_resized(read: Callable[[Path], Array], size: tuple[int, int], path: Path) -> Array:
    return cv2.resize(read(path), size, interpolation=cv2.INTER_AREA)


def _map_classes(dataset: Dataset, entry: DatasetEntry) -> Dataset:
    if unknown_names := [name for name in entry.classes if name not in dataset.class_names]:
        raise DatasetError(
            f"{entry.name} has no class '{unknown_names[0]}' to map; "
            f"it has: {', '.join(dataset.class_names) or 'none'}"
        )
    mapped_names = [entry.classes.get(name, name) for name in dataset.class_names]
    names = tuple(dict.fromkeys(entry.labelled or (n for n in mapped_names if n != IGNORED)))
    if mapped_names and not set(mapped_names) & set(names):
        raise DatasetError(
            f"none of {entry.name}'s classes ({', '.join(mapped_names)}) is in {list(names)}: "
            "check its `classes` and `labelled`"
        )
    return dataset.remap_classes(
        names, [names.index(n) if n in names else -1 for n in mapped_names]
    )
