"""How much a box's size on the ground counts against its being a person."""

import numpy as np
from scipy.special import expit, logit

from uav_detector.core.arrays import Array

# Long sides in metres. The upper bound is the 95th percentile of POP's labels of lying people; the
# lower is a head or a limb under foliage.
_MIN_PERSON_SIZE, MAX_PERSON_SIZE = 0.2, 2.4
_LOG_SIZE_ERROR = 0.2  # the standard deviation due to the box and the ground's height
_MAX_PENALTY = 5.0  # a wrong height must not hide a person altogether
MIN_PLAUSIBLE_LOG_ODDS = -1.0  # at 3.2 m


def compute_size_log_odds(sizes: Array | float) -> Array:
    """0 for a plausible or NaN size in metres, and negative for any other."""
    sizes = np.where(np.isnan(sizes), MAX_PERSON_SIZE, np.maximum(sizes, 1e-6))
    excess = np.log(sizes / sizes.clip(_MIN_PERSON_SIZE, MAX_PERSON_SIZE)) / _LOG_SIZE_ERROR
    return np.asarray(-np.minimum(excess**2 / 2, _MAX_PENALTY))


def adjust_score_for_size(score: float, size: float | None) -> float:
    """A person's score, lowered if `size` in metres is implausible."""
    penalty = 0.0 if size is None else float(compute_size_log_odds(size))
    return float(expit(logit(min(score, 0.999)) + penalty)) if penalty else score


def is_plausible_size(size: float | None) -> bool:
    """Whether a person could have a box of `size` metres. An unknown size is plausible."""
    return size is None or bool(compute_size_log_odds(size) > MIN_PLAUSIBLE_LOG_ODDS)
