"""Status messages: labels, model information and diagnostics."""

from collections.abc import Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from std_msgs.msg import Header
from vision_msgs.msg import (
    LabelInfo,
    VisionClass,
    VisionInfo,
)

from uav_detector.inference.detector import Detector
from uav_detector.ros.health import Diagnostic


def build_label_info(detector: Detector, stamp: Any) -> Any:
    classes = [
        VisionClass(class_id=i, class_name=name) for i, name in enumerate(detector.class_names)
    ]
    return LabelInfo(
        header=Header(stamp=stamp), class_map=classes, threshold=float(detector.confidence)
    )


def build_vision_info(detector: Detector, stamp: Any, label_topic: str, version: int) -> Any:
    return VisionInfo(
        header=Header(stamp=stamp),
        method=f"uav_detector {detector.card.name}",
        database_location=label_topic,
        database_version=version,
    )


def build_diagnostic_array(
    diagnostics: Mapping[str, Diagnostic], node_name: str, stamp: Any
) -> Any:
    statuses = [
        DiagnosticStatus(
            level=bytes([diagnostic.level]),
            name=f"{node_name.lstrip('/')}: {part}",
            message=diagnostic.message,
            hardware_id=node_name,
            values=[
                KeyValue(key=key, value=str(value)) for key, value in diagnostic.values.items()
            ],
        )
        for part, diagnostic in diagnostics.items()
    ]
    return DiagnosticArray(header=Header(stamp=stamp), status=statuses)
