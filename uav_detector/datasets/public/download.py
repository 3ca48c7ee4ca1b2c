"""Downloading public datasets from their publishers' repositories."""

import hashlib
import http.client
import tempfile
import urllib.request
import zipfile
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path, PurePosixPath

from uav_detector.core.errors import DatasetError
from uav_detector.core.files import write_atomically
from uav_detector.datasets.public.catalogue import Archive, load_catalogue

_MAX_BYTES = 4 << 30
# The shipped models were trained without larger files, so skipping them reproduces the data.
_MAX_FILE_BYTES = 4 << 20


def select_archives(names: Sequence[str]) -> dict[str, Archive]:
    """`names` are dataset names, or the roles `open`, `restricted` and `field`."""
    archives = {
        name: public_set.archive
        for name, public_set in load_catalogue().items()
        if public_set.archive
    }
    selected_names: list[str] = []
    for requested_name in names:
        members = [
            name for name in archives if requested_name in (name, load_catalogue()[name].role)
        ]
        if not members:
            choices = ", ".join(["open", "restricted", "field", *archives])
            raise DatasetError(f"'{requested_name}' cannot be downloaded; choose from {choices}")
        selected_names += members
    return {name: archives[name] for name in selected_names}


def compute_content_checksum(root: Path, directories: Sequence[str]) -> str:
    digest = hashlib.sha256()
    for directory in (root / name for name in sorted(directories)):
        files = (path for path in directory.rglob("[!.]*") if path.is_file())
        for name in sorted(path.relative_to(directory).as_posix() for path in files):
            digest.update(name.encode() + hashlib.sha256((directory / name).read_bytes()).digest())
    return digest.hexdigest()


def download_dataset(
    name: str,
    archive: Archive,
    out: Path,
    url: str | None = None,
    on_bytes: Callable[[int, int | None], None] = lambda *_: None,
) -> None:
    """Download and verify the dataset. `out` receives all of its files or none."""
    url, directories = url or archive.url, list(archive.directories.values())
    top_directories = sorted({PurePosixPath(directory).parts[0] for directory in directories})
    if existing := [
        out / top_directory for top_directory in top_directories if (out / top_directory).exists()
    ]:
        if compute_content_checksum(out, directories) == archive.sha256:
            return
        raise DatasetError(
            f"{existing[0]} exists and differs from {name}: move it, or choose another --out"
        )
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".download-") as temporary_directory:
        zip_path, extracted_directory = (
            Path(temporary_directory, "archive.zip"),
            Path(temporary_directory, "files"),
        )
        _download_file(url, zip_path, on_bytes)
        _extract_files(zip_path, archive, extracted_directory, url)
        if compute_content_checksum(extracted_directory, directories) != archive.sha256:
            raise DatasetError(
                f"the files from {url} do not match {name}'s checksum {archive.sha256}; the "
                "download was discarded"
            )
        _extract_large_files(zip_path, archive, out, url)
        if archive.classes and not (out / "classes.txt").exists():
            (out / "classes.txt").write_text("\n".join(archive.classes) + "\n")
        for top_directory in top_directories:
            (extracted_directory / top_directory).rename(out / top_directory)


def _download_file(url: str, zip_path: Path, on_bytes: Callable[[int, int | None], None]) -> None:
    try:
        with urllib.request.urlopen(url, timeout=60) as response, zip_path.open("wb") as file:
            total = int(response.headers.get("Content-Length") or 0) or None
            while block := response.read(1 << 20):
                file.write(block)
                on_bytes(file.tell(), total)
                if file.tell() > _MAX_BYTES:
                    raise DatasetError(f"{url} exceeds the size limit of {_MAX_BYTES >> 30} GB")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise DatasetError(f"cannot download {url}: {error}") from error


def _extract_files(zip_path: Path, archive: Archive, target: Path, url: str) -> None:
    try:
        with zipfile.ZipFile(zip_path) as files:
            if sum(member.file_size for member in files.infolist()) > _MAX_BYTES:
                raise DatasetError(f"{url} exceeds the size limit of {_MAX_BYTES >> 30} GB")
            for member in files.infolist():
                relative_path = _map_member_path(PurePosixPath(member.filename), archive)
                if relative_path and not member.is_dir() and member.file_size < _MAX_FILE_BYTES:
                    member.filename = relative_path
                    files.extract(member, target)
    except zipfile.BadZipFile as error:
        raise DatasetError(f"the download from {url} is truncated or is not a zip file") from error


def _extract_large_files(
    zip_path: Path, archive: Archive, output_directory: Path, url: str
) -> None:
    with zipfile.ZipFile(zip_path) as files:
        for name, (path, blob_id) in product(files.namelist(), archive.large_files.items()):
            if PurePosixPath(name).match(path):
                content = files.read(name)
                if hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() != blob_id:
                    raise DatasetError(f"{path} from {url} is not the Git blob {blob_id}")
                write_atomically(output_directory / PurePosixPath(path).name, content)


def _map_member_path(member: PurePosixPath, archive: Archive) -> str | None:
    """The path of `member` in the dataset, or None to skip it. GitHub's archives have one top-level
    directory, and a mirror's may not."""
    for path in (member, PurePosixPath(*member.parts[1:])):
        for source_directory, target_directory in archive.directories.items():
            if path.is_relative_to(source_directory) and any(
                fnmatchcase(str(path.relative_to(source_directory)), pattern)
                for pattern in archive.files
            ):
                return f"{target_directory}/{path.relative_to(source_directory)}"
    return None
