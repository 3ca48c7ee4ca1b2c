import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Dataset, Provenance, Sample
from uav_detector.datasets.mix import Part
from uav_detector.datasets.public.catalogue import load_known_regions
from uav_detector.evaluation.accuracy import score_detections
from uav_detector.evaluation.assessment import assess_detections
from uav_detector.evaluation.field import best_confidence, compute_fitness, score_set_detections
from uav_detector.evaluation.stress import enlarge_samples, transpose_sample
from uav_detector.imaging.radiometric import read_counts

from support.samples import build_detections, build_labels

NAMES, BOX, APART = ("person", "vehicle"), [0, 0, 10, 20], [50, 50, 60, 70]


def score_frames(results, truth, names=("person",), **options):
    samples = [Sample(Path(), frame_labels) for frame_labels in truth]
    dataset = Dataset(Provenance("set", "", ""), "val", names, samples)
    return score_set_detections(results, NAMES, Part.from_dataset(dataset, **options))


def test_a_class_that_a_set_does_not_label_is_no_false_alarm():
    results = [build_detections([BOX, APART], [0.4, 0.9], [0, 1])]
    result = assess_detections("", lambda: results, NAMES, [build_labels(BOX)], ["person"], 0.3)
    assert (result.accuracy.overall.precision, result.false_alarms) == (1, 0)
    assert result.warnings == ["not scored, since the truth does not label it: vehicle"]
    assert (
        assess_detections(
            "", lambda: results, NAMES, [build_labels(BOX)], NAMES, 0.3
        ).accuracy.overall.precision
        == 0.5
    )


def test_average_precision_is_cocos():
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 300, (6, 20, 2))
    truth = [build_labels(np.c_[c, c + 20], rng.integers(2, size=20)) for c in corners]
    results = [
        build_detections(t.boxes + rng.normal(0, 3, (20, 4)), rng.random(20), t.class_ids)
        for t in truth
    ]
    average_precision = score_frames(results, truth, NAMES).compute_average_precision()
    assert (
        0.2
        < average_precision
        == pytest.approx(score_detections(results, truth, NAMES).overall.map50, abs=1e-4)
    )


def test_a_loose_box_matches_at_the_iou_of_its_set():
    results, truth = [build_detections([0, 0, 20, 30])], [build_labels(BOX)]
    assert [score_frames(results, truth, iou=iou).summary(0.5)["ap"] for iou in (0.5, 0.25)] == [
        0,
        100,
    ]


def test_false_alarms_on_backgrounds_raise_the_confidence_and_lower_the_merit():
    people = score_frames(
        [build_detections(BOX, s) for s in [0.8] * 19 + [0.305]], [build_labels(BOX)] * 20
    )
    empty = score_frames(
        [build_detections(APART, 0.405, 1), Detections.empty()], [build_labels([])] * 2, ()
    )
    assert empty.summary(0.3)["false_alarms_per_empty_frame"] == 0.5
    assert best_confidence([people]) <= 0.3 and best_confidence([people, empty]) == 0.41
    assert compute_fitness([people, empty], 0.3) == pytest.approx(0.9)


def test_the_few_people_at_brighton_beach_leave_it_a_measure_of_false_alarms():
    photos = [f"images/DJI_{number:04}.JPG" for number in range(18, 36)]
    truth = [
        build_labels(load_known_regions("brighton-beach", photo, "person")) for photo in photos
    ]
    beach = score_frames([Detections.empty()] * 18, truth)
    assert (beach.verdicts.objects, beach.tally.empty_images) == (17, 11)
    assert beach.is_background


@pytest.mark.parametrize("change", [transpose_sample, lambda sample: enlarge_samples(sample, 4)])
def test_labels_follow_a_turn_or_a_zoom(tmp_path, change):
    image = np.zeros((200, 320), np.uint8)
    image[170:190, 40:50] = 255
    cv2.imwrite(str(tmp_path / "a.png"), image)
    sample = change(Sample(tmp_path / "a.png", build_labels([40, 170, 50, 190])))
    x, y, width, height = cv2.boundingRect((sample.load_image() > 127).astype(np.uint8))
    assert sample.labels.boxes.tolist() == [[x, y, x + width, y + height]] != [[40, 170, 50, 190]]


def test_a_missing_set_comes_with_its_download_command(tmp_path, run_expecting_error):
    assert "data download asl-tid" in run_expecting_error("field", "--data", tmp_path)


@pytest.mark.parametrize("shape", [(32, 40), (16, 20)])
def test_the_counts_in_a_dji_jpeg_are_read(tmp_path, shape):
    counts = np.arange(7000, 7000 + shape[0] * shape[1], dtype="<u2").reshape(shape)
    halves = [half.tobytes() for half in np.split(counts, 2)]
    extra = b"".join(b"\xff\xe3" + (len(half) + 2).to_bytes(2, "big") + half for half in halves)
    Image.new("RGB", (40, 32)).save(file := io.BytesIO(), "JPEG", extra=extra)
    (tmp_path / "a.jpg").write_bytes(file.getvalue())
    assert np.array_equal(read_counts(tmp_path / "a.jpg"), counts)


def test_the_confidence_is_the_lowest_within_the_limit_on_false_people():
    false_scores = [0.155, 0.255, 0.355, 0.455, 0.555] + [0.01] * 5
    results = [build_detections([BOX, APART], [0.3, score]) for score in false_scores]
    people = score_frames(results, [build_labels(BOX)] * 10, false_people=0.3)
    assert best_confidence([people]) == 0.26
    assert people.summary(0.26)["false_people_per_frame"] == 0.3
    # A false vehicle does not count, so this set halves the mean.
    empty = score_frames(
        [build_detections(APART, 0.9, 1)], [build_labels([])], (), false_people=0.3
    )
    assert best_confidence([people, empty]) == 0.1
