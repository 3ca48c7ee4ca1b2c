"""Errors whose message is one line that a user can act on."""

import re
from importlib.metadata import version

_NUMPY_ABI_PATTERN = (
    r"multiarray failed to import|_ARRAY_API|numpy.dtype size changed|from 'numpy'|NumPy 1"
)


class UavDetectorError(Exception):
    """Base of every error that bad input or a missing dependency can cause."""


class ModelError(UavDetectorError):
    """A model file is missing, corrupt or has no model card."""


class BackendError(UavDetectorError):
    """The requested backend or device is unavailable."""


class FrameError(UavDetectorError, ValueError):
    """An image cannot be read or decoded."""


class SettingError(UavDetectorError, ValueError):
    """An option has an invalid value."""


class DatasetError(UavDetectorError):
    """A dataset is missing or malformed."""


class BagError(UavDetectorError):
    """A bag cannot be read, or lacks a required topic."""


class TrainingError(UavDetectorError):
    """A training run cannot start or continue."""


def get_first_line(error: BaseException) -> str:
    """Return the first line of an exception's message, or else its type name."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def explain_import_error(error: BaseException) -> str:
    """Describe an import error, with a remediation if it is a numpy ABI mismatch."""
    if not re.search(_NUMPY_ABI_PATTERN, str(error)):
        return get_first_line(error)
    return (
        f"numpy {version('numpy')} is incompatible with the installed OpenCV or SciPy: run "
        "`pip uninstall numpy` to restore the system version, then scripts/install_on_drone.sh"
    )
