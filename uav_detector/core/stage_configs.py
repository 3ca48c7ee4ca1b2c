"""Detector constants that belong to particular weights, and so are stored in a model's card.

The defaults are the values of the cards that do not store them.
"""

import math
from dataclasses import dataclass

from uav_detector.core.options import check_options, define_option

_LENGTH, _UNIT = (1, 4096), (0, 1)


@dataclass(frozen=True)
class PyramidConfig:
    """Lengths are long sides, in the pixels of the level that detected the box."""

    step: float = define_option(2.5, "The ratio between the scales of two levels.", (1.2, 16))
    max_person_length: float = define_option(
        52, "The longest person that one level handles.", _LENGTH
    )
    min_person_length: float = define_option(
        20, "The shortest person from a coarse level.", _LENGTH
    )
    min_other_length: float = define_option(72, "The shortest other object from one.", _LENGTH)
    min_verified_length: float = define_option(
        18, "Replaces min_person_length with a verifier.", _LENGTH
    )
    min_fused_length: float = define_option(10, "The shortest person that is fused.", _LENGTH)
    min_fused_score: float = define_option(0.2, "The lowest score of a box that is fused.", _UNIT)
    fusion_iou: float = define_option(
        0.6, "The IoU above which two levels' boxes are fused.", _UNIT
    )

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True)
class RescoringConfig:
    """A final score is s^e * v^(1 - e), for the detector's score s and the verifier's v."""

    min_score: float = define_option(0.02, "A weaker box is not verified.", _UNIT)
    max_score: float = define_option(0.7, "A stronger box is not verified.", _UNIT)
    assumed_score: float = define_option(0.9, "v for a box above max_score.", _UNIT)
    person_exponent: float = define_option(0.5, "e for a person.", _UNIT)
    other_exponent: float = define_option(0.7, "e for any other class.", _UNIT)
    # The detector underrates a lying person, whose score is therefore at least s^a * v^b.
    lying_exponent: float = define_option(0.25, "a.", (0.01, 1))
    lying_verifier_exponent: float = define_option(2, "b.", (0, math.inf))
    # A person of a dozen pixels has no shape for the verifier to recognise.
    min_score_ratio: float = define_option(0.775, "The lowest final score, as a ratio of s.", _UNIT)

    def __post_init__(self) -> None:
        check_options(self)
