"""The public datasets that the shipped models are trained and validated on."""

import csv
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml

from uav_detector.core.arrays import Floats
from uav_detector.core.boxes import as_boxes

DEFAULT_ROOT = Path("datasets")


@dataclass(frozen=True)
class Archive:
    repository: str
    commit: str
    directories: dict[str, str]  # maps repository directories to dataset directories
    files: tuple[str, ...]  # patterns for the names to keep
    # The checksum of the extracted files, because GitHub's archives are not reproducible.
    sha256: str
    classes: list[str] = field(default_factory=list)  # for YOLO labels that come with no names
    # Git blob ids of label files, by path. They exceed the size limit, so `sha256` omits them.
    large_files: dict[str, str] = field(default_factory=dict)

    @property
    def url(self) -> str:
        return f"https://github.com/{self.repository}/archive/{self.commit}.zip"


@dataclass(frozen=True)
class PublicSet:
    role: Literal["open", "restricted", "field"]
    entry: dict[str, Any]
    archive: Archive | None


@cache
def load_catalogue() -> dict[str, PublicSet]:
    items = yaml.safe_load(Path(__file__).with_name("catalogue.yaml").read_bytes())
    return {
        name: PublicSet(item["role"], item["entry"], _parse_archive(name, item.get("archive")))
        for name, item in items.items()
    }


def _parse_archive(name: str, fields: dict[str, Any] | None) -> Archive | None:
    """Without `files`, an archive keeps the images that regions.csv lists for the set."""
    if fields is None:
        return None
    labelled_files = [Path(file).name for set_name, file in _read_regions() if set_name == name]
    patterns = fields.get("files", labelled_files)
    fields["files"] = (patterns,) if isinstance(patterns, str) else tuple(patterns)
    return Archive(**fields)


def load_known_regions(name: str, file: str, region_class: str, pose: str = "") -> Floats:
    """Model-labelled boxes for a dataset that has no annotations. `region_class` is `person` or
    `ignored`. A non-empty `pose` selects the boxes with that pose."""
    return as_boxes(
        [
            box
            for *box, class_name, box_pose in _read_regions().get((name, file), [])
            if class_name == region_class and pose in ("", box_pose)
        ]
    )


@cache
def _read_regions() -> dict[tuple[str, str], list[list[str]]]:
    regions: dict[tuple[str, str], list[list[str]]] = {}
    with Path(__file__).with_name("regions.csv").open(newline="") as table:
        for name, file, *row in csv.reader(table):
            regions.setdefault((name, file), []).append(row)
    return regions
