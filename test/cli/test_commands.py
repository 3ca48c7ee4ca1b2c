import json
import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from uav_detector.cli.main import COMMANDS
from uav_detector.core.model_files import list_shipped_models
from uav_detector.imaging.files import encode_image, read_image
from uav_detector.imaging.video import VideoReader, VideoWriter
from uav_detector.inference.backends.gpu import list_gpus
from uav_detector.inference.detector import Detector

from support.bags import create_drifting_frame
from support.fake import CAR, FAKE, PEOPLE, target_frame


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(run, capfd, command):
    if command in ("train", "export", "import", "reproduce"):
        pytest.importorskip("torch")
    with pytest.raises(SystemExit, match="0"):
        run(command, "--help")
    assert f"uav-detector {command}" in capfd.readouterr().out


def test_detect_skips_a_corrupt_image_in_a_directory(tmp_path, run):
    for name in ("été 10.PNG", "été 2.png", "été 2.jpg"):
        (tmp_path / name).write_bytes(encode_image(target_frame(), ".png"))
    (tmp_path / "bad.jpg").write_text("no")
    status, _, errors = run("detect", tmp_path, "--model", FAKE, "--out", tmp_path / "out")
    assert status == 1 and "bad.jpg" in errors
    lines = [
        json.loads(line)
        for line in (tmp_path / "out" / "detections.jsonl").read_text().splitlines()
    ]
    assert [line["source"][-6:] for line in lines] == [" 2.jpg", " 2.png", "10.PNG"]
    assert all(len(line["detections"]) == 3 for line in lines)
    assert [read_image(path).shape for path in (tmp_path / "out" / "annotated").iterdir()] == [
        (512, 640, 3)
    ] * 3


def test_detect_on_a_video_tracks(tmp_path, run):
    with closing(VideoWriter(tmp_path / "a.mp4", 10)) as video:
        for index in range(5):
            video.write(cv2.cvtColor(create_drifting_frame(index), cv2.COLOR_GRAY2BGR))
    status, printed, _ = run("detect", tmp_path / "a.mp4", "--model", FAKE, "--classes", "vehicle")
    assert (
        status == 0
        and [json.loads(line)["detections"][0]["id"] for line in printed.splitlines()] == [1] * 5
    )
    run("detect", tmp_path / "a.mp4", "--model", FAKE, "--out", tmp_path)
    assert len(list(VideoReader(tmp_path / "annotated.mp4"))) == 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("detect missing.jpg", "does not exist"),
        ("detect junk.jpg", "not a readable"),
        ("detect cut.png", "truncated"),
        ("detect junk.mp4", "playable video"),
        ("detect empty", "holds no images"),
        ("detect good.png --model junk.onnx", "not an ONNX model"),
        ("detect good.png --model missing", "shipped models are"),
        ("evaluate empty", "not a dataset"),
        ("evaluate missing", "does not exist"),
        ("replay junk.mp4 --out out", "playable video"),
        ("replay empty --out out", "not a bag"),
        ("sightings junk.jpg --out out", "not a sightings file"),
        (f"build-engine infrared --gpu {len(list_gpus())}", "the NVIDIA driver lists"),
        ("fly", "no command"),
    ],
)
def test_invalid_input_prints_one_error_line(
    tmp_path, monkeypatch, run_expecting_error, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    good = encode_image(target_frame(), ".png")
    files = {
        "good.png": good,
        "cut.png": good[:9999],
        **dict.fromkeys(("junk.jpg", "junk.mp4", "junk.onnx"), b"junk" * 99),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert cause in run_expecting_error(*arguments.split())


def test_info(run):
    card = json.loads(run("info", "g-yolo", "--json")[1])
    assert card["parameters"] == pytest.approx(0.8e6, rel=0.1) and card["gflops"] == pytest.approx(
        3.7, rel=0.1
    )


def test_evaluate_names_its_protocol_and_writes_a_report(tmp_path, run):
    data = tmp_path / "set"
    for name in ("images", "labels"):
        (data / name).mkdir(parents=True)
    (data / "classes.txt").write_text("person\ncar")
    rows = "".join(
        f"{class_id} {(x1 + x2) / 1280} {(y1 + y2) / 1024} {(x2 - x1) / 640} {(y2 - y1) / 512}\n"
        for class_id, (x1, y1, x2, y2) in zip((0, 0, 1), (*PEOPLE, CAR), strict=True)
    )
    for index in range(10):
        image = encode_image(np.maximum(target_frame(), 50 + index), ".png")
        (data / "images" / f"{index}.png").write_bytes(image)
        (data / "labels" / f"{index}.txt").write_text(rows)
    options = ("--model", FAKE, "--protocol", "visdrone", "--out", tmp_path)
    status, printed, _ = run("evaluate", data, *options)
    assert status == 0 and "visdrone protocol" in printed
    assert (
        json.loads((tmp_path / "summary.json").read_text())["by_class"]["vehicle"]["map50"] == 100
    )
    assert "VisDrone protocol" in (tmp_path / "report.html").read_text("utf-8")


def test_benchmark_reports_each_stage_and_the_network_rate(run, fake):
    figures = json.loads(run("benchmark", "--model", FAKE, "--frames", 1, "--json")[1])
    stages = figures["ms"]
    gflops = fake.card.gflops * (640 * 512 + 256 * 224 + 128 * 96) / 640**2
    assert figures["gflops_per_second"] == pytest.approx(
        1000 * gflops / stages["network"]["p50"], rel=0.05, abs=0.5
    )
    assert figures["matrix_peak_gflops_per_second"] > 0 < figures["batch_16_frames_per_second"]
    assert min(stages[name]["p50"] for name in ("decode", "prepare", "network", "nms")) > 0


def test_benchmark_attributes_a_delay_to_its_stage_only(run, monkeypatch):
    prepare = Detector.prepare
    monkeypatch.setattr(Detector, "prepare", lambda *args: time.sleep(0.5) or prepare(*args))
    stages = json.loads(run("benchmark", "--model", FAKE, "--frames", 3, "--json")[1])["ms"]
    assert {name for name, ms in stages.items() if ms["p50"] >= 500} == {"prepare", "detector"}


def test_benchmark_does_not_batch_large_frames(run, tmp_path):
    (tmp_path / "a.png").write_bytes(encode_image(np.zeros((1400, 1400), np.uint8), ".png"))
    options = ("--model", FAKE, "--size", 1400, "--frames", 1)
    assert "Batches are not timed" in run("benchmark", "--images", tmp_path, *options)[1]


def test_doctor_runs_every_model(run):
    status, printed, _ = run("doctor")
    assert status == 0 and printed.count("ms for a 640 x 512 frame") == len(list_shipped_models())
