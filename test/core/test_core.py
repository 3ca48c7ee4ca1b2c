import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from uav_detector import Detections, Detector
from uav_detector.core import boxes
from uav_detector.core.card import METADATA_KEY
from uav_detector.core.classes import select_classes
from uav_detector.core.errors import ModelError, SettingError
from uav_detector.core.model_files import WEIGHTS, find_model, list_shipped_models
from uav_detector.datasets.public.visdrone import CLASS_NAMES


def test_iou_of_known_boxes():
    others = boxes.as_boxes([[0, 0, 10, 10], [5, 0, 15, 10], [20, 20, 30, 30]])
    assert boxes.compute_ious(others[:1], others)[0] == pytest.approx([1, 1 / 3, 0])


def test_detections_refuse_arrays_of_different_lengths():
    with pytest.raises(ValueError, match="to match scores"):
        Detections(np.zeros((2, 4)), np.zeros(3), np.zeros(3))


@pytest.mark.parametrize(
    ("selection", "ids"),
    [
        ("person", [0, 1]),
        (["People"], [1]),
        ("person, bus", [0, 1, 8]),
        ("vehicle", [3, 4, 5, 8]),
        ("", []),
    ],
)
def test_class_filter_expands_groups(selection, ids):
    assert select_classes(selection, CLASS_NAMES) == ids


def test_unknown_class_error_names_the_class():
    with pytest.raises(SettingError, match="no class 'dog'"):
        select_classes("dog", CLASS_NAMES)


@pytest.mark.parametrize("name", list_shipped_models())
def test_shipped_pair_has_one_full_card(name):
    files = find_model(name)
    assert files.onnx and files.safetensors
    card = files.card
    assert card.format_version == 1
    assert card.data["credit"] and card.licence and card.recipe and card.training["minutes"]
    assert card.scores["val"]["map50"] > 0


@pytest.mark.parametrize("suffix", [".onnx", ".safetensors"])
@pytest.mark.parametrize("kept", [0, 7, 100_000])
def test_truncated_model_is_rejected(tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    path.write_bytes((WEIGHTS / f"g-yolo{suffix}").read_bytes()[:kept])
    with pytest.raises(ModelError, match="truncated"):
        Detector(path)


@pytest.mark.parametrize("suffix", [".pt", ".onnx", ".safetensors"])
def test_a_pickle_is_never_loaded(tmp_path, suffix):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / f"model{suffix}").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ModelError):
        Detector(tmp_path / f"model{suffix}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("card", "cause"),
    [(None, "no model card"), ("{", "damaged"), (json.dumps({"format_version": 2}), "upgrade")],
)
def test_invalid_or_newer_model_card_is_rejected(tmp_path, card, cause):
    path = tmp_path / "model.safetensors"
    save_file({"x": np.zeros(1)}, path, card and {METADATA_KEY: card})
    with pytest.raises(ModelError, match=cause):
        find_model(path)


def test_a_stale_onnx_file_is_ignored(tmp_path):
    shutil.copy(WEIGHTS / "g-yolo.onnx", tmp_path / "mine.onnx")
    card = replace(find_model("g-yolo").card, name="retrained")
    path = tmp_path / "mine.safetensors"
    save_file(load_file(WEIGHTS / "g-yolo.safetensors"), path, {METADATA_KEY: card.to_json()})
    assert find_model(path).onnx is None
