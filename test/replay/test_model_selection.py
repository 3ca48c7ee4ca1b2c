import json
import logging
from contextlib import closing

import cv2
import numpy as np
import pytest

from uav_detector import Detector
from uav_detector.bags.writer import BagWriter
from uav_detector.core.model_files import is_shipped
from uav_detector.imaging.video import VideoWriter
from uav_detector.replay.model_selection import DEFAULT_MODELS

from support import builders
from support.bags import START
from support.fake import FAKE, FAKE_VISIBLE, target_frame

GREY = np.dstack([target_frame()] * 3)
COLOUR = np.where(GREY == 255, GREY, GREY // np.array([2, 1, 1], np.uint8))
IMAGES = {"infrared": GREY, "visible": COLOUR}


@pytest.fixture
def loaded_models(monkeypatch, fake):
    """The names of the models that a command loads. The fake model runs in place of each."""
    names = []
    monkeypatch.setattr(
        Detector, "from_settings", lambda settings: names.append(settings.model) or fake
    )
    return names


def write_media(directory, modality, medium):
    if medium == "photo":
        cv2.imwrite(str(directory / f"{modality}.png"), IMAGES[modality])
    else:
        with closing(VideoWriter(directory / f"{modality}.mp4", 10)) as video:
            video.write(IMAGES[modality])


def write_bag(path):
    with BagWriter(path) as bag:
        for modality, image in IMAGES.items():
            bag.write(
                f"/{modality}", START, builders.build_image(image, builders.build_header(START, ""))
            )
    return path


def read_classes(path):
    lines = map(json.loads, path.read_text().splitlines())
    return [{detection["class"] for detection in line["detections"]} for line in lines]


def test_every_default_model_is_shipped():
    assert all(is_shipped(name) for row in DEFAULT_MODELS.values() for name in row.values())


@pytest.mark.parametrize("command", ["detect", "replay"])
@pytest.mark.parametrize(
    ("modality", "medium", "expected"),
    [
        ("infrared", "photo", "search-infrared"),
        ("visible", "photo", "search-visible"),
        ("infrared", "video", "infrared"),
        ("visible", "video", "visible"),
    ],
)
def test_the_default_model_depends_on_modality_and_medium(
    tmp_path, run, loaded_models, caplog, command, modality, medium, expected
):
    caplog.set_level(logging.INFO)
    write_media(tmp_path, modality, medium)
    assert run(command, tmp_path, "--out", tmp_path / "out")[0] == 0
    assert loaded_models == [expected]
    assert f"using `{expected}`, the default model for {modality} {medium}s" in caplog.text


def test_a_bag_uses_the_video_models(tmp_path, run, loaded_models):
    assert run("replay", write_bag(tmp_path / "bag"), "--out", tmp_path / "out")[0] == 0
    assert loaded_models == ["infrared", "visible"]


@pytest.mark.parametrize("command", ["detect", "replay"])
@pytest.mark.parametrize(
    "options",
    [
        ("--infrared-model", FAKE, "--visible-model", FAKE_VISIBLE),
        ("--model", FAKE, "--visible-model", FAKE_VISIBLE),
        ("--model", FAKE_VISIBLE, "--infrared-model", FAKE),
        ("--model", FAKE),  # the visible photo gets its default model
    ],
)
def test_each_modality_of_a_mixed_source_gets_its_model(
    tmp_path, run, monkeypatch, command, options
):
    monkeypatch.setitem(DEFAULT_MODELS["photo"], "visible", str(FAKE_VISIBLE))
    for modality in IMAGES:
        write_media(tmp_path, modality, "photo")
    assert run(command, tmp_path, "--out", tmp_path / "out", *options)[0] == 0
    classes = read_classes(tmp_path / "out" / "detections.jsonl")
    assert classes == [{"person", "vehicle"}, {"pedestrian", "car"}]


def test_a_modality_option_selects_both_cameras_of_a_bag(tmp_path, run, run_expecting_error):
    command = ("replay", write_bag(tmp_path / "bag"), "--out", tmp_path / "out", "--model", FAKE)
    assert "several image topics" in run_expecting_error(*command)
    assert run(*command, "--visible-model", FAKE_VISIBLE)[0] == 0
    assert read_classes(tmp_path / "out" / "detections.jsonl") == [{"person", "vehicle"}]
    assert read_classes(tmp_path / "out" / "detections-2.jsonl") == [{"pedestrian", "car"}]


@pytest.mark.parametrize("command", ["detect", "replay"])
def test_an_unknown_model_is_rejected_before_any_output(tmp_path, run_expecting_error, command):
    write_media(tmp_path, "infrared", "photo")
    error = run_expecting_error(
        command, tmp_path, "--out", tmp_path / "out", "--visible-model", "typo"
    )
    assert "no model file 'typo'" in error and not (tmp_path / "out").exists()
