"""The shipped weights on real validation images."""

import numpy as np
import pytest

from uav_detector import Detector
from uav_detector.core.model_files import find_model
from uav_detector.evaluation.accuracy import SCORING_CONFIDENCE, score_detections
from uav_detector.evaluation.dataset_run import evaluate_dataset
from uav_detector.evaluation.stress import build_mosaic, simulate_raw_counts
from uav_detector.imaging.conversion import to_model_input
from uav_detector.imaging.files import read_image, read_image_size

pytestmark = pytest.mark.slow


def compute_map50(name, images, truth, limit=500):
    detector = Detector(name, SCORING_CONFIDENCE, max_detections=limit)
    detections = [detector(image) for image in images]
    return (
        100 * score_detections(detections, truth, detector.class_names, limit=limit).overall.map50
    )


@pytest.mark.parametrize(
    ("name", "precision", "data", "min_map50"),
    [
        ("g-yolo", "fp32", "hit_uav", 91),
        ("l-yolo", "fp32", "visdrone", 35.3),
        ("nano-infrared", "fp32", "hit_uav", 90.3),
        ("nano-infrared", "int8", "hit_uav", 89.9),
        ("nano-visible", "fp32", "visdrone", 36.5),
        ("nano-visible", "int8", "visdrone", 36.5),
    ],
)
def test_accuracy_matches_the_model_card(name, precision, data, min_map50, request):
    setting = "fp32" if precision == "fp32" else "auto"
    detector = Detector(name, backend="onnxruntime", device="cpu", precision=setting)
    if detector.identity.precision != precision:
        pytest.skip("needs AVX2")
    accuracy = evaluate_dataset(detector, request.getfixturevalue(data)).accuracy
    card_map50 = detector.card.scores["val" if precision == "fp32" else "val int8"]["map50"]
    assert 100 * accuracy.overall.map50 == pytest.approx(card_map50, abs=0.1)
    assert card_map50 >= min_map50
    if name == "g-yolo":  # the other models' confidences are selected on several sets
        assert accuracy.best_confidence == pytest.approx(detector.confidence, abs=0.011)


def test_the_infrared_card_keeps_its_field_and_test_scores():
    scores = find_model("infrared").card.scores
    assert scores["pop-f16 int8"]["ap"] >= 61 and scores["asl-tid int8"]["ap"] >= 40
    assert scores["test int8"]["map50"] >= 91


def test_search_visible_keeps_its_accuracy_on_a_sample(visdrone):
    search, nano = (find_model(name).card.scores for name in ("search-visible", "visible"))
    assert search["sard"]["ap"] >= 59 and search["manipal"]["ap"] >= 82
    assert nano["sard int8"]["ap"] >= 28 and nano["manipal int8"]["ap"] >= 75
    samples = visdrone.samples[::14]  # each takes about a second
    images, truth = [read_image(s.path) for s in samples], [s.labels for s in samples]
    assert compute_map50("search-visible", images, truth) >= 42.5


def test_search_infrared_keeps_its_accuracy_on_raw_counts(hit_uav):
    search, nano = (find_model(name).card.scores for name in ("search-infrared", "infrared"))
    assert search["pop-f16"]["ap"] >= 66 > nano["pop-f16"]["ap"]
    assert search["val"]["map50"] >= 85
    samples, rng = hit_uav.samples[::4], np.random.default_rng(0)  # the frames of that score
    raw = (simulate_raw_counts(to_model_input(read_image(s.path), 1), rng) for s in samples)
    map50 = compute_map50("search-infrared", raw, [s.labels for s in samples])
    assert map50 > search["val"]["map50"] - 2


@pytest.mark.parametrize("name", ["g-yolo", "nano-infrared"])
def test_raw_counts_score_within_two_points(hit_uav, name):
    rng = np.random.default_rng(0)
    raw = (simulate_raw_counts(to_model_input(read_image(s.path), 1), rng) for s in hit_uav.samples)
    card_map50 = find_model(name).card.scores["val"]["map50"]
    assert compute_map50(name, raw, [s.labels for s in hit_uav.samples]) > card_map50 - 2


def test_tiling_keeps_the_accuracy_of_single_images(visdrone):
    samples = [s for s in visdrone.samples if read_image_size(s.path)[:2] == (1360, 765)][::3][:32]
    images, truth = [read_image(s.path) for s in samples], [s.labels for s in samples]
    mosaics, mosaic_labels = zip(
        *(build_mosaic(images[i : i + 4], truth[i : i + 4]) for i in range(0, 32, 4)), strict=True
    )
    assert compute_map50("visible", mosaics, mosaic_labels, 4 * 500) >= 0.95 * compute_map50(
        "visible", images, truth
    )
