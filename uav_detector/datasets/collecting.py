"""Code shared by the dataset readers: box validation, image lookup and split inference."""

import math
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from uav_detector.core.arrays import Floats
from uav_detector.core.boxes import as_boxes, clip_boxes
from uav_detector.core.errors import FrameError
from uav_detector.datasets.labels import Labels, Sample
from uav_detector.datasets.problems import Problems
from uav_detector.imaging.files import IMAGE_SUFFIXES, read_image_size

_SPLIT_WORDS = {
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
    "train": ("train", "training"),
}


def infer_split(*words: str) -> str:
    """The split named by the first of `words` that names one, such as valid or
    instances_val2017."""
    for word in words:
        parts = "".join(c if c.isalpha() else " " for c in word.lower()).split()
        for split, spellings in _SPLIT_WORDS.items():
            if set(parts) & set(spellings):
                return split
    return "train"


def normalise_name(name: str) -> str:
    """Fold case and Unicode normalisation, which Windows and macOS do not preserve."""
    return unicodedata.normalize("NFC", name).casefold().strip()


class ImageIndex:
    """Resolves the image paths in label files, which often come from another machine."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._by_stem = defaultdict(list)
        self._directories: set[Path] = set()  # every ancestor directory of an image
        for path in files:
            if path.suffix.lower() in IMAGE_SUFFIXES:
                self._by_stem[normalise_name(path.stem)].append(path)
                self._directories.update(path.parents)

    def find_image(
        self,
        image_reference: str,
        label_path: Path,
        format_location: Callable[[], str],
        problems: Problems,
    ) -> Path | None:
        """The best match for `image_reference`. Records an error unless there is exactly one."""
        matches = self.find_candidates(image_reference, label_path)
        if len(matches) > 1:
            problems.errors.append(
                f"{format_location()}: the image {image_reference} is ambiguous: it matches "
                f"{matches[0]} and {matches[1]}"
            )
        elif not matches:
            problems.errors.append(f"{format_location()}: the image {image_reference} is missing")
        return matches[0] if len(matches) == 1 else None

    def find_candidates(self, image_reference: str, label_path: Path) -> list[Path]:
        """The best matches for `image_reference`, under the nearest ancestor directory of
        `label_path` that contains images."""
        image_reference = image_reference.strip().replace("\\", "/")
        reference_path = PurePosixPath(normalise_name(image_reference))
        same_stem_paths = self._by_stem.get(normalise_name(reference_path.stem), [])
        exact_path = normalise_name(os.path.normpath(label_path.parent / image_reference))
        if matches := [
            path for path in same_stem_paths if normalise_name(os.path.normpath(path)) == exact_path
        ]:
            return matches
        search_root = next(
            (directory for directory in label_path.parents if directory in self._directories), None
        )
        split = infer_split(label_path.stem, label_path.parent.name)

        def compute_match_rank(path: Path) -> tuple[int | bool, ...]:
            pairs = zip(reversed(path.parts), reversed(reference_path.parts), strict=False)
            matching_part_count = sum(
                normalise_name(path_part) == reference_part for path_part, reference_part in pairs
            )
            same_split = infer_split(*reversed(path.parts[-3:-1])) == split
            directory = normalise_name(path.parent.name)
            same_subset = (
                normalise_name(label_path.stem).endswith(directory)
                or normalise_name(label_path.parent.name) == directory
            )
            return matching_part_count, path.parent == label_path.parent, same_subset, same_split

        ranks = {
            path: compute_match_rank(path)
            for path in same_stem_paths
            if search_root and path.is_relative_to(search_root)
        }
        return [path for path, rank in ranks.items() if rank == max(ranks.values())]


class Collector:
    """Collects one dataset from any number of label files, and reports conflicting labels."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._class_ids: dict[str, int] = {}
        self._first_labels: dict[Path, tuple[Path, Labels]] = {}
        self.splits: dict[str, dict[Path, Sample]] = defaultdict(dict)

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(self._class_ids)

    def register_class(self, name: str) -> int:
        if not name:
            raise ValueError(f"a class name must not be empty, got {name!r}")
        return self._class_ids.setdefault(name, len(self._class_ids))

    def add_sample(self, split: str, sample: Sample, source: Path) -> None:
        first_source, labels = self._first_labels.setdefault(sample.path, (source, sample.labels))
        if not _are_labels_equal(labels, sample.labels):
            self._problems.errors.append(
                f"{first_source} and {source} label {sample.path.name} differently: remove one of "
                "them"
            )
        self.splits[split][sample.path] = sample


def _are_labels_equal(first: Labels, second: Labels) -> bool:
    a, b = (np.array(sorted(np.c_[x.class_ids, x.boxes].tolist())) for x in (first, second))
    return a.shape == b.shape and bool(np.allclose(a, b, atol=0.5))


def enclose_rotated_box(box: Sequence[float], degrees: float) -> tuple[float, ...]:
    """The axis-aligned bounding box of `box` after rotation by `degrees` about its centre."""
    if not degrees:
        return tuple(box)
    (x1, y1, x2, y2), cos, sin = (
        box,
        abs(math.cos(math.radians(degrees))),
        abs(math.sin(math.radians(degrees))),
    )
    x, y, width, height = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
    half_width, half_height = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return x - half_width, y - half_height, x + half_width, y + half_height


class BoxList:
    """The boxes of one image, validated as they are added."""

    def __init__(self, width: float, height: float, problems: Problems) -> None:
        if not (width > 0 and height > 0):
            raise ValueError(f"image width and height must be positive, got {width:g} x {height:g}")
        self._width, self._height, self._problems = width, height, problems
        self._boxes: list[Sequence[float]] = []
        self._class_ids: list[int] = []
        self._ignored: list[Sequence[float]] = []

    def add_box(
        self, box: Sequence[float], class_id: int | None, format_location: Callable[[], str]
    ) -> None:
        """A `class_id` of None marks an ignored region."""
        x1, y1, x2, y2 = box
        if not all(map(math.isfinite, box)) or x2 < x1 or y2 < y1:
            self._problems.errors.append(
                f"{format_location()}: the box must have finite corners and a non-negative size, "
                f"got ({x1:g}, {y1:g}, {x2:g}, {y2:g})"
            )
        elif x2 == x1 or y2 == y1:
            self._problems.notes.append(
                f"{format_location()}: the box has zero area, and is skipped"
            )
        elif x2 <= 0 or y2 <= 0 or x1 >= self._width or y1 >= self._height:
            self._problems.errors.append(
                f"{format_location()}: the box ({x1:g}, {y1:g}, {x2:g}, {y2:g}) is outside the "
                f"image of {self._width:g} x {self._height:g}"
            )
        elif class_id is None:
            self._ignored.append(box)
        else:
            self._boxes.append(box)
            self._class_ids.append(class_id)

    def to_labels(self) -> Labels:
        boxes, ignored = (
            clip_boxes(as_boxes(b), self._width, self._height) for b in (self._boxes, self._ignored)
        )
        return Labels(boxes, np.array(self._class_ids, np.int64), ignored)


def create_validated_sample(
    image: Path,
    labels: Labels,
    declared_size: tuple[float, float],
    source: Path,
    problems: Problems,
) -> Sample | None:
    """Create a sample if `declared_size`, from the label file, matches the decoded image. Otherwise
    record an error and return None."""
    try:
        width, height, orientation = read_image_size(image)
    except FrameError as error:
        problems.errors.append(str(error))
        return None
    if declared_size == (width, height) or not all(map(math.isfinite, declared_size)):
        return Sample(image, labels)
    if declared_size == (height, width) and orientation >= 5:
        # The labelling tool ignored the EXIF orientation, so the boxes are in stored pixels.
        def apply_orientation(boxes: Floats) -> Floats:
            corners = boxes.reshape(-1, 2, 2)[..., ::-1]
            mirrored = np.array([orientation in (6, 7), orientation in (7, 8)])
            corners = np.where(mirrored, (width, height) - corners, corners)
            return as_boxes(np.sort(corners, 1))

        return Sample(
            image,
            Labels(
                apply_orientation(labels.boxes), labels.class_ids, apply_orientation(labels.ignored)
            ),
        )
    problems.errors.append(
        f"{source}: {image.name} is labelled as {declared_size[0]:g} x {declared_size[1]:g}, "
        f"but its size is {width} x {height}"
    )
    return None
