"""The field benchmark: cameras and sites that no shipped model was trained on."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uav_detector.datasets.entry import load_entry, parse_entry
from uav_detector.datasets.labels import Sample
from uav_detector.datasets.mix import Part
from uav_detector.datasets.public.catalogue import load_known_regions
from uav_detector.evaluation.stress import enlarge_samples, transpose_sample

POSES = ("standing", "sitting", "lying")


class FieldSet(NamedTuple):
    part: Part
    subsets: tuple[Part, ...] = ()  # the same images, with only some of their objects scored
    has_candidates: bool = False  # its recall is also scored with candidates


def load_field_sets(channels: int, root: Path) -> Iterator[FieldSet]:
    """The thermal sets, or the visible ones. `root` holds the public sets."""
    search, people = load_people_sets(channels, root)
    poses = () if channels == 1 else POSES
    yield FieldSet(search, tuple(select_pose(search, pose) for pose in poses), has_candidates=True)
    yield FieldSet(people, has_candidates=True)
    yield FieldSet(_build_variant(people, "turned", map(transpose_sample, people.dataset.samples)))
    for name in ("solar-plant", "dji-cameras") if channels == 1 else ("brighton-beach",):
        yield FieldSet(_load_part(root, name), has_candidates=channels != 1)
    near = _load_part(root, "hit-uav", labelled=["person"]) if channels == 1 else people
    for factor in (2, 4, 8):
        samples = (enlarge_samples(sample, factor) for sample in near.dataset.samples)
        yield FieldSet(_build_variant(near, f"x{factor}", samples))


def load_people_sets(channels: int, root: Path) -> tuple[Part, Part]:
    """A set of staged searches, and one of people who mostly stand."""
    if channels == 1:
        people = _load_part(root, "asl-tid", split="test")
        return _load_part(root, "pop-f16"), people
    people = _load_part(root, "manipal")
    return _load_part(root, "sard"), people


def _load_part(root: Path, name: str, **options: object) -> Part:
    entry = parse_entry(name, options, root, root)
    return Part(entry, load_entry(entry, "validation"))


def select_pose(part: Part, pose: str) -> Part:
    """The set with the people in every other pose as ignored regions."""
    samples = []
    for sample in part.dataset.samples:
        file = sample.path.relative_to(part.entry.path).as_posix()
        boxes = load_known_regions(part.entry.name, file, "person", pose)
        has_pose = (sample.labels.boxes[:, np.newaxis] == boxes).all(2).any(1)
        samples.append(replace(sample, labels=sample.labels.keep_objects(has_pose)))
    return _build_variant(part, pose, samples)


def _build_variant(part: Part, label: str, samples: Iterable[Sample | None]) -> Part:
    entry = replace(part.entry, name=f"{part.entry.name}, {label}")
    return Part(entry, replace(part.dataset, samples=list(filter(None, samples))))
