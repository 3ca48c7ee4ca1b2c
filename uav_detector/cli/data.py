"""`uav-detector data`"""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from rich.progress import DownloadColumn, Progress
from tyro.conf import Positional

from uav_detector.cli.replay import open_with_progress
from uav_detector.cli.terminal import (
    create_progress_display,
    print_lines,
    print_table,
    print_warnings,
    show_progress,
)
from uav_detector.core import boxes as geometry
from uav_detector.core.errors import FrameError, SettingError
from uav_detector.core.machine import count_usable_cores
from uav_detector.datasets.labels import Dataset
from uav_detector.datasets.loading import load_dataset, open_source
from uav_detector.datasets.public import download as downloader
from uav_detector.datasets.public.catalogue import DEFAULT_ROOT, load_catalogue
from uav_detector.imaging.files import read_image
from uav_detector.inference.settings import AUTO_MODEL_SETTINGS, DetectorSettings
from uav_detector.replay import conversion
from uav_detector.replay.labelling import pre_label
from uav_detector.sinks import coco

_MAX_READERS = 8  # each thread holds one decoded image


def download_datasets(
    names: Positional[list[str]],
    out: Path | None = None,
    url: str | None = None,
    sha256: str | None = None,
) -> None:
    """Download public datasets from their publishers, and verify their checksums.

    Args:
        names: Datasets such as hit-uav, or the groups open, restricted and field.
        out: The dataset's directory, or the parent of several; by default datasets/NAME.
        url: A mirror of one dataset's zip file.
        sha256: The expected checksum of the extracted files.
    """
    archives = downloader.select_archives(names or [""])
    if (url or sha256) and len(archives) > 1:
        raise SettingError(
            f"--url and --sha256 apply to one dataset, but {len(archives)} were named"
        )
    console = create_progress_display().console
    columns = (*Progress.get_default_columns(), DownloadColumn())
    for name, archive in archives.items():
        directory = out if out and len(archives) == 1 else (out or DEFAULT_ROOT) / name
        with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
            bar.add_task(f"Downloading {name}", total=None)
            archive = replace(archive, sha256=sha256 or archive.sha256)
            downloader.download_dataset(
                name, archive, directory, url, partial(_update_download_progress, bar)
            )
        entry = load_catalogue()[name].entry
        print_lines(f"{directory} contains {name} (licence: {entry['licence']}): {entry['credit']}")


def _update_download_progress(bar: Progress, completed_bytes: int, total: int | None) -> None:
    bar.update(bar.task_ids[0], completed=completed_bytes, total=total)


def check_dataset(dataset: Positional[Path]) -> int:
    """Print class counts and box sizes, and report each invalid label and unreadable image.

    Args:
        dataset: HIT-UAV, VisDrone, or a YOLO, COCO or Pascal VOC set.
    """
    # every problem is printed below
    logging.getLogger("uav_detector.datasets").setLevel(logging.ERROR)
    source = open_source(dataset)
    problems = source.problems
    for split in source.splits:
        data = source.read(split)
        with (
            show_progress(f"Reading {split}", len(data.samples)) as advance,
            ThreadPoolExecutor(min(count_usable_cores(), _MAX_READERS)) as pool,
        ):
            for decode_error in pool.map(
                _get_decode_error, (sample.path for sample in data.samples)
            ):
                problems.errors += [decode_error] if decode_error else []
                advance()
        _print_statistics(source.layout, data)
    if not source.splits:
        problems.errors.append(f"{dataset} has no usable image")
    for severity, lines in (("note", problems.notes), ("error", problems.errors)):
        for line in dict.fromkeys(lines):
            print_lines(f"{severity}: {line}")
    print_lines(f"{len(set(problems.errors))} errors, {len(set(problems.notes))} notes")
    return int(bool(problems.errors))


def _get_decode_error(image: Path) -> str:
    try:
        read_image(image)
    except FrameError as error:
        return str(error)
    return ""


def _print_statistics(layout: str, data: Dataset) -> None:
    labels = [sample.labels for sample in data.samples]
    empty_count = sum(not len(image_labels.boxes) for image_labels in labels)
    print_lines(f"{layout}, {data.split}: {len(labels)} images, {empty_count} without objects")
    rows = []
    for class_id, name in enumerate(data.class_names if labels else ()):
        sizes = geometry.compute_sizes(
            np.concatenate(
                [image_labels.boxes[image_labels.class_ids == class_id] for image_labels in labels]
            )
        )
        sizes = sizes[np.argsort(sizes.prod(1), kind="stable")]
        size_summary = sizes[[0, len(sizes) // 2, -1]] if len(sizes) else sizes
        rows.append(
            (name, len(sizes), *(f"{width:.0f} x {height:.0f}" for width, height in size_summary))
        )
    print_table(("class", "boxes", "smallest", "median", "largest"), rows)
    print()


def convert_to_bag(
    dataset: Positional[Path], out: Path, split: str = "val", rate: float = 10.0
) -> None:
    """Convert a labelled dataset into a ROS 2 bag with ground truth.

    Args:
        dataset: HIT-UAV, VisDrone, or a YOLO, COCO or Pascal VOC set.
        out: The output directory of the bag.
        split: The split to convert.
        rate: The frame rate, in frames per second.
    """
    if not 0.001 <= rate <= 1000:
        raise SettingError(f"--rate must be in [0.001, 1000], got {rate}")
    data = load_dataset(dataset, split)
    with show_progress("Writing", len(data.samples)) as advance:
        conversion.dataset_to_bag(data, out, rate, advance)
    print_lines(
        f"{out}: {len(data.samples)} frames on {conversion.IMAGE_TOPIC}, "
        f"with ground truth on {conversion.TRUTH_TOPIC}"
    )


def extract_from_bag(
    source: Positional[Path],
    out: Path,
    detector: DetectorSettings = AUTO_MODEL_SETTINGS,
    topic: str | None = None,
    every: int = 1,
) -> None:
    """Extract frames with the model's boxes, as a COCO set to correct in a labelling tool.

    Args:
        source: A bag, a photo, a video or a directory of them.
        out: The output directory of the dataset.
        topic: The image topic; needed only if the bag has several.
        every: The sampling interval, in frames.
    """
    if every < 1:
        raise SettingError(f"--every must be at least 1, got {every}")
    directories = [
        out / modality / name
        for modality in ("", "infrared", "visible")
        for name in coco.DIRECTORIES
    ]
    if existing := [path for path in directories if path.exists()]:
        raise SettingError(
            f"{existing[0]} already exists and may contain edited labels: choose another --out"
        )
    with open_with_progress(source) as recording, show_progress("Extracting", None) as advance:
        datasets, warnings = pre_label(recording, detector, topic, every, out, advance)
    print_warnings(*warnings)
    for directory, dataset in datasets.items():
        print_lines(f"{directory}: {len(dataset.images)} frames, model-labelled by {dataset.model}")


SUBCOMMANDS = {
    "download": download_datasets,
    "check": check_dataset,
    "to-bag": convert_to_bag,
    "from-bag": extract_from_bag,
}
