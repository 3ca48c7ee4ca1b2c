from dataclasses import replace

import numpy as np
import pytest
import torch

from uav_detector.core.model_files import WEIGHTS
from uav_detector.datasets.labels import Dataset, Provenance, Sample
from uav_detector.datasets.mix import DatasetMix, Part
from uav_detector.imaging.files import encode_image
from uav_detector.imaging.scene import draw_probe_frame
from uav_detector.models.storage import load_network
from uav_detector.training.data.frame_store import FrameStore
from uav_detector.training.hard_examples import compute_error_weights, find_hard_examples

from support.samples import build_detections, build_labels


def test_error_weights_are_false_positive_scores_and_object_score_deficits():
    confident, low_score, missed, false_positive, ignored = (
        [x, 0, x + 10, 10] for x in range(0, 100, 20)
    )
    predictions = build_detections(
        [confident, low_score, missed, false_positive, ignored], [0.9, 0.2, 0.7, 0.3, 0.8]
    )
    predictions = replace(predictions, class_ids=np.array([0, 0, 1, 0, 0]))
    boxes, weights = compute_error_weights(
        predictions, build_labels([confident, low_score, missed], ignored=[ignored])
    )
    assert boxes.tolist() == [missed, false_positive, low_score, missed]
    assert weights == pytest.approx([0.7, 0.3, 0.4, 0.6])


def test_mining_finds_a_false_positive_and_a_false_negative(tmp_path):
    sample = Sample(tmp_path / "frame.png", build_labels([20, 20, 40, 50]))
    sample.path.write_bytes(encode_image(draw_probe_frame(), ".png"))
    frames = FrameStore(
        DatasetMix.from_parts(
            [Part.from_dataset(Dataset(Provenance("", "", ""), "train", ("a",), [sample]))]
        ),
        640,
        1,
    )
    network, _ = load_network(WEIGHTS / "nano-infrared.safetensors")
    points = [row[:4] for row in find_hard_examples(network, frames, 640, torch.device("cpu"))[:4]]
    assert [0, 30, 35, 30] in points
    assert pytest.approx([0, 320, 320, 76], abs=10) in points
