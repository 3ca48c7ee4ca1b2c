"""Decides from image motion which hypothesis describes a camera's mount.

Two statistics give evidence. A wrong yaw, or a wrong response to the body's rotation, leaves a flow
residual. A constant attitude error along the track shows as a false climb. A constant error about
the track is indistinguishable from sloping ground, so it leaves the hypotheses undecided.
"""

import math
from collections import deque
from collections.abc import Mapping

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.poses.base import Hypothesis
from uav_detector.geo.refinement.pair_flow import (
    ANGLE_ERROR,
    MIN_PARALLAX,
    PairFlow,
    summarise_tilts,
)
from uav_detector.geo.views import DELAYS, NO_DELAY, Calibration

# Costs are negative log-likelihoods, in nats.
MAX_EVIDENCE = 4.0  # from one statistic of one pair
DELAY_PRIOR = np.where(np.arange(len(DELAYS)) == NO_DELAY, 0.0, 6.0)
# Sensor biases persist between pairs, so differences below these must not accumulate.
_FLOW_MARGIN, _TILT_MARGIN = 1.0, 2.0
_SWITCH_COST, _REJECTION_COST = 2.0, 10.0
_MAX_COST = 30.0  # bounds the time to recover after the mount changes
_MIN_TILTS, TILT_WINDOW = 4, 15


class MountSelector:
    def __init__(self) -> None:
        self._costs: dict[Hypothesis, Array] = {}  # for each of DELAYS
        self._tilts: deque[dict[Hypothesis, float]] = deque(maxlen=TILT_WINDOW)

    def add_pair(
        self, calibration: Calibration, flows: Mapping[Hypothesis, PairFlow | None]
    ) -> None:
        """Update `calibration.hypothesis` and `calibration.rejected` with one pair's evidence."""
        usable = {hypothesis: flow for hypothesis, flow in flows.items() if flow}
        if not usable:
            return
        for hypothesis in flows:
            self._costs.setdefault(hypothesis, DELAY_PRIOR.copy())
        self._add_flow_evidence(usable)
        self._add_tilt_evidence(usable, math.radians(calibration.settings.tilt_error))
        lowest = min(costs.min() for costs in self._costs.values())
        self._costs = {h: np.minimum(c - lowest, _MAX_COST) for h, c in self._costs.items()}
        totals = {hypothesis: costs.min() for hypothesis, costs in self._costs.items()}
        # The lower threshold for a rejected hypothesis is hysteresis.
        calibration.rejected = frozenset(
            hypothesis
            for hypothesis, cost in totals.items()
            if cost > _REJECTION_COST - MAX_EVIDENCE * (hypothesis in calibration.rejected)
        )
        if totals.get(calibration.hypothesis, math.inf) > _SWITCH_COST:
            calibration.hypothesis = min(totals, key=totals.__getitem__)

    def _add_flow_evidence(self, flows: Mapping[Hypothesis, PairFlow]) -> None:
        distinct = {id(flow): flow for flow in flows.values()}
        residuals = {
            key: flow.compute_ground_residuals(50.0, 10.0) for key, flow in distinct.items()
        }
        best = min(residuals, key=lambda key: residuals[key].min())
        best_residual = residuals[best].min()
        if best_residual > 3 * ANGLE_ERROR + 0.1 * distinct[best].parallax.min():
            return  # no hypothesis fits, so the pair is uninformative
        # The best residual measures the errors of the flow, the lens and the ground model.
        sigma = ANGLE_ERROR + best_residual
        costs = {key: 2 * np.log1p((values / sigma) ** 2) for key, values in residuals.items()}
        lowest = costs[best].min()
        shows_ground = distinct[best].parallax.min() > MIN_PARALLAX
        for hypothesis, total in self._costs.items():
            if hypothesis in flows:
                total += (costs[id(flows[hypothesis])] - lowest - _FLOW_MARGIN).clip(
                    0, MAX_EVIDENCE
                )
            elif shows_ground:  # this hypothesis points at the horizon, or has no reports
                total += MAX_EVIDENCE

    def _add_tilt_evidence(self, flows: Mapping[Hypothesis, PairFlow], bias_sigma: float) -> None:
        tilts = {}
        for hypothesis, flow in flows.items():
            delay = int(self._costs[hypothesis].argmin())
            if flow.parallax[delay] > MIN_PARALLAX and (tilt := flow.estimate_tilt_error(delay)):
                tilts[hypothesis] = tilt
        if not tilts:
            return
        self._tilts.append(tilts)
        samples = {h: [row[h] for row in self._tilts if h in row] for h in tilts}
        summaries = {
            h: summarise_tilts(np.array(values))
            for h, values in samples.items()
            if len(values) >= _MIN_TILTS
        }
        if not summaries:
            return
        smallest, smallest_error = min(summaries.values(), key=lambda summary: abs(summary[0]))
        # A tilt that no hypothesis explains is an error in the mount's angles, so it adds variance.
        variance = bias_sigma**2 + smallest**2 + smallest_error**2 + 1e-9
        for hypothesis, (median, standard_error) in summaries.items():
            cost = (median**2 - smallest**2) / (2 * (variance + standard_error**2))
            self._costs[hypothesis] += min(max(cost - _TILT_MARGIN, 0), MAX_EVIDENCE)
