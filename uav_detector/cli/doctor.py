"""`uav-detector doctor`"""

import io
import os
import platform
import time
from collections.abc import Iterator
from contextlib import redirect_stderr
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Literal, NamedTuple

from uav_detector.core.errors import UavDetectorError, explain_import_error, get_first_line
from uav_detector.core.machine import count_usable_cores, get_processor_name
from uav_detector.core.model_files import find_model, list_shipped_models
from uav_detector.core.runtime import is_openvino_usable, is_x86
from uav_detector.inference.backends.gpu import list_gpus


class Diagnostic(NamedTuple):
    # optional: not installed, and not required. missing: required, or installed and failing.
    status: Literal["ok", "optional", "missing"]
    subject: str
    details: str


class _Feature(NamedTuple):
    name: str
    required_modules: tuple[str, ...] = ()  # every install has these
    optional_modules: tuple[str, ...] = ()
    remediation: str = ""  # how to get the optional modules


_NEEDS_ROS = "needs ROS 2 (see docs/install.md)"
_ROS_MODULES = ("rclpy", "vision_msgs", "nav_msgs", "diagnostic_msgs", "visualization_msgs")
_FEATURES = (
    _Feature("the detector", ("numpy", "cv2", "PIL", "scipy", "pymap3d", "onnxruntime")),
    _Feature(
        "replay and scoring", ("rosbags", "mcap", "zstandard", "lz4", "yaml", "jinja2", "utm")
    ),
    _Feature("incidents", ("defusedxml", "filelock", "tzfpy", "tzdata")),
    _Feature("the console", ("aiohttp", "segno")),
    _Feature("MAVLink", (), ("pymavlink",), 'to add it: pip install ".[mavlink]"'),
    _Feature("video", ("av",)),
    _Feature("terrain", (), ("rasterio",), 'to add it: pip install ".[terrain]"'),
    _Feature("the node", (), _ROS_MODULES, _NEEDS_ROS),
    _Feature("ros2 launch", (), ("launch_ros",), _NEEDS_ROS),
    _Feature(
        "training",
        ("safetensors", "matplotlib"),
        ("torch", "onnx"),
        'to add it: pip install ".[train]"',
    ),
)


def run() -> int:
    """Show what this machine can run, and what is missing."""
    processor = f"{count_usable_cores()} cores of {get_processor_name()}"
    print(f"Python {platform.python_version()} on {processor}")
    print(f"ROS: {os.environ.get('ROS_DISTRO', 'none sourced')}\n")
    _print_diagnostics([_check_feature(feature) for feature in _FEATURES])
    _print_diagnostics([*_check_openvino(), *_check_gpu()])
    models = [_check_model(name) for name in list_shipped_models()]
    _print_diagnostics(models)
    return 0 if all(model.status == "ok" for model in models) else 1


def _print_diagnostics(diagnostics: list[Diagnostic]) -> None:
    for status, subject, details in diagnostics:
        print(f"{status:<10}{subject:<20}{details}")
    print()


def _try_import(name: str) -> ModuleType | Exception:
    try:
        with redirect_stderr(io.StringIO()):  # numpy prints a long warning on an ABI mismatch
            return import_module(name)
    except Exception as error:  # a broken binary install raises more than ImportError
        return error


def _check_feature(feature: _Feature) -> Diagnostic:
    names = (*feature.optional_modules, *feature.required_modules)
    modules = {name: _try_import(name) for name in names}
    errors = {name: error for name, error in modules.items() if isinstance(error, Exception)}
    if not errors:
        versions = (f"{name} {getattr(modules[name], '__version__', '')}" for name in names)
        return Diagnostic("ok", feature.name, ", ".join(map(str.strip, versions)))
    # A machine with ROS 2 sourced is set up to run the node, so its ROS modules are required.
    is_required = feature.remediation == _NEEDS_ROS and bool(os.environ.get("ROS_DISTRO"))
    if not is_required and all(
        name in feature.optional_modules
        and isinstance(error, ModuleNotFoundError)
        and error.name == name
        for name, error in errors.items()
    ):
        return Diagnostic("optional", feature.name, feature.remediation)
    reasons = "; ".join(map(explain_import_error, errors.values()))
    return Diagnostic("missing", feature.name, f"{reasons} (see docs/install.md)")


def _check_openvino() -> Iterator[Diagnostic]:
    if is_openvino_usable():  # the models' checks run it
        yield Diagnostic("ok", "OpenVINO", "installed")
    elif is_x86():
        yield Diagnostic("optional", "OpenVINO", 'to run faster: pip install ".[openvino]"')


def _check_gpu() -> Iterator[Diagnostic]:
    gpus = list_gpus()
    if not gpus:
        yield Diagnostic("optional", "NVIDIA GPU", "none detected, so models run on the CPU")
        return
    yield Diagnostic("ok", "NVIDIA GPU", ", ".join(gpu.name for gpu in gpus))
    required_modules = ("onnxruntime", "uav_detector.inference.backends.selection")
    if any(isinstance(_try_import(name), Exception) for name in required_modules):
        return
    from uav_detector.inference.backends.onnx_backend import has_cuda_provider
    from uav_detector.inference.backends.selection import get_gpu_checks

    checks = get_gpu_checks(find_model("infrared"))
    is_installed = {
        "torch on CUDA": find_spec("torch") is not None,
        "onnxruntime on CUDA": has_cuda_provider(),
        "TensorRT": find_spec("tensorrt") is not None,
    }
    for subject, check in checks.items():
        try:
            details = f"a frame ran with {check().identity}, and agrees with the CPU"
            yield Diagnostic("ok", subject, details)
        except Exception as error:  # GPU libraries' errors share no narrower base
            details = f"{get_first_line(error)} (see docs/install.md)"
            is_failing = is_installed.get(subject, True)
            yield Diagnostic("missing" if is_failing else "optional", subject, details)


def _check_model(name: str) -> Diagnostic:
    try:
        from uav_detector.imaging.scene import draw_probe_frame
        from uav_detector.inference.detector import Detector

        detector, frame = Detector(name), draw_probe_frame()
        detector(frame)
        start_time = time.perf_counter()
        detector(frame)
        milliseconds = 1000 * (time.perf_counter() - start_time)
        details = f"{milliseconds:.0f} ms for a 640 x 512 frame with {detector.identity}"
        detector.close()
    except (UavDetectorError, ImportError, ValueError) as error:
        return Diagnostic("missing", name, explain_import_error(error))
    return Diagnostic("ok", name, details)
