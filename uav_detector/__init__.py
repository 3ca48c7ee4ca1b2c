"""Finds small people and vehicles in a drone's infrared and visible video."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uav_detector.core.detections import Detections
    from uav_detector.core.errors import UavDetectorError
    from uav_detector.inference.detector import Detector

__all__ = ["Detections", "Detector", "UavDetectorError"]
__version__ = "0.1.0"

# ONNX Runtime reads this once, at import, and otherwise sends usage telemetry.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_HOMES = {
    "Detections": "core.detections",
    "Detector": "inference.detector",
    "UavDetectorError": "core.errors",
}


def __getattr__(name: str) -> object:
    # Lazy, so that the node and the CLI can take charge of Ctrl-C before the slow imports.
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
