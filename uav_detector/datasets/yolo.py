"""YOLO text labels, as CVAT, Label Studio and Roboflow export them."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from uav_detector.core.errors import DatasetError, FrameError
from uav_detector.core.files import list_visible_files
from uav_detector.core.text_files import read_yaml
from uav_detector.datasets.collecting import (
    Collector,
    ImageIndex,
    infer_split,
    normalise_name,
)
from uav_detector.datasets.labels import Sample
from uav_detector.datasets.problems import Problems, read_lines
from uav_detector.datasets.yolo_rows import LabelSchema, has_label_rows, read_labels
from uav_detector.imaging.files import IMAGE_SUFFIXES, read_image_size

_NAME_LISTS = ("classes.txt", "obj.names")
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")


def find_class_files(files: Sequence[Path], problems: Problems) -> dict[Path, Path]:
    """The files that define class names, keyed by the directory that each applies to."""
    yaml_files = [
        p for p in files if p.suffix.lower() in (".yaml", ".yml") and b"names" in p.read_bytes()
    ]
    list_files = [
        path for path in files if path.name.lower() in _NAME_LISTS or path.suffix == ".names"
    ]
    class_files: dict[Path, Path] = {}
    for path in sorted(yaml_files, key=lambda path: path.stem != "data") + list_files:
        directory = path.parent
        while "labels" in (part.lower() for part in directory.parts[-2:]) and path in list_files:
            directory = directory.parent  # labelImg saves classes.txt in the labels directory
        ancestor_files = [
            class_files[f]
            for f in (directory, *directory.parents)
            if f in class_files and (f == directory or class_files[f] in yaml_files)
        ]
        if not ancestor_files or (path in yaml_files and directory not in class_files):
            class_files[directory] = path
        elif (names := _read_class_names(path)) != _read_class_names(ancestor_files[0])[
            : len(names)
        ]:
            problems.errors.append(
                f"{ancestor_files[0]} and {path} list different classes: remove one of them"
            )
        elif path in yaml_files:
            problems.notes.append(f"{path} is skipped in favour of {ancestor_files[0].name}")
    return class_files


def read_dataset(
    class_files: Mapping[Path, Path],
    files: Sequence[Path],
    index: ImageIndex,
    collector: Collector,
    problems: Problems,
) -> None:
    finder, unlabelled_images = _LabelFinder(files, problems), []
    for directory, path in class_files.items():
        content = _load_data_yaml(path) if path.suffix.lower() in (".yaml", ".yml") else None
        schema = LabelSchema(
            list(map(collector.register_class, _read_class_names(path))),
            "kpt_shape" in (content or ()),
        )
        if content is None:
            directory_files = [
                f
                for f in files
                if next((p for p in f.parents if p in class_files), None) == directory
            ]
            images = _list_images_by_layout(directory, directory_files, index, problems)
        else:
            images = _list_images_from_yaml(content, path, index, problems)
        for split, image in images:
            label = finder.find_label(image)
            unlabelled_images += [] if label else [image]
            try:
                labels = read_labels(label, *read_image_size(image)[:2], schema, problems)
                collector.add_sample(split, Sample(image, labels), label or path)
            except (FrameError, DatasetError) as error:
                problems.errors.append(str(error))
    finder.report_unused_labels(unlabelled_images)


def _read_class_names(path: Path) -> tuple[str, ...]:
    if path.suffix.lower() in (".yaml", ".yml"):
        names = _parse_class_names(_load_data_yaml(path), path)
    else:
        names = tuple(line.strip() for line in read_lines(path) if line.strip())
    if not names or not all(names):
        raise DatasetError(f"{path}: class names must not be empty, got {names}")
    return names


def _list_images_by_layout(
    directory: Path, files: Sequence[Path], index: ImageIndex, problems: Problems
) -> list[tuple[str, Path]]:
    list_files = [
        p
        for p in files
        if p.suffix == ".txt" and p.stem.lower() in _SPLIT_KEYS and not has_label_rows(p)
    ]
    listed = [
        (infer_split(p.stem), image)
        for p in list_files
        for image in _read_image_list(p, index, problems)
    ]
    listed_images = {image for _, image in listed}
    unlisted_images = (
        file
        for file in files
        if file.suffix.lower() in IMAGE_SUFFIXES and file not in listed_images
    )
    return listed + [
        (infer_split(*image.relative_to(directory).parts[:-1], directory.name), image)
        for image in unlisted_images
    ]


def _list_images_from_yaml(
    content: dict[str, Any], path: Path, index: ImageIndex, problems: Problems
) -> list[tuple[str, Path]]:
    return [
        (infer_split(key), image)
        for key, value in content.items()
        if key.lower() in _SPLIT_KEYS and value
        for entry in (value if isinstance(value, list) else [value])
        for image in _resolve_split_entry(str(entry), content, path, index, problems)
    ]


def _load_data_yaml(path: Path) -> dict[str, Any]:
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise DatasetError(f"{path} must be a YAML mapping, got {type(content).__name__}")
    return {key: value for key, value in content.items() if value not in ("null", "~")}


def _parse_class_names(content: dict[str, Any], path: Path) -> tuple[str, ...]:
    names = content.get("names")
    if isinstance(names, dict):
        names = [names.get(str(class_id)) for class_id in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise DatasetError(
            f"{path}: `names` must be a list of class names, or a mapping from ids that start at 0"
        )
    return tuple(name.strip() for name in names)


def _resolve_split_entry(
    entry: str, content: dict[str, Any], path: Path, index: ImageIndex, problems: Problems
) -> list[Path]:
    entry_path = Path(entry.replace("\\", "/"))
    # Roboflow writes ../train/images for train/images, and `path` is often another machine's.
    candidates = [path.parent / str(content.get("path", "")) / entry_path]
    suffix_paths = [
        path.parent.joinpath(*entry_path.parts[skip:]) for skip in range(len(entry_path.parts))
    ]
    candidates = [*suffix_paths[1:2], *candidates] if entry.startswith("../") else candidates
    resolved_path = next(
        (candidate for candidate in candidates + suffix_paths if _path_exists(candidate)), None
    )
    if entry_path.suffix.lower() in IMAGE_SUFFIXES and not (
        resolved_path and resolved_path.is_dir()
    ):
        image = resolved_path or index.find_image(entry, path, path.__str__, problems)
        return [Path(os.path.normpath(image))] if image else []
    if resolved_path is None:
        problems.notes.append(f"{path}: {entry} does not exist")
        return []
    if resolved_path.is_dir():
        return [
            file
            for file in list_visible_files(resolved_path)
            if file.suffix.lower() in IMAGE_SUFFIXES
        ]
    return _read_image_list(resolved_path, index, problems)


def _path_exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 - Path.exists raises for an overlong name


def _read_image_list(path: Path, index: ImageIndex, problems: Problems) -> list[Path]:
    images = []
    for line_number, line in enumerate((line.strip() for line in read_lines(path)), 1):
        if line and _path_exists(path.parent / line):
            images.append(Path(os.path.normpath(path.parent / line)))
        elif line and (
            image := index.find_image(
                line, path, partial("{}:{}".format, path, line_number), problems
            )
        ):
            images.append(image)
    return images


class _LabelFinder:
    """Finds label files, in a `labels` directory parallel to `images` or beside the images."""

    def __init__(self, files: Sequence[Path], problems: Problems) -> None:
        self._text_files, self._problems = (
            [path for path in files if path.suffix.lower() == ".txt"],
            problems,
        )
        self._directory_indexes: dict[Path, dict[str, list[Path]]] = {}
        self._images = {
            (p.parent, normalise_name(p.stem)) for p in files if p.suffix.lower() in IMAGE_SUFFIXES
        }
        self._image_by_label: dict[Path, Path] = {}

    def find_label(self, image: Path) -> Path | None:
        parts = image.parent.parts
        label_directories = [
            Path(*parts[:index], spelling, *parts[index + 1 :])
            for index in reversed(range(len(parts)))
            for spelling in ("labels", "Labels", "LABELS")
            if parts[index].lower() in ("images", "jpegimages")
        ]
        matches = {
            label.resolve(): label
            for directory in (*label_directories[:3], image.parent)
            for name in (image.stem, image.name)
            for label in self._index_directory(directory).get(normalise_name(name), ())
        }
        labels = list(matches.values())
        if len({label.read_bytes() for label in labels}) > 1:
            self._problems.errors.append(
                f"{labels[0]} and {labels[1]} label {image.name} differently"
            )
        for label in matches:
            if (
                owner := self._image_by_label.setdefault(label, image)
            ) != image and not owner.samefile(image):
                self._problems.errors.append(
                    f"{matches[label]} is ambiguous: it matches {owner.name} and {image.name}"
                )
        return labels[0] if labels else None

    def report_unused_labels(self, unlabelled_images: Sequence[Path]) -> None:
        """Report label files that match no image. A misspelt file name would turn one of
        `unlabelled_images` into background."""
        used_names = {normalise_name(label.name) for label in self._image_by_label}
        for path in self._text_files:
            if path.resolve() in self._image_by_label or not has_label_rows(path):
                continue
            if normalise_name(path.name) in used_names and not self._has_image(path):
                self._problems.errors.append(
                    f"{path} is unused, and has the same name as a label file in use: remove one "
                    "of them"
                )
            elif unlabelled_images and not self._has_image(path):
                self._problems.errors.append(
                    f"{path}: no image in the dataset has this name, and "
                    f"{unlabelled_images[0].name} has no labels: rename it, or move it out of the "
                    "dataset"
                )
            else:
                self._problems.notes.append(f"{path}: no image in the dataset has this name")

    def _has_image(self, label: Path) -> bool:
        """Whether `label` belongs to an image that is in none of the splits."""
        directory = Path(
            *("images" if part.lower() == "labels" else part for part in label.parent.parts)
        )
        return (directory, normalise_name(label.stem)) in self._images

    def _index_directory(self, directory: Path) -> dict[str, list[Path]]:
        if directory not in self._directory_indexes:
            self._directory_indexes[directory] = defaultdict(list)
            for text_file in sorted(directory.glob("[!.]*.[tT][xX][tT]")):
                self._directory_indexes[directory][normalise_name(text_file.stem)].append(text_file)
        return self._directory_indexes[directory]
