"""VisDrone-DET in its published layout."""

import re
import zlib
from pathlib import Path

import numpy as np

from uav_detector.core.boxes import from_xywh
from uav_detector.core.errors import DatasetError
from uav_detector.datasets.labels import Dataset, Labels, Provenance, Sample
from uav_detector.datasets.problems import Problems, read_lines
from uav_detector.imaging.files import list_image_files

PROVENANCE = Provenance(
    name="VisDrone-DET",
    credit="labelled by the AISKYEYE team, Tianjin University",
    licence="CC-BY-NC-SA-3.0",
    notice="trained on VisDrone, so for non-commercial use only (CC BY-NC-SA 3.0)",
)
CLASS_NAMES = (
    "pedestrian",
    "people",
    "bicycle",
    "car",
    "van",
    "truck",
    "tricycle",
    "awning-tricycle",
    "bus",
    "motor",
)
_PREFIX = "VisDrone2019-DET-"
_IGNORED_REGION, _OTHERS = 0, 11
_HOLDOUT_INTERVAL = 16
_SEPARATORS = ",; \t"


def find_root(directory: Path) -> Path | None:
    """The parent directory of the splits. `directory` is that parent, or one split."""
    directory = directory.absolute()
    if directory.name.startswith(_PREFIX) and (directory / "annotations").is_dir():
        return directory.parent
    return directory if any(directory.glob(f"{_PREFIX}*/annotations")) else None


def list_splits(root: Path) -> tuple[str, ...]:
    names = (
        path.parent.name.removeprefix(_PREFIX) for path in root.glob(f"{_PREFIX}*/annotations")
    )
    return tuple(sorted(name.removesuffix("-dev") for name in names))


def read_split(root: Path, problems: Problems, split: str) -> Dataset:
    """`train`, `val` and `test` (test-dev) are the official splits. `holdout` is a fixed sixteenth
    of `train`, for selecting checkpoints and settings, and `fit` is the remainder."""
    source = {"fit": "train", "holdout": "train", "test": "test-dev"}.get(split, split)
    directory = root / f"{_PREFIX}{source}"
    if not (directory / "images").is_dir():
        raise DatasetError(
            f"{root} has no {directory.name}/images; it has: {', '.join(list_splits(root))}"
        )
    images = list_image_files(directory / "images")
    if split in ("fit", "holdout"):
        images = [path for path in images if _is_holdout(path) == (split == "holdout")]
    samples = [
        Sample(path, read_annotations(directory / "annotations" / f"{path.stem}.txt", problems))
        for path in images
    ]
    return Dataset(PROVENANCE, split, CLASS_NAMES, samples)


def _is_holdout(image: Path) -> bool:
    # Hashing the name gives an image the same split in any subset of the training set.
    return zlib.crc32(image.stem.encode()) % _HOLDOUT_INTERVAL == 0


def read_annotations(path: Path, problems: Problems) -> Labels:
    """Read lines of x,y,w,h,score,category,truncation,occlusion."""
    rows = []
    for line_number, line in enumerate(read_lines(path), 1):
        if not line.strip(_SEPARATORS):
            continue
        row = _parse_row(line)
        if row is None:
            problems.errors.append(
                f"{path}:{line_number}: expected the eight numbers "
                "x,y,w,h,score,category,truncation,occlusion with a category in [0, 11], got "
                f"{line[:60]!r}"
            )
        elif min(row[2:4]) > 0:
            rows.append(row)
        else:
            problems.notes.append(f"{path}:{line_number}: the box has zero area, and is skipped")
    table = np.array(rows).reshape(-1, 8)
    boxes, categories = from_xywh(table[:, :4]), table[:, 5].astype(np.int64)
    is_object = (categories != _IGNORED_REGION) & (categories != _OTHERS)
    return Labels(boxes[is_object], categories[is_object] - 1, boxes[categories == _IGNORED_REGION])


def _parse_row(line: str) -> list[float] | None:
    try:
        values = [
            float(value) for value in re.split(r"[,;\t]", line.strip(_SEPARATORS).replace('"', ""))
        ]
    except ValueError:
        return None
    is_valid = len(values) == 8 and all(abs(value) < 1e6 for value in values)
    return values if is_valid and values[5] in range(_OTHERS + 1) else None
