"""Imports compiled libraries, and reports a broken installation in one line."""

import io
import platform
import sys
from contextlib import redirect_stderr
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from uav_detector.core.errors import BackendError, explain_import_error


def check_libraries() -> None:
    try:
        with redirect_stderr(io.StringIO()):  # numpy prints a long ABI mismatch warning
            for name in ("cv2", "scipy.optimize"):
                import_module(name)
    except (ImportError, ValueError, AttributeError) as error:
        raise BackendError(explain_import_error(error)) from error


def import_onnxruntime() -> Any:
    """Import ONNX Runtime with its telemetry disabled."""
    try:
        import onnxruntime
    except ImportError as error:
        raise BackendError(
            f"onnxruntime cannot be imported: {explain_import_error(error)}"
        ) from error
    # The package sets ORT_DISABLE_TELEMETRY, but a program may have imported ONNX Runtime first.
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def is_openvino_usable() -> bool:
    return is_x86() and find_spec("openvino") is not None


def import_openvino() -> Any:
    """Import OpenVINO without its model converter, which sends usage telemetry when imported."""
    converter = "openvino.tools.ovc"
    if "openvino" in sys.modules:
        return import_module("openvino")
    sys.modules[converter] = None  # type: ignore[assignment]
    try:
        return import_module("openvino")
    except ImportError as error:
        raise BackendError(
            f"openvino cannot be imported: {explain_import_error(error)}; "
            "it comes with the `openvino` extra"
        ) from error
    finally:
        sys.modules.pop(converter, None)
