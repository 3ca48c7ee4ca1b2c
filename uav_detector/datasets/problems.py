"""Label errors and notes with their locations, collected so that one check reports them all."""

from dataclasses import dataclass, field
from pathlib import Path

from uav_detector.core.errors import DatasetError


@dataclass
class Problems:
    errors: list[str] = field(default_factory=list)  # these make the dataset unusable
    notes: list[str] = field(default_factory=list)  # skipped boxes and files

    def raise_first_error(self) -> None:
        if self.errors:
            suffix = f" (and {len(self.errors) - 1} more: `uav-detector data check` lists them)"
            raise DatasetError(self.errors[0] + (suffix if len(self.errors) > 1 else ""))


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError as error:
        raise DatasetError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except OSError as error:
        raise DatasetError(f"cannot read {path}: {error.strerror}") from error


class LineLocator:
    """The line of each occurrence of a marker, for formats whose parsers keep no line numbers."""

    def __init__(self, path: Path, marker: bytes) -> None:
        self._path, self._marker = path, marker
        self._lines: list[int] | None = None

    def locate(self, occurrence: int) -> str:
        if self._lines is None:
            numbered_lines = enumerate(self._path.read_bytes().splitlines(), 1)
            self._lines = [n for n, line in numbered_lines for _ in range(line.count(self._marker))]
        return f"{self._path}:{self._lines[occurrence] if occurrence < len(self._lines) else 1}"
