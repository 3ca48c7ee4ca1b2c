"""The second-stage classifier: which boxes it rescores, and the crops that it receives."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_detector import Detector
from uav_detector.core.card import VERIFIER_CROP_SIZE
from uav_detector.evaluation.stress import enlarge_samples
from uav_detector.frame import Frame
from uav_detector.inference.backends.base import Backend, BackendInfo
from uav_detector.inference.image_ops import normalize_contrast
from uav_detector.inference.verification import (
    CROP_BUDGET,
    extract_crop,
    get_crop_budget,
    verify_boxes,
)
from uav_detector.pipeline import Pipeline, PipelineConfig

from support.fake import CAR, PEOPLE, target_frame
from support.samples import build_detections

NO_PERSON_CLASS, FIRST_IS_PERSON = np.zeros(3, bool), np.arange(3) == 0


class FakeVerifier(Backend):
    """Returns a constant score for each class, and records the batch sizes."""

    def __init__(self, *scores, device="cpu"):
        self.scores, self.batches = np.array(scores, np.float32)[:, None], []
        self.identity = BackendInfo("none", device, "fp32")

    def run_batch(self, frames, min_score=0.0):
        assert frames.dtype == np.uint8 and frames.shape[1:] == (
            VERIFIER_CROP_SIZE,
            VERIFIER_CROP_SIZE,
            1,
        )
        self.batches.append(len(frames))
        return [(np.zeros((4, 1)), self.scores)] * len(frames)


class ScaledNetwork(Backend):
    """Wraps `network` and multiplies its scores by `factor`."""

    def __init__(self, network, factor):
        self.network, self.factor, self.identity = network, factor, network.identity

    def run_batch(self, frames, min_score=0.0):
        return [(boxes, self.factor * scores) for boxes, scores in self.network.run_batch(frames)]


def compute_verified_scores(verifier, candidates, crop_budget=CROP_BUDGET):
    """The scores after verification on `target_frame`, whose people are upright."""
    return verify_boxes(verifier, target_frame(), crop_budget, FIRST_IS_PERSON, candidates).scores


def test_the_verifier_can_raise_a_box_past_the_confidence_or_drop_it(fake):
    frame, first = target_frame(), ScaledNetwork(fake.forward, 0.5)
    assert Detector.from_backend(first, fake.card, confidence=0.42)(frame).boxes.tolist() == [CAR]
    kept = Detector.from_backend(first, fake.card, FakeVerifier(1.0, 0.1, 0.0), confidence=0.42)(
        frame
    )
    assert sorted(kept.boxes.tolist()) == PEOPLE
    assert kept.scores == pytest.approx(0.4**0.5, abs=1e-3)


def test_the_verifier_lowers_a_score_by_less_than_a_quarter():
    assert (
        0.45 < compute_verified_scores(FakeVerifier(0.0), build_detections(PEOPLE[0], 0.6))[0] < 0.5
    )


@pytest.mark.parametrize(
    ("verifier_score", "person", "vehicle"), [(1.0, 0.7, 0.607), (0.36, 0.42, 0.447)]
)
def test_the_verifier_has_a_lower_weight_for_a_vehicle(verifier_score, person, vehicle):
    candidates = build_detections([PEOPLE[0]] * 2, 0.49, [0, 1])
    assert compute_verified_scores(
        FakeVerifier(verifier_score, verifier_score), candidates
    ) == pytest.approx([person, vehicle], abs=1e-3)


def test_a_high_score_box_uses_none_of_the_crop_budget():
    verifier, candidates = FakeVerifier(0.49), build_detections([PEOPLE[0]] * 2, [0.9, 0.36])
    assert compute_verified_scores(verifier, candidates, 1) == pytest.approx([0.9, 0.42])
    assert verifier.batches == [1]


# The default confidences of the released models that have a verifier.
@pytest.mark.parametrize("confidence", [0.41, 0.52])
def test_the_verifier_could_not_have_dropped_a_box_that_it_skips(confidence):
    verifier, candidates = (
        FakeVerifier(0.0),
        build_detections([PEOPLE[0]] * 30, np.linspace(0.9, 0.61, 30)),
    )
    scores = compute_verified_scores(verifier, candidates)
    assert 0 < verifier.batches[0] < 30
    assert scores[-verifier.batches[0]] > confidence


@pytest.mark.parametrize(("factor", "batch_sizes"), [(0.25, []), (0.5, [3])])
def test_tracking_verifies_no_boxes_that_cannot_be_reported(fake, factor, batch_sizes):
    verifier = FakeVerifier(1.0, 1.0, 1.0)
    detector = Detector.from_backend(ScaledNetwork(fake.forward, factor), fake.card, verifier)
    result = Pipeline(PipelineConfig(detector)).process(Frame(target_frame(), is_black_hot=False))
    assert (len(result.raw_detections), len(result.detections)) == (3, sum(batch_sizes))
    assert verifier.batches == batch_sizes


def test_only_the_top_boxes_are_verified_and_the_rest_keep_their_scores():
    candidates = build_detections([PEOPLE[0]] * 4, [0.16, 0.64, 0.01, 0.36])
    assert compute_verified_scores(FakeVerifier(0.49), candidates, 2) == pytest.approx(
        [0.16, 0.56, 0.01, 0.42]
    )
    assert compute_verified_scores(FakeVerifier(0.49), candidates)[2] == pytest.approx(0.01)
    assert not len(compute_verified_scores(FakeVerifier(0.49), candidates[:0]))


class UprightOnlyVerifier(FakeVerifier):
    """Returns its scores for a body whose broad end is at the top, and 0 for any other."""

    def run_batch(self, frames, min_score=0.0):
        self.batches.append(len(frames))
        bodies = np.abs(frames[..., 0] - frames[:, :1, :1, 0].astype(int)) > 60
        return [(np.zeros((4, 1)), self.scores * self.is_upright(body)) for body in bodies]

    @staticmethod
    def is_upright(body):
        rows, columns = np.nonzero(body)
        return np.ptp(rows) > 2.2 * np.ptp(columns) and rows.mean() < rows.min() + np.ptp(rows) / 2


def draw_lying_body(degrees, level=220):
    """A frame with a wedge at that angle from upright, and its box."""
    rotation = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    corners = np.array([(-7, -20), (7, -20), (2, 20), (-2, 20)]) @ rotation.T + 100
    frame = cv2.fillPoly(np.full((200, 200), 120, np.uint8), [corners.round().astype(int)], level)
    return frame, [*corners.min(0), *corners.max(0)]


@pytest.mark.parametrize("level", [20, 220])
@pytest.mark.parametrize("degrees", [45, 70, 90, 135, -45, -90, -120])
def test_the_crop_of_a_lying_person_is_rotated_upright(degrees, level):
    frame, box = draw_lying_body(degrees, level)
    verifier, candidates = UprightOnlyVerifier(0.8), build_detections(box, 0.25)
    assert verify_boxes(
        verifier, frame, CROP_BUDGET, FIRST_IS_PERSON, candidates
    ).scores == pytest.approx(0.32 * 2**0.5)
    assert verify_boxes(verifier, frame, CROP_BUDGET, NO_PERSON_CLASS, candidates).scores < 0.25
    assert verifier.batches == [2, 1]


@pytest.mark.parametrize(
    ("degrees", "verifier_score", "is_detected"),
    [(90, 0.99, True), (90, 0.9, False), (0, 0.99, False)],
)
def test_only_a_high_verifier_score_overrides_the_low_score_of_a_lying_person(
    degrees, verifier_score, is_detected
):
    frame, box = draw_lying_body(degrees)
    scores = verify_boxes(
        FakeVerifier(verifier_score),
        frame,
        CROP_BUDGET,
        FIRST_IS_PERSON,
        build_detections(box, 0.1),
        0.5,
    ).scores
    assert (scores[0] > 0.5) == is_detected


def test_a_lying_person_is_verified_before_a_box_with_a_lower_attainable_score():
    frame, box = draw_lying_body(90)
    verified = verify_boxes(
        FakeVerifier(1.0), frame, 2, FIRST_IS_PERSON, build_detections([PEOPLE[0], box], [0.2, 0.1])
    )
    assert verified.scores == pytest.approx([0.2, 0.1**0.25])


@pytest.mark.parametrize(
    ("degrees", "verified_count", "batch", "score"), [(0, 5, 5, 0.5), (90, 2, 4, 0.5**0.5)]
)
def test_a_lying_person_uses_two_crops(degrees, verified_count, batch, score):
    frame, box = draw_lying_body(degrees)
    verifier = FakeVerifier(1.0)
    verified = verify_boxes(verifier, frame, 5, FIRST_IS_PERSON, build_detections([box] * 6, 0.25))
    assert verified.scores == pytest.approx(
        [score] * verified_count + [0.25] * (6 - verified_count)
    )
    assert verifier.batches == [batch]


@pytest.mark.parametrize(
    ("size", "tiles", "crop_budget"), [(256, 1, 32), (640, 1, 32), (1280, 1, 64), (640, 4.5, 144)]
)
def test_a_larger_frame_has_a_larger_crop_budget(size, tiles, crop_budget):
    assert get_crop_budget(size, tiles) == crop_budget


@pytest.mark.parametrize(("device", "last"), [("cpu", 3), ("cuda:0", 8)])
def test_a_gpu_gets_few_sizes_of_batch(device, last):
    verifier, candidates = (
        FakeVerifier(0.49, device=device),
        build_detections([PEOPLE[0]] * (CROP_BUDGET + 3), 0.64),
    )
    assert compute_verified_scores(verifier, candidates, 100) == pytest.approx(0.56)
    assert verifier.batches == [CROP_BUDGET, last]


@given(st.integers(3, 120), st.integers(0, 300), st.floats(-3.2, 3.2), st.sampled_from([1, 3]))
def test_a_crop_is_centred_and_to_scale_at_any_size(half, left, angle, channels):
    image = np.zeros((601, 803, channels), np.uint8)
    image[300 - half : 300 + half, 150 + left : 150 + left + 2 * half] = 255
    crop = extract_crop(image, np.array([150.0 + left + half, 300]), 4 * half, angle)
    coverage = crop.reshape(VERIFIER_CROP_SIZE, VERIFIER_CROP_SIZE, -1)[..., 0] / 255
    assert coverage.mean() == pytest.approx(0.25, abs=0.02)
    centroid = (np.indices(coverage.shape) * coverage).sum((1, 2)) / coverage.sum()
    assert centroid == pytest.approx((VERIFIER_CROP_SIZE - 1) / 2, abs=1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 2)])
def test_a_box_that_fills_a_very_narrow_frame_is_verified(shape):
    candidates = build_detections([0, 0, *shape[::-1]], 0.64)
    assert verify_boxes(
        FakeVerifier(0.49), np.zeros(shape, np.uint8), 2, FIRST_IS_PERSON, candidates
    ).scores == pytest.approx(0.56)


def test_contrast_normalization_removes_gain_and_offset():
    bright = np.random.default_rng(0).integers(
        256, size=(VERIFIER_CROP_SIZE, VERIFIER_CROP_SIZE), dtype=np.uint8
    )
    difference = normalize_contrast(bright).astype(int) - normalize_contrast(bright // 2 + 20)
    assert np.abs(difference).max() <= 6
    assert (normalize_contrast(np.zeros_like(bright)) == 128).all()


def test_a_verified_model_gives_the_same_boxes_at_any_lower_confidence(released_detector, hit_uav):
    detector = released_detector.with_filter(0.7)
    first_stage = Detector.from_backend(detector.forward, detector.card, confidence=0.7)
    kept_count = first_stage_count = 0
    for sample in hit_uav.samples[::24]:
        image = enlarge_samples(sample, 2).load_image()
        kept, unfiltered = detector(image), detector.with_filter(0.05)(image)
        assert kept.boxes == pytest.approx(unfiltered.boxes[unfiltered.scores >= 0.7], abs=0.01)
        kept_count += len(kept)
        first_stage_count += len(first_stage(image))
    # Boxes that only the verifier raises past 0.7 are the ones that an early cut would lose.
    assert kept_count > first_stage_count > 0
