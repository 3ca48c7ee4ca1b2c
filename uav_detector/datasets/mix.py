"""Several datasets as one training set, with one list of classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from uav_detector.core.classes import get_group
from uav_detector.core.errors import DatasetError
from uav_detector.datasets.entry import IGNORED, DatasetEntry
from uav_detector.datasets.labels import Dataset


class Part(NamedTuple):
    entry: DatasetEntry
    dataset: Dataset

    @staticmethod
    def from_dataset(dataset: Dataset, **options: Any) -> "Part":
        """Wrap a dataset that has no manifest entry. `options` are fields of `DatasetEntry`."""
        return Part(DatasetEntry(dataset.provenance.name, Path(), **options), dataset)


@dataclass(frozen=True)
class DatasetMix:
    class_names: tuple[str, ...]
    parts: tuple[Part, ...]  # each is mapped to `class_names`

    @staticmethod
    def from_parts(parts: Sequence[Part], class_names: Sequence[str] = ()) -> "DatasetMix":
        """Map every part to `class_names`, by default those of the first part."""
        names = tuple(class_names or parts[0].dataset.class_names)
        return DatasetMix(names, tuple(Part(p.entry, _align_classes(p, names)) for p in parts))

    @property
    def name(self) -> str:
        return ", ".join(part.dataset.provenance.name for part in self.parts)

    @property
    def image_count(self) -> int:
        return sum(len(part.dataset.samples) for part in self.parts)

    @property
    def box_count(self) -> int:
        return sum(part.dataset.box_count for part in self.parts)


def find_covered_classes(name: str, class_names: Sequence[str]) -> list[int]:
    """The indices in `class_names` that match `name`: by name, or else by class group."""
    name, folded_names = name.casefold(), [class_name.casefold() for class_name in class_names]
    if name in folded_names:
        return [folded_names.index(name)]
    return [
        i
        for i, class_name in enumerate(folded_names)
        if get_group(class_name) == name or get_group(name) == class_name
    ]


def _align_classes(part: Part, class_names: tuple[str, ...]) -> Dataset:
    dataset = part.dataset
    if dataset.class_names == class_names:
        return dataset
    covered_ids = [find_covered_classes(name, class_names) for name in dataset.class_names]
    if [] in covered_ids:
        raise DatasetError(
            f"{part.entry.name}'s class '{dataset.class_names[covered_ids.index([])]}' is not one "
            f"of {', '.join(class_names)}: map it to one, or to `{IGNORED}`, in its `classes`"
        )
    labelled = {class_id for ids in covered_ids for class_id in ids} or range(len(class_names))
    unlabelled = tuple(i for i in range(len(class_names)) if i not in labelled)
    return dataset.remap_classes(class_names, [ids[0] for ids in covered_ids], unlabelled)
