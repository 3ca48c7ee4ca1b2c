"""Score calibration by Platt scaling, folded into a network's output layers.

A calibrated score estimates the probability that a detection is a true positive.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import optimize, special

from uav_detector.core.arrays import Array
from uav_detector.core.classes import get_person_mask
from uav_detector.datasets.mix import Part
from uav_detector.evaluation.field import SetScore, score_set
from uav_detector.inference.detector import Detector
from uav_detector.inference.nms import MAX_SUPPRESSED_SCORE
from uav_detector.models.heads import DirectHead
from uav_detector.models.network import Network

_MAX_IMAGES = 50  # per dataset, which is enough to fit two parameters


def calibrate_network(
    network: Network, detector: Detector, parts: Sequence[Part], on_image: Callable[[], None]
) -> Network:
    """Return a calibrated copy of `network`, which `detector` runs.

    Person classes are fitted on the sets that limit `false_people`, and the other classes on the
    in-domain set. A set with no objects counts for every class.
    """
    network = copy.deepcopy(network)
    is_person = get_person_mask(detector.class_names)
    person_scores, other_scores = [], []
    for index, part in enumerate(parts):
        is_empty = not part.dataset.box_count
        fits_people, fits_others = is_empty or part.entry.false_people, is_empty or index == 0
        if fits_people or fits_others:
            score = score_set(detector, _subsample_part(part), on_image)
            person_scores += [score] if fits_people else []
            other_scores += [score] if fits_others else []
    for selected, scores, people in (
        (is_person, person_scores, True),
        (~is_person, other_scores, False),
    ):
        true_positives, false_positives = _collect_scores(scores, people)
        if len(true_positives) and len(false_positives):
            scale_class_logits(
                network,
                np.flatnonzero(selected),
                *fit_platt_scaling(true_positives, false_positives),
            )
    return network


def fit_platt_scaling(true_positives: Array, false_positives: Array) -> tuple[float, float]:
    """The slope and offset that map a score's logit to the log-odds of a true positive."""
    logits = special.logit(np.r_[true_positives, false_positives].clip(max=0.999))
    # Platt's smoothed targets keep the slope finite where the scores separate perfectly.
    smoothed_targets = [
        (len(true_positives) + 1) / (len(true_positives) + 2),
        1 / (len(false_positives) + 2),
    ]
    targets = np.repeat(smoothed_targets, [len(true_positives), len(false_positives)])

    def compute_loss(parameters: Array) -> float:
        calibrated_logits = parameters[0] * logits + parameters[1]
        return float(np.mean(np.logaddexp(0, calibrated_logits) - targets * calibrated_logits))

    slope, offset = optimize.minimize(compute_loss, [1, 0], bounds=[(0.5, 4), (-4, 4)]).x
    return float(slope), float(offset)


@torch.no_grad()
def scale_class_logits(network: Network, class_ids: Array, slope: float, offset: float) -> None:
    assert isinstance(network.head, DirectHead)
    rows = network.head.get_output_rows(class_ids.tolist())[4:]
    for name in network.head.get_class_layer_names():
        weight, bias = network.head.get_submodule(name).parameters()
        weight[rows] *= slope
        bias[rows] = bias[rows] * slope + offset


def _subsample_part(part: Part) -> Part:
    samples = part.dataset.samples
    step = -(-len(samples) // _MAX_IMAGES)
    return part._replace(dataset=replace(part.dataset, samples=samples[::step]))


def _collect_scores(scores: Sequence[SetScore], people: bool) -> list[Array]:
    """The scores of the true and of the false positives that exceed `MAX_SUPPRESSED_SCORE`."""
    results = [result for score in scores for result in score.select_verdicts(people)]
    true_positives = np.concatenate([[], *(result.true_positives for result in results)])
    false_positives = np.concatenate(
        [[], *(values for result in results for values in result.false_positives)]
    )
    return [values[values > MAX_SUPPRESSED_SCORE] for values in (true_positives, false_positives)]
