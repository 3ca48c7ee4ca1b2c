"""An evaluation result as the JSON-compatible data that the templates show."""

import base64
from typing import Any

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.evaluation.assessment import EvaluationResult

_CURVE_POINT_COUNT = 120


def serialize_assessment(assessment: EvaluationResult) -> dict[str, Any]:
    """Return its summary, with precision-recall curves and images of the worst errors."""
    errors = {"misses": assessment.misses, "worst_false_alarms": assessment.worst_false_alarms}
    return {
        **assessment.format_summary(),
        "curves": {
            name: _sample_envelope(recall, precision).round(4).tolist()
            for name, (recall, precision) in assessment.curves.items()
            if len(recall)
        },
        **{
            key: [
                {
                    "class": class_name,
                    "score": float(score),
                    "source": source,
                    "jpeg": base64.b64encode(jpeg).decode(),
                }
                for class_name, score, source, jpeg in rows
            ]
            for key, rows in errors.items()
        },
    }


def _sample_envelope(recall: Array, precision: Array) -> Array:
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    grid = np.linspace(0, recall[-1], _CURVE_POINT_COUNT)
    samples = envelope[np.searchsorted(recall, grid).clip(0, len(recall) - 1)]
    return np.vstack([np.column_stack([grid, samples]), (recall[-1], 0)])
