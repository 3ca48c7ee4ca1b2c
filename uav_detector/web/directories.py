"""Directory listings for the operator's choice of a card, a bag or an incident."""

import os
import re
from pathlib import Path
from typing import Any

import psutil

from uav_detector.core.files import get_natural_sort_key
from uav_detector.imaging.files import IMAGE_SUFFIXES

_MAX_ENTRY_COUNT = 2000


def list_drives() -> list[Path]:
    mount_points = (
        Path(partition.mountpoint)
        for partition in psutil.disk_partitions()
        if partition.fstype != "squashfs"
    )
    return [path for path in mount_points if os.path.isdir(path)]  # noqa: PTH112 (never raises)


def list_cards() -> list[Path]:
    """Return the mounted drives that a camera has written."""
    return [path for path in list_drives() if os.path.isdir(path / "DCIM")]  # noqa: PTH112


def describe_directory(directory: Path) -> dict[str, Any]:
    """Photos are only counted. Any other file may be a video or a bag, so it is listed."""
    directory = directory.resolve()
    with os.scandir(directory) as scan:
        entries = [(Path(e.path), e.is_dir()) for e in scan if not e.name.startswith((".", "$"))]
    listed = sorted(
        (
            (path, is_directory)
            for path, is_directory in entries
            if is_directory or path.suffix.lower() not in IMAGE_SUFFIXES
        ),
        key=lambda entry: (not entry[1], get_natural_sort_key(entry[0]).casefold()),
    )
    return {
        "path": str(directory),
        "parent": str(directory.parent),
        "shortcuts": [str(path) for path in (Path.home(), *list_drives())],
        "entries": [
            {"name": path.name, "path": str(path), "isDirectory": is_directory}
            for path, is_directory in listed[:_MAX_ENTRY_COUNT]
        ],
        "omittedCount": max(len(listed) - _MAX_ENTRY_COUNT, 0),
        "photoCount": len(entries) - len(listed),
    }


def parse_typed_path(text: str) -> Path:
    """Accept the quotes that Windows' "Copy as path" adds."""
    if quoted := re.fullmatch(r"""\s*(["'])(.*)\1\s*""", text):
        text = quoted[2]
    return Path(os.path.expanduser(text))  # noqa: PTH111 (never raises)
