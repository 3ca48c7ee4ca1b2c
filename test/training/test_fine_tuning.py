"""Fine-tuning keeps its initial score, and by default retains its original training."""

import pytest
import torch
from safetensors.torch import load_file

from uav_detector import Detector
from uav_detector.core.model_files import read_card
from uav_detector.models.storage import load_network
from uav_detector.training.checkpoint import read_state
from uav_detector.training.loop import BEST, CHECKPOINT, LAST

from support.released import RELEASED_MODEL
from support.samples import write_yolo_set

pytestmark = pytest.mark.slow
WEIGHTS = RELEASED_MODEL.with_suffix(".safetensors")
STEM = "body.backbone.stem.conv.weight"


@pytest.fixture
def fine_tune(tmp_path, run):
    """Fine-tunes on the dataset in `tmp_path / "set"`, and returns the standard output."""

    def run_training(*options, steps=1):
        status, output, _ = run(
            *("train", "nano-infrared", "--weights", WEIGHTS, "--data", tmp_path / "set"),
            *("--datasets", tmp_path, "--out", tmp_path / "run", "--steps", steps),
            *("--batch", 2, "--crop", 64, "--size", 256, *options),
        )
        assert status == 0
        return output

    return run_training


def read_recalls(output):
    rows = [line.split() for line in output.splitlines()]
    return [float(row[2]) for row in rows if row[:1] in (["before"], ["after"])]


def test_weights_that_score_below_the_initial_weights_are_not_best(tmp_path, fine_tune):
    write_yolo_set(tmp_path / "set", 5, ("person", "vehicle"))
    output = fine_tune("--learning-rate", 0.5, steps=2)
    initial = read_state(tmp_path / "run" / CHECKPOINT).first_scores["val"]["map50"]
    best, last = (
        read_card(tmp_path / "run" / name).scores["val"]["map50"] for name in (BEST, LAST)
    )
    assert last < best == initial and "holds the starting weights" in output
    expected = load_network(WEIGHTS)[0].state_dict()[STEM]
    assert torch.equal(load_network(tmp_path / "run" / BEST)[0].state_dict()[STEM], expected)
    assert (
        "has a verifier" in output
        and Detector(tmp_path / "run" / BEST, device="cpu").verifier is None
    )


def test_the_original_dataset_is_found_and_mixed_in_by_default(tmp_path, fine_tune):
    write_yolo_set(tmp_path / "set", 5, ("walker", "lorry"))
    write_yolo_set(tmp_path / "hit-uav", 5, ("person", "vehicle"))
    assert min(read_recalls(fine_tune())) > 50
    card = read_card(tmp_path / "run" / BEST)
    assert card.classes == ("walker", "lorry", "person", "vehicle")
    assert [source["share"] for source in card.data["sources"][:2]] == [0.7, 0.3]


def test_without_the_original_dataset_classes_are_kept_and_weights_averaged(tmp_path, fine_tune):
    write_yolo_set(tmp_path / "set", 5, ("person", "lorry"))
    fine_tune()
    write_yolo_set(tmp_path / "hit-uav", 5, ("person", "vehicle"))
    fine_tune(steps=2)  # resumes with the same method
    network, card = load_network(tmp_path / "run" / LAST)
    assert card.classes == ("person", "lorry", "vehicle", "bicycle")
    trained = load_file(tmp_path / "run" / CHECKPOINT)[f"average/{STEM}"]
    initial = load_network(WEIGHTS)[0].state_dict()[STEM]
    assert not torch.equal(trained, initial)
    assert torch.allclose(network.state_dict()[STEM], (trained + initial) / 2, atol=1e-6)


def test_original_share_0_reports_the_forgetting_and_resumes_without_the_option(
    tmp_path, fine_tune
):
    write_yolo_set(tmp_path / "set", 5, ("walker", "lorry"))
    original = write_yolo_set(tmp_path / "original", 5, ("person", "vehicle"))
    output = fine_tune("--original", original, "--original-share", 0)
    before, after = read_recalls(output)
    assert "starting val mAP50" in output and before > 50 and after == 0
    fine_tune("--original", original)
    assert read_card(tmp_path / "run" / BEST).classes == ("walker", "lorry")
