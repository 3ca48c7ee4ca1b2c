"""Atomic writes, file identity and directory listing."""

import hashlib
import os
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from uav_detector.core.errors import UavDetectorError

_SYSTEM_NAMES = ("__MACOSX", "lost+found", "System Volume Information", "$RECYCLE.BIN")
HEADER_ID_LENGTH = 12
_HEADER_BYTES, _BLOCK_BYTES, _MAX_BLOCK_COUNT = 4096, 1 << 20, 64
_REPLACE_DELAYS = (0.01, 0.05, 0.2, 1.0)  # seconds


def write_atomically(path: Path, content: bytes) -> None:
    """After a kill or power loss, `path` holds either the old content or the new."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` unless the block raises."""
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield temporary_path
        with temporary_path.open("ab") as file:
            os.fsync(file.fileno())
        replace_file(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_file(source: Path, destination: Path) -> None:
    """Retries, because Windows cannot replace a file while a reader has it open."""
    for delay in _REPLACE_DELAYS:
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(delay)
    source.replace(destination)


def sync_directory(path: Path) -> None:
    """Make a new directory entry durable. Windows cannot open a directory, and has no need to."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def ends_mid_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        return file.read(1) not in (b"", b"\n")


def compute_file_id(path: Path) -> str:
    """Hash the size and the content: all of it up to 64 MiB, else 64 evenly spaced blocks. The
    first `HEADER_ID_LENGTH` characters depend only on the header, which a damaged copy shares."""
    with path.open("rb") as file:
        header_id = hashlib.sha256(file.read(_HEADER_BYTES)).hexdigest()[:HEADER_ID_LENGTH]
        size = file.seek(0, os.SEEK_END)
        digest = hashlib.sha256(str(size).encode())
        step = max((size - _BLOCK_BYTES) / (_MAX_BLOCK_COUNT - 1), _BLOCK_BYTES)
        for index in range(min(-(-size // _BLOCK_BYTES), _MAX_BLOCK_COUNT)):
            file.seek(round(index * step))
            digest.update(file.read(_BLOCK_BYTES))
    return header_id + digest.hexdigest()[:32]


def get_natural_sort_key(path: Path) -> str:
    """A sort key that puts frame2 before frame10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(24), str(path))


def check_absent(directory: Path, names: Sequence[str]) -> None:
    if earlier := [directory / name for name in names if (directory / name).exists()]:
        raise UavDetectorError(f"{earlier[0]} exists: choose another --out, or add --overwrite")


def list_visible_files(root: Path) -> list[Path]:
    """List the files below `root`, following symlinks and skipping hidden and system entries."""
    files, entered, directories = [], {root.resolve()}, [root]
    while directories:
        for path in sorted(directories.pop().iterdir()):
            if path.name.startswith(".") or path.name in _SYSTEM_NAMES:
                continue
            if not path.is_dir():
                files.append(path)
            elif path.resolve() not in entered and not root.resolve().is_relative_to(
                path.resolve()
            ):
                entered.add(path.resolve())
                directories.append(path)
    return sorted(files)
