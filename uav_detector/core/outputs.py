"""Output directories: locked while written, replaced atomically, and never losing a user's file."""

import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from uav_detector.core.errors import UavDetectorError
from uav_detector.core.files import check_absent, replace_file, write_atomically

RECORD, STAGING = ".uav_detector-results", "incomplete-replacement"
_LOCK, _COMMIT, _OBSOLETE = ".uav_detector-lock", ".uav_detector-commit", ".uav_detector-obsolete"
_SAMPLED_BYTES = 1 << 20


class OutputBusyError(UavDetectorError):
    """Another run holds the lock of the output directory."""


class OutputFiles:
    """The files that this package wrote in a directory. A hidden file records each name before it
    is written, and its fingerprint when the context exits."""

    def __init__(self, path: Path) -> None:
        self.path, self._written = path, list[str]()

    def __enter__(self) -> "OutputFiles":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # on a full disk, the names already recorded suffice
            entries = read_recorded_files(self.path)
            entries |= {name: _compute_fingerprint(self.path / name) for name in self._written}
            existing = {name: entries[name] for name in entries if (self.path / name).exists()}
            if entries:
                write_atomically(self.path / RECORD, _serialize_entries(existing))

    def file(self, name: str) -> Path:
        """Register an output file, create its directory, and return its path."""
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        self.register_files(name)
        return self.path / name

    def register_files(self, *names: str) -> None:
        """Register files that a library will write."""
        self._written += names
        with (self.path / RECORD).open("ab") as record:
            record.write(_serialize_entries(dict.fromkeys(names)))

    def list_files(self, names: Iterable[str]) -> list[Path]:
        """List the existing files with these names, or below them."""
        return [
            path
            for top in (self.path / name for name in names)
            for path in (top, *(() if top.is_symlink() else top.rglob("*")))
            if path.is_symlink() or (path.exists() and not path.is_dir())
        ]

    def check_replaceable(self, names: Sequence[str], inputs: Iterable[Path] = ()) -> None:
        """Raise if writing `names` would replace an input, or a file that is not an unmodified
        output."""
        outputs = {(self.path / name).resolve() for name in names}
        for path in inputs:
            if outputs & {path.resolve(), *path.resolve().parents}:
                raise UavDetectorError(f"the result would replace {path}: choose another --out")
        fingerprints = read_recorded_files(self.path)
        for file in self.list_files(names):
            expected = fingerprints.get(file.relative_to(self.path).as_posix(), "")
            if file.is_symlink() or expected not in (None, _compute_fingerprint(file)):
                raise UavDetectorError(
                    f"{file} is not an unmodified output of an earlier run, so it is never "
                    "replaced: move it, or choose another --out"
                )

    def remove_files(self, names: Sequence[str]) -> None:
        """Call `check_replaceable` first."""
        _remove_files(self.path, self.list_files(names))


class OutputDirectory(OutputFiles):
    """A result that is written once. The constructor only validates. If the directory holds an
    earlier result, `path` is a staging directory, which replaces it unless the block raises."""

    def __init__(
        self, path: Path, names: Sequence[str], overwrite: bool, inputs: Sequence[Path] = ()
    ) -> None:
        """`names` are all the files and directories that the result may hold."""
        super().__init__(path)
        self._destination, self._names, self._overwrite = path, names, overwrite
        self._validate(inputs)

    def __enter__(self) -> "OutputDirectory":
        with ExitStack() as stack:
            stack.enter_context(lock_directory(self._destination))
            self._validate(())  # another run may have finished since the constructor
            if self.list_files(self._names):
                discard_staging(self._destination)
                self.path = create_staging(self._destination)
            for name in self._names:
                for directory, _, _ in os.walk(self.path / name, topdown=False):
                    Path(directory).rmdir()
            self._lock = stack.pop_all()
        return self

    def __exit__(self, error_type: object = None, *_: object) -> None:
        with self._lock:
            super().__exit__()
            if self.path != self._destination and error_type:
                discard_staging(self._destination)
            elif self.path != self._destination:
                commit_staging(self._destination, self._names)
            self.path = self._destination

    def _validate(self, inputs: Sequence[Path]) -> None:
        self.check_replaceable(self._names, inputs)
        if not self._overwrite:
            check_absent(self.path, self._names)


@contextmanager
def lock_directory(path: Path) -> Iterator[None]:
    """Create and lock a directory, and finish a commit that was interrupted. The operating system
    releases the lock of a killed process. A new directory that stays empty is removed."""
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / _LOCK).acquire(timeout=0)
    except Timeout:
        raise OutputBusyError(
            f"another run is writing to {path}: wait for it to end, or choose another --out"
        ) from None
    with lock:
        try:
            _finish_commit(path)
            yield
        finally:
            if is_new and not {file.name for file in path.iterdir()} - {_LOCK, RECORD}:
                shutil.rmtree(path, ignore_errors=True)


def create_staging(directory: Path) -> Path:
    """Return the staging directory, which may hold an earlier attempt."""
    staging = directory / STAGING
    if not (staging / RECORD).exists():
        if staging.exists() and any(staging.iterdir()):
            raise UavDetectorError(f"{staging} is not an output, so it is never replaced: move it")
        staging.mkdir(exist_ok=True)
        (staging / RECORD).touch()
    return staging


def discard_staging(directory: Path) -> None:
    if (directory / STAGING / RECORD).exists():
        shutil.rmtree(directory / STAGING)


def commit_staging(directory: Path, previous_names: Sequence[str]) -> None:
    """Replace the files of `previous_names` with the staged ones. One rename commits; if the
    process is killed after it, the next `lock_directory` moves the remaining files."""
    staging = directory / STAGING
    names = (p.relative_to(directory) for p in OutputFiles(directory).list_files(previous_names))
    obsolete = [name.as_posix() for name in names if not (staging / name).exists()]
    write_atomically(staging / _OBSOLETE, json.dumps(obsolete).encode())
    replace_file(staging, directory / _COMMIT)
    _finish_commit(directory)


def _finish_commit(directory: Path) -> None:
    commit = directory / _COMMIT
    if not commit.exists():
        return
    if (commit / _OBSOLETE).exists():
        entries = read_recorded_files(directory) | read_recorded_files(commit)
        write_atomically(directory / RECORD, _serialize_entries(entries))
        _remove_files(
            directory, [directory / name for name in json.loads((commit / _OBSOLETE).read_bytes())]
        )
        for file in sorted(commit.rglob("*")):
            if file.is_file() and file.name not in (RECORD, _OBSOLETE, _LOCK):
                destination = directory / file.relative_to(commit)
                destination.parent.mkdir(parents=True, exist_ok=True)
                replace_file(file, destination)
        (commit / _OBSOLETE).unlink()
    shutil.rmtree(commit)


def _remove_files(root: Path, files: Iterable[Path]) -> None:
    """Remove the files that are below `root`, and the directories that become empty."""
    for file in files:
        if file.parent.resolve().is_relative_to(root.resolve()):
            file.unlink(missing_ok=True)
            with suppress(OSError):
                for parent in file.relative_to(root).parents[:-1]:
                    (root / parent).rmdir()


def read_recorded_files(directory: Path) -> dict[str, str | None]:
    """Return each file's fingerprint, or None for an unfinished file."""
    entries = {}
    if (directory / RECORD).is_file():
        for line in (directory / RECORD).read_bytes().splitlines():
            with suppress(ValueError, TypeError, RecursionError):
                name, fingerprint = json.loads(line)
                entries[str(name)] = fingerprint
    return entries


def _serialize_entries(entries: Mapping[str, str | None]) -> bytes:
    return "".join(json.dumps(entry) + "\n" for entry in entries.items()).encode()


def _compute_fingerprint(path: Path) -> str:
    if not path.is_file():
        return "absent"
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{zlib.crc32(file.read(_SAMPLED_BYTES))}"
