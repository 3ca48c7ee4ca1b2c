"""The camera views of a flight, as plain data from which coverage is estimated."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from uav_detector.candidates.state_file import open_versioned_json, write_versioned_json
from uav_detector.core.arrays import Array
from uav_detector.core.card import RecallCurve


@dataclass(frozen=True, eq=False)
class CoverageView:
    """Positions are longitude and latitude if `is_geodetic`; else x and y in the pose's frame."""

    camera: int  # distinguishes the cameras of one flight
    stamp: float
    is_geodetic: bool
    camera_position: tuple[float, float]
    height: float  # above the ground in view, in metres
    footprint: Array  # (corners, 2)
    focal_length: float  # in the pixels that the network saw
    recall_curve: RecallCurve | None


def write_coverage_views(path: Path, views: Sequence[CoverageView]) -> None:
    curves = list(dict.fromkeys(view.recall_curve for view in views))
    records = [
        vars(view)
        | {
            "footprint": view.footprint.round(7 if view.is_geodetic else 2).tolist(),
            "recall_curve": curves.index(view.recall_curve),
        }
        for view in views
    ]
    stored_curves = [curve and asdict(curve) for curve in curves]
    write_versioned_json(path, {"recall_curves": stored_curves, "views": records})


def read_coverage_views(path: Path) -> list[CoverageView]:
    with open_versioned_json(path) as content:
        curves = [curve and RecallCurve(**curve) for curve in content["recall_curves"]]
        return [
            CoverageView(
                **record
                | {
                    "camera_position": tuple(record["camera_position"]),
                    "footprint": np.array(record["footprint"], float).reshape(-1, 2),
                    "recall_curve": curves[record["recall_curve"]],
                }
            )
            for record in content["views"]
        ]
