"""The candidates of one frame."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.classes import PERSON
from uav_detector.core.detections import Detections
from uav_detector.geo.geolocator import GroundProjection

CANDIDATE_CLASSES = (PERSON, "thermal-anomaly", "colour-anomaly")
WEAK_PERSON, THERMAL_ANOMALY, COLOUR_ANOMALY = range(len(CANDIDATE_CLASSES))


@dataclass(frozen=True, eq=False)
class FrameCandidates:
    """Parallel rows, in rank order."""

    # Each score is the probability of a person; class ids index CANDIDATE_CLASSES.
    detections: Detections
    sizes: Array  # long sides in metres; NaN if unknown
    has_target_colour: Array
    projection: GroundProjection | None = None

    @staticmethod
    def empty() -> "FrameCandidates":
        return FrameCandidates(Detections.empty(), np.zeros(0), np.zeros(0, bool))


class CandidateFrame(NamedTuple):
    """The input to `CandidateStore.update`."""

    stamp: float
    image: Array
    candidates: FrameCandidates
    person_boxes: Array  # of the detections
    projection: GroundProjection | None  # with a row for each detection
    person_rows: Array  # the rows of `person_boxes` in `projection`
    motion: Array | None  # the (2, 3) affine map from the previous frame, if they are linked
    file: str = ""
    number: int = 0
