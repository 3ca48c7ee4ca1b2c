"""An exclusive lock on a run directory, so that two processes never write one checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from uav_detector.core.errors import TrainingError


class RunInUseError(TrainingError):
    """Another process holds the lock on the run directory."""


@contextmanager
def lock_run_directory(out: Path) -> Iterator[None]:
    """The operating system releases the lock when the process exits, so a killed run can resume."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise RunInUseError(f"another process is training in {out}") from None
    with lock:
        yield
