import json
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser

import numpy as np
import pytest

from uav_detector.bags import topics, writer
from uav_detector.bags.reader import Bag
from uav_detector.bags.types import deserialize_record
from uav_detector.imaging.video import VideoReader

from support import builders
from support.bags import START, create_drifting_frame, write_mcap
from support.fake import CAR, FAKE, FAKE_VISIBLE
from support.samples import build_detections
from support.survey import RectangleSurvey


@pytest.fixture
def run(run):
    """With the fake model, unless another is named."""

    def run_with_fake_model(*arguments):
        detects = arguments[0] in ("replay", "demo") or arguments[1] == "from-bag"
        return run(
            *arguments, *(("--model", FAKE) if detects and "--model" not in arguments else ())
        )

    return run_with_fake_model


def read_results(out):
    lines = (out / "detections.jsonl").read_text().splitlines()
    return json.loads((out / "summary.json").read_text()), [json.loads(line) for line in lines]


@pytest.fixture
def flight(tmp_path):
    """Eight frames with a gap after the fifth."""
    return write_mcap(
        tmp_path / "flight.mcap", [0, 1, 2, 3, 4, 12, 13, 14], pixels=create_drifting_frame
    )


def test_outputs(flight, tmp_path, run):
    out = tmp_path / "out"
    assert run("replay", flight, "--out", out, "--video", "--overlay")[0] == 0
    summary, lines = read_results(out)
    assert (summary["frames"], summary["gaps"]) == (8, [{"at_s": 0.4, "length_s": 0.8}])
    assert summary["sightings"] == {"person": 2, "vehicle": 1} and not summary["warnings"]
    assert {detection["id"] for line in lines for detection in line["detections"]} == {1, 2, 3}
    assert len(list(VideoReader(out / "annotated.mp4"))) == 8
    assert len(json.loads((out / "sightings.geojson").read_text())["features"]) == 3
    with Bag(out / "bag") as bag:
        assert set(bag.counts.values()) == {8} and len(bag.counts) == 2
        records = list(bag.read_records(*topics.filter_by_type(bag, [topics.DETECTIONS_TYPE])))
    assert [record.time_ns for record in records] == [line["time_ns"] for line in lines]
    assert (
        records[5].time_ns == START + 12 * 10**8
        and len(deserialize_record(records[5]).detections) == 3
    )


def test_a_previous_result_is_kept_without_overwrite(flight, tmp_path, run, run_expecting_error):
    out = tmp_path / "out"
    run("replay", flight, "--out", out, "--overlay")
    (out / "notes.txt").write_text("mine")
    assert "--overwrite" in run_expecting_error("replay", flight, "--out", out)
    assert "no model" in run_expecting_error(
        "replay", flight, "--out", out, "--overwrite", "--model", "typo"
    )
    assert "would replace" in run_expecting_error(
        "replay", out / "bag", "--out", out, "--overwrite"
    )
    assert read_results(out)[0]["frames"] == 8
    assert (
        run("replay", flight, "--out", out, "--overwrite")[0] == 0 and (out / "notes.txt").exists()
    )


def write_labelled_bag(path, topic="/image", stamped=True, car="car"):
    """Six frames of which one is bad, with truth, and recorded detections for every other one."""
    with writer.BagWriter(path) as bag:
        for index in range(6):
            time_ns = START + index * 10**8
            header = builders.build_header(time_ns * stamped, "")
            image, box = (
                builders.build_image(create_drifting_frame(index), header),
                CAR + np.array([4, 0, 4, 0]) * index,
            )
            image.data = image.data[:30] if index == 3 else image.data
            bag.write(topic, time_ns, image)
            bag.write(
                "/ground_truth",
                time_ns,
                builders.build_detection_array(
                    build_detections([box, np.add(CAR, 99)], 1, [0, 1]), ["car", car], header
                ),
            )
            if index % 2 == 0:
                bag.write(
                    "/flown",
                    time_ns + 5,
                    builders.build_detection_array(build_detections([box]), ["vehicle"], header),
                )
    return path


@pytest.mark.parametrize("stamped", [True, False])
def test_scores_both_models_and_the_recorded_detections(tmp_path, run, stamped):
    bag = write_labelled_bag(tmp_path / "bag", stamped=stamped, car="dog")
    options = ("--recorded", "/flown", "--compare", FAKE_VISIBLE, "--classes", "vehicle")
    assert run("replay", bag, "--out", tmp_path / "out", *options)[0] == 0
    summary, lines = read_results(tmp_path / "out")
    assert [line["frame"] for line in lines] == [0, 1, 2, 4, 5] and summary["skipped_frames"] == 1
    primary, compared, recorded = summary["scores"]
    assert (primary["map50"], primary["images"], primary["false_alarms_per_minute"]) == (100, 5, 0)
    assert (compared["name"], recorded["f1"], recorded["images"]) == ("fake-visible", 100, 3)
    assert any("no such class: dog" in warning for warning in summary["warnings"])


def test_the_report_escapes_names_and_is_self_contained(tmp_path, run):
    name = '<b onclick="x">{{7*7}}'
    run(
        "replay",
        write_labelled_bag(tmp_path / name, f"/{name}", car=name),
        "--out",
        tmp_path / "out",
    )
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed((tmp_path / "out" / "report.html").read_text("utf-8"))
    attributes = [attribute for _, tag_attributes in tags for attribute in tag_attributes]
    assert sum(name in text for text in texts) >= 4
    assert "onclick" not in dict(attributes) and [tag for tag, _ in tags].count("script") == 2
    assert all(
        value.startswith(("data:", "#")) for key, value in attributes if key in ("src", "href")
    )


def test_extracted_frames_are_a_dataset_and_their_own_truth(flight, tmp_path, run):
    assert run("data", "from-bag", flight, "--out", tmp_path / "set", "--every", 2)[0] == 0
    assert run("data", "check", tmp_path / "set")[0] == 0
    labels = tmp_path / "set" / "annotations" / "instances_default.json"
    assert "model-labelled" in labels.read_text()
    run("replay", flight, "--out", tmp_path / "out", "--truth", labels)
    (scores,) = read_results(tmp_path / "out")[0]["scores"]
    assert (scores["images"], scores["map50"], scores["f1"]) == (4, 100, 100)


@pytest.mark.slow
def test_replay_gives_the_score_of_evaluate(real_data, tmp_path, run):
    options = ("--model", "infrared", "--precision", "fp32")
    run("data", "to-bag", real_data / "hit-uav", "--out", tmp_path / "bag")
    run("replay", tmp_path / "bag", "--out", tmp_path / "out", *options)
    (scores,) = read_results(tmp_path / "out")[0]["scores"]
    expected = json.loads(run("evaluate", real_data / "hit-uav", "--json", *options)[1])
    keys = ("images", "map50", "map50_95", "f1")
    assert min(expected[key] for key in keys) > 0
    assert [scores[key] for key in keys] == pytest.approx([expected[key] for key in keys], abs=0.05)


def test_ctrl_c_leaves_a_readable_partial_result(tmp_path):
    bag, out = (
        write_mcap(
            tmp_path / "long.mcap",
            range(1000),
            "ZSTD",
            pixels=lambda i: create_drifting_frame(i)[::4, ::4],
        ),
        tmp_path / "out",
    )
    with subprocess.Popen(
        [sys.executable, "-m", "uav_detector", "replay", bag, "--out", out, "--model", FAKE]
    ) as process:
        while not (
            (out / "detections.jsonl").exists() and (out / "detections.jsonl").stat().st_size
        ):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    summary, lines = read_results(out)
    assert not summary["complete"] and 0 < summary["frames"] == len(lines) < 1000
    assert "stopped after" in (out / "report.html").read_text("utf-8")
    with Bag(out / "bag") as written:
        assert written.counts.total() == len(lines) and not written.warnings


def test_the_demo_finds_its_targets_and_maps_them(tmp_path, run, monkeypatch):
    monkeypatch.setattr("uav_detector.sim.survey.Survey", RectangleSurvey)
    status, printed, _ = run("demo", "--out", tmp_path)
    assert status == 0 and "Simulated flight: found 11 of 11 targets" in printed
    summary, lines = read_results(tmp_path)
    assert summary["positions"]["frames_placed"] == summary["frames"]
    # Each target once, though most are passed twice, and at most one false sighting.
    confirmed = summary["confirmed_sightings"]
    assert confirmed["person"] == 8 and sum(confirmed.values()) <= 12
    assert all("latitude" in detection for line in lines for detection in line["detections"])
    assert "80° below the horizon" in (tmp_path / "report.html").read_text("utf-8")
    assert (
        f"{sum(summary['sightings'].values())} sightings"
        in run("sightings", tmp_path / "sightings.jsonl", "--out", tmp_path / "again")[1]
    )


def test_telemetry_topics_are_found_where_the_choice_is_clear(tmp_path, run):
    header = builders.build_header(START, "map")
    pose = builders.build_pose(header)
    for case, names in enumerate(
        [("/mavros/local_position/pose", "/mavros/vision_pose/pose"), ("/a", "/b")]
    ):
        with writer.BagWriter(tmp_path / f"bag{case}") as bag:
            bag.write("/image", START, builders.build_image(create_drifting_frame(0), header))
            for name in names:
                bag.write(name, START, pose)
    assert "give --camera-pitch" in run("replay", tmp_path / "bag0", "--out", tmp_path / "none")[2]
    assert all(
        "position" not in detection
        for detection in read_results(tmp_path / "none")[1][0]["detections"]
    )
    geo = ("--camera-pitch", 90, "--field-of-view", 45)
    run("replay", tmp_path / "bag0", "--out", tmp_path / "clear", *geo)
    assert all(
        "position" in detection
        for detection in read_results(tmp_path / "clear")[1][0]["detections"]
    )
    assert (
        "--pose-topic: /a (1), /b (1)"
        in run("replay", tmp_path / "bag1", "--out", tmp_path / "unclear", *geo)[2]
    )
