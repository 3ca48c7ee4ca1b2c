"""Models, reviews and summaries that an earlier release wrote."""

import csv
import json
import shutil

import cv2
import numpy as np
import pytest

from uav_detector import Detector
from uav_detector.core.machine import get_max_int8_weight_bits
from uav_detector.core.outputs import OutputFiles
from uav_detector.imaging.files import read_image

from support import cards
from support.fake import FAKE
from support.incidents import read_features, read_lines, replay, write_strip
from support.released import RELEASED, RELEASED_MODEL, generate_frames
from support.samples import write_yolo_set

REPLAY = RELEASED / "replay-1"
RECORDED_DETECTIONS = json.loads(RELEASED_MODEL.with_name("detections.json").read_text())
BOX_TOLERANCE = 0.05
# Recorded with OpenCV 5. OpenCV 4 interpolates the verifier's crops differently.
SCORE_TOLERANCE = 0.02 if cv2.__version__.startswith("4.") else 0.002


@pytest.fixture(scope="module", params=["onnxruntime-fp32", "onnxruntime-int8", "torch-fp32"])
def detector(request):
    backend, precision = request.param.split("-")
    if backend == "torch":
        pytest.importorskip("torch")
    if precision == "int8" and not get_max_int8_weight_bits():
        pytest.skip("needs AVX2")
    setting = "auto" if precision == "int8" else precision
    detector = Detector(RELEASED_MODEL, backend=backend, device="cpu", precision=setting)
    assert (detector.identity.backend, detector.identity.precision) == (backend, precision)
    return detector


def assert_detections_match(detector, image, expected_rows):
    """Rows are paired by their boxes, since near-equal scores may swap their order."""
    detections = detector(image)
    class_names, scores, *coordinates = zip(*expected_rows, strict=True)
    errors = np.abs(np.transpose(coordinates)[:, None] - detections.boxes).max(2)
    assert errors.min(1).max() < BOX_TOLERANCE
    matched_rows = errors.argmin(1)
    matched = detections[matched_rows]
    assert tuple(detector.class_names[index] for index in matched.class_ids) == class_names
    assert matched.scores == pytest.approx(scores, abs=SCORE_TOLERANCE)
    unmatched_scores = np.delete(detections.scores, matched_rows)
    assert (unmatched_scores < detector.confidence + SCORE_TOLERANCE).all()


def test_a_released_model_gives_its_recorded_detections_on_generated_frames(detector):
    frames = generate_frames()
    for name, rows in RECORDED_DETECTIONS[detector.identity.precision]["generated"].items():
        assert_detections_match(detector, frames[name], rows)


def test_a_released_model_gives_its_recorded_detections_on_real_frames(detector, hit_uav):
    paths = {sample.path.name: sample.path for sample in hit_uav.samples}
    for name, rows in RECORDED_DETECTIONS[detector.identity.precision]["hit-uav"].items():
        assert_detections_match(detector, read_image(paths[name]), rows)


def read_csv_rows(output_directory):
    with (output_directory / "sightings.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_released_review_keeps_every_decision_and_note(run, tmp_path):
    command = ("sightings", REPLAY / "sightings.jsonl", "--out")
    assert run(*command, tmp_path / "all")[::2] == (0, "")
    assert sorted(row["id"] for row in read_csv_rows(tmp_path / "all")) == ["1", "2"]

    assert run(*command, tmp_path / "reviewed", "--review", REPLAY / "review.json")[::2] == (0, "")
    (row,) = read_csv_rows(tmp_path / "reviewed")
    assert (row["id"], row["review"], row["note"]) == ("1", "confirmed", 'red coat, "Zoë"')
    assert (float(row["latitude"]), float(row["longitude"])) == (-41.29956785, 174.80035855)
    assert (row["class"], row["frames"], row["error_radius_m"]) == ("person", "6", "4.37")


def test_a_released_review_gives_training_labels(run, tmp_path):
    card = cards.write_survey(tmp_path / "card")
    options = ("--review", REPLAY / "review.json", "--labels-from", card, "--out", tmp_path / "out")
    assert run("sightings", REPLAY / "sightings.jsonl", *options)[0] == 0
    (path,) = (tmp_path / "out/labels/infrared").rglob("*.json")
    annotations = json.loads(path.read_text())["annotations"]
    assert len([row for row in annotations if not row.get("iscrowd")]) == 1


def test_a_released_result_refuses_labels_from_another_card(run_expecting_error, tmp_path):
    for index in range(12):
        cards.write_photo(tmp_path / f"card/DJI_{index:04d}_T.JPG", index, 100, 100, 0)
    options = ("--review", REPLAY / "review.json", "--labels-from", tmp_path / "card")
    line = run_expecting_error("sightings", REPLAY, *options, "--out", tmp_path / "out")
    assert "does not show person" in line


def test_a_released_result_keeps_its_ids_lines_and_review_after_an_append(run, tmp_path):
    out = shutil.copytree(REPLAY, tmp_path / "out")
    with OutputFiles(out) as outputs:  # a release also wrote this record
        outputs.register_files("summary.json", "sightings.jsonl", "detections.jsonl")
    assert replay(write_strip(tmp_path / "card", 1, 3500), out, append=True).summary["frames"] == 15
    assert run("sightings", out, "--review", REPLAY / "review.json")[0] == 0
    rows = read_features(out)
    assert {key: row["review"] for key, row in rows.items()} == {
        1: "confirmed",
        2: "reopened",
        3: "",
    }
    assert rows[1]["latitude"] == -41.29956785
    assert read_lines(out)[:12] == read_lines(REPLAY)


def list_key_types(value, path=""):
    """Each path in a JSON value with its type. A null has no type, since any value may fill it."""
    if isinstance(value, dict | list):
        yield path, type(value).__name__
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from list_key_types(child, f"{path}/{key}")
    else:
        yield path, None
        if value is not None:
            yield path, "number" if type(value) in (int, float) else type(value).__name__


def assert_summary_is_compatible(released_path, output_directory, equal_keys):
    """A program that reads the released summary can read the one in `output_directory`."""
    released, current = (
        json.loads(path.read_text()) for path in (released_path, output_directory / "summary.json")
    )
    current_types = set(list_key_types(current))
    current_types |= {(path, None) for path, _ in current_types}
    assert set(list_key_types(released)) - current_types == set()
    keys = ("format_version", "bag", "topic", "complete", "frames", "detections", *equal_keys)
    assert {key: current[key] for key in keys} == {key: released[key] for key in keys}


def test_the_summary_of_a_card_keeps_every_released_key(run, tmp_path):
    card = cards.write_survey(tmp_path / "card")
    assert run("replay", card, "--out", tmp_path / "out", "--model", FAKE)[0] == 0
    assert_summary_is_compatible(REPLAY / "summary.json", tmp_path / "out", ["sightings"])


def test_the_summary_of_a_scored_bag_keeps_every_released_key(run, tmp_path):
    dataset = write_yolo_set(tmp_path / "dataset", 4, ("person", "vehicle"))
    assert run("data", "to-bag", dataset, "--split", "all", "--out", tmp_path / "bag")[0] == 0
    options = ("--out", tmp_path / "out", "--model", RELEASED_MODEL, "--compare", FAKE)
    assert run("replay", tmp_path / "bag", *options)[0] == 0
    assert_summary_is_compatible(REPLAY / "summary-scored.json", tmp_path / "out", ["truth"])
