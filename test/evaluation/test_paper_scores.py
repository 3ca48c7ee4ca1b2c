"""`uav-detector reproduce` on the shipped models."""

import json

import pytest

from uav_detector.imaging.files import encode_image
from uav_detector.imaging.scene import draw_probe_frame


def write_hit_uav_test_split(root):
    (root / "annotations").mkdir(parents=True)
    (root / "test").mkdir()
    (root / "test" / "a.png").write_bytes(encode_image(draw_probe_frame(), ".png"))
    boxes = ([282, 303, 76, 34], [20, 400, 76, 34])  # the drawn car, and empty ground
    content = {
        "categories": [{"id": 1, "name": "Car"}],
        "images": [{"id": 0, "filename": "a.png"}],
        "annotation": [{"image_id": 0, "category_id": 1, "bbox": box} for box in boxes],
    }
    (root / "annotations" / "test.json").write_text(json.dumps(content))


def test_missing_datasets_give_download_instructions(tmp_path, run_expecting_error):
    message = run_expecting_error("reproduce", "--datasets", tmp_path)
    assert f"data download hit-uav --out {tmp_path / 'hit-uav'}" in message
    assert "VisDrone2019-DET-val" in message and str(tmp_path / "visdrone") in message


def test_scores_match_evaluate_and_are_printed_beside_the_paper(tmp_path, run):
    dataset = tmp_path / "hit-uav"
    write_hit_uav_test_split(dataset / "normal_json")
    status, output, errors = run("reproduce", "--datasets", tmp_path)
    assert status == 0 and "cannot score l-yolo" in errors and "Scoring g-yolo" in errors
    measured, published = (line.split()[-5:] for line in output.splitlines()[3:5])
    assert published == ["91.4", "89.7", "97.2", "87.4", "87.1"]
    expected = json.loads(
        run("evaluate", dataset, "--model", "g-yolo", "--split", "test", "--json")[1]
    )
    assert float(measured[0]) == pytest.approx(expected["map50"], abs=0.06)
    assert measured[1:4] == ["-", measured[0], "-"] and expected["map50"] > 0
    assert "Not comparable: the paper's split has 571 images" in output


def test_ablation_options_need_a_paper_and_an_output_directory(tmp_path, run_expecting_error):
    assert "need a paper" in run_expecting_error("reproduce", "--data", tmp_path)
    assert "needs --out" in run_expecting_error("reproduce", "g-yolo")
