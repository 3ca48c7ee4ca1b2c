import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from uav_detector.core.boxes import as_boxes, to_xywh
from uav_detector.core.errors import DatasetError
from uav_detector.evaluation.accuracy import score_detections
from uav_detector.evaluation.classes import SharedClasses
from uav_detector.evaluation.matching import find_outside_ignored

from support.samples import build_detections, build_labels

A, B, C, D = ([x, 0, x + 10, 10] for x in (0, 20, 40, 60))


def test_metrics_match_pycocotools():
    rng, truth, predictions = np.random.default_rng(0), [], []
    for _ in range(25):
        count = rng.integers(30)
        corners, class_ids = rng.uniform(0, 400, (count, 2)), rng.integers(3, size=count)
        boxes = np.hstack([corners, corners + np.exp(rng.uniform(2, 5, (count, 1)))])
        truth.append(build_labels(boxes, class_ids))
        rows = rng.integers(max(count, 1), size=2 * count)
        predicted_ids = np.where(rng.random(len(rows)) < 0.8, class_ids[rows], 0)
        predictions.append(
            build_detections(
                boxes[rows] + rng.uniform(-3, 3, (len(rows), 4)),
                rng.random(len(rows)),
                predicted_ids,
            )
        )

    def to_coco_records(frames):
        return [
            {
                "image_id": image,
                "category_id": int(frame.class_ids[row]),
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": 0,
            }
            | ({"score": float(frame.scores[row])} if frames is predictions else {})
            for image, frame in enumerate(frames)
            for row, box in enumerate(to_xywh(frame.boxes).tolist())
        ]

    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(25)],
        "categories": [{"id": i} for i in range(3)],
        "annotations": [{**record, "id": i} for i, record in enumerate(to_coco_records(truth), 1)],
    }
    reference.createIndex()
    oracle = COCOeval(reference, reference.loadRes(to_coco_records(predictions)), "bbox")
    oracle.evaluate()
    oracle.accumulate()
    oracle.summarize()
    accuracy = score_detections(predictions, truth, "abc")
    metrics = [
        accuracy.overall.map50_95,
        accuracy.overall.map50,
        *(row.map50_95 for row in accuracy.by_size.values()),
    ]
    assert metrics == pytest.approx(oracle.stats[[0, 1, 3, 4, 5]], abs=1e-6)


def test_precision_recall_and_best_threshold_match_known_values():
    accuracy = score_detections(
        [build_detections([A, D, B, D], [0.9, 0.7, 0.455, 0.2])],
        [build_labels([A, B, C])],
        ["a"],
        0.5,
    )
    row = accuracy.overall
    assert (row.precision, row.recall, row.f1) == pytest.approx((1 / 2, 1 / 3, 0.4))
    assert 0.2 < accuracy.best_confidence <= 0.45


def test_no_detections_score_zero():
    assert score_detections([build_detections([])], [build_labels([A])], ["a"]).overall.map50 == 0


def test_a_box_half_inside_the_ignored_regions_is_dropped():
    regions = as_boxes([[0, 0, 3, 10], [2, 0, 5, 10], [20, 0, 24, 10], [20, 0, 24, 10]])
    assert find_outside_ignored(as_boxes([A, B, C]), regions).tolist() == [False, True, True]


def test_visdrone_protocol_weights_classes_by_images_and_uses_every_point():
    truth = [build_labels([A, B], [0, 1]), build_labels([A, B, C], 0, ignored=[C])]
    predictions = [build_detections([D, A], [0.9, 0.8]), build_detections([A, C], [0.7, 0.95])]
    accuracy = score_detections(predictions, truth, "ab", protocol="visdrone")
    # Class a has 3 objects in 2 images. By score, its detections are one false and two true
    # positives.
    assert accuracy.by_class["a"].map50 == pytest.approx(2 / 3 * 2 / 3)
    assert accuracy.overall.map50 == pytest.approx((2 * 4 / 9 + 0) / 3)
    assert accuracy.protocol == "visdrone"


def test_classes_match_by_name_and_group():
    shared = SharedClasses(["pedestrian", "people", "car"], ["Car", "person", "dog"])
    names, model_ids, truth_ids = shared.names, shared.model_ids, shared.truth_ids
    assert (names, model_ids.tolist(), truth_ids.tolist()) == (
        ["person", "car"],
        [0, 0, 1],
        [1, 0, -1],
    )
    with pytest.raises(DatasetError, match="none in common"):
        SharedClasses(["person"], ["dog"])
