"""The calibrated ranking: from a box's features to the log odds that it is a person."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from uav_detector.candidates.features import Features
from uav_detector.core.arrays import Array
from uav_detector.core.modality import Modality

# scripts/fit_candidate_ranking.py writes it.
COEFFICIENTS_FILE = Path(__file__).with_name("ranking.json")


@dataclass(frozen=True, eq=False)
class RankingModel:
    """A logistic regression, plus an optional hidden layer of tanh units."""

    feature_names: list[str]
    # Features are clipped to the range of the fitting data, since the fit says nothing beyond it.
    lows: Array
    highs: Array
    weights: Array  # (features, 1 + units): the linear term, then each unit's input
    biases: Array  # (1 + units,)
    unit_weights: Array  # (units,)

    def compute_log_odds(self, features: Features) -> Array:
        values = np.array([features[name] for name in self.feature_names]).T
        sums = values.clip(self.lows, self.highs) @ self.weights + self.biases
        return np.asarray(sums[:, 0] + np.tanh(sums[:, 1:]) @ self.unit_weights)


@cache
def load_ranking_model(modality: Modality) -> RankingModel:
    stored = json.loads(COEFFICIENTS_FILE.read_bytes())[modality]
    feature_names = stored.pop("feature_names")
    return RankingModel(feature_names, **{key: np.array(value) for key, value in stored.items()})
