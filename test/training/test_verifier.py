"""Training a verifier, and the files of a model that has one."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from uav_detector import Detector
from uav_detector.core.boxes import as_boxes
from uav_detector.core.errors import ModelError
from uav_detector.core.model_files import find_model, find_weights
from uav_detector.imaging.scene import draw_probe_frame
from uav_detector.models import build_network
from uav_detector.models.storage import load_network, save_network
from uav_detector.training.data.batches import Targets
from uav_detector.training.loop import LAST
from uav_detector.training.losses import compute_verifier_losses
from uav_detector.training.manifest import MANIFESTS, read_manifest
from uav_detector.training.stages import load_detector_mix, select_stages
from uav_detector.training.verifier_crops import ProposalSampler

from support.released import RELEASED_MODEL
from support.samples import write_yolo_set

CLASSES = ("person", "vehicle", "bicycle")
MANIFEST = """
name: mine
recipe: nano-infrared
classes: [person, vehicle, bicycle]
datasets:
  flights: {path: flights, classes: {walker: person, truck: vehicle}, licence: Our terms}
validation:
  flights: {path: flights, classes: {walker: person, truck: vehicle}}
stages:
  verifier:
    verifies: infrared
    recipe: {steps: 3, batch: 2, size: 256, pretrained_rate: 0}
"""


def sample_verifier_targets(boxes, class_ids, ignored=(), labelled=(1, 1, 1)):
    """Verifier targets for three seeds, from a synthetic frame with two people and a car."""
    images = torch.from_numpy(draw_probe_frame())[None, None] / 255
    boxes, ignored = (torch.from_numpy(as_boxes(item)) for item in (boxes, ignored))
    targets = Targets(
        boxes,
        torch.tensor(class_ids, dtype=torch.long),
        torch.zeros(len(boxes), dtype=torch.long),
        ignored,
        torch.zeros(len(ignored), dtype=torch.long),
        torch.tensor([labelled]).float(),
    )
    proposal_sampler = ProposalSampler(find_weights("infrared"), CLASSES, 1, torch.device("cpu"))
    return [proposal_sampler.sample_crops(images, targets, seed)[1] for seed in range(3)]


def test_verifier_crops_balance_positives_and_negatives(infrared):
    detections = infrared.with_filter(0.3, "vehicle")(draw_probe_frame())
    for targets in sample_verifier_targets(detections.boxes, [1]):
        assert set(targets.class_ids.tolist()) == {1} and len(targets.image_indices) in (1, 2)
        assert len(targets.labelled) == 4


def test_a_colour_verifier_oversamples_people_and_merges_person_classes():
    weights, cpu = find_weights("visible"), torch.device("cpu")
    classes = find_model(weights).card.classes
    boxes = torch.tensor([[0.0, 0, 40, 40], [80, 80, 120, 120]])
    class_ids = torch.tensor([classes.index("people"), classes.index("car")])
    image_indices = torch.zeros(2, dtype=torch.long)
    targets = Targets(
        boxes, class_ids, image_indices, boxes[:0], image_indices[:0], torch.ones(1, len(classes))
    )
    proposal_sampler, blank = (
        ProposalSampler(weights, classes, 3, cpu),
        torch.full((1, 3, 128, 128), 0.5),
    )
    class_counts = Counter(
        classes[item]
        for seed in range(30)
        for item in proposal_sampler.sample_crops(blank, targets, seed)[1].class_ids
    )
    assert class_counts["pedestrian"] == class_counts["people"] > 4 * class_counts["car"] > 0


def test_an_unlabelled_class_is_masked_in_verifier_targets():
    for targets in sample_verifier_targets([], [], labelled=(0, 1, 1)):
        assert not len(targets.image_indices) and not targets.labelled[:, 0].any()


def test_target_padding_does_not_change_the_verifier_loss():
    targets, logits = sample_verifier_targets([], [])[0], torch.ones(4, 3)
    assert compute_verifier_losses(logits, targets.pad_rows(8)) == compute_verifier_losses(
        logits, targets
    )


def test_a_batch_with_no_boxes_still_yields_verifier_crops():
    for targets in sample_verifier_targets([], [], ignored=[0, 0, 9999, 9999]):
        assert len(targets.labelled) == 4 and not len(targets.image_indices)


@pytest.mark.slow
def test_a_stage_trains_a_verifier_and_exports_it_with_its_detector(tmp_path, run):
    write_yolo_set(tmp_path / "flights")
    (tmp_path / "mine.yaml").write_text(MANIFEST)
    out = tmp_path / "run"
    weights = tmp_path / "restricted.safetensors"
    for suffix in (".safetensors", ".verifier.safetensors"):
        network, card = load_network(RELEASED_MODEL.with_suffix(suffix))
        save_network(weights.with_suffix(suffix), network, replace(card, notice="non-commercial"))
    assert run("train", tmp_path / "mine.yaml", "--weights", weights, "--out", out)[0] == 0
    before = load_network(weights.with_suffix(".verifier.safetensors"))[0]
    after = load_network(out / "verifier" / LAST)[0]
    assert not after.head.output.weight.equal(before.head.output.weight)
    assert all(map(torch.equal, after.body.parameters(), before.body.parameters()))

    detectors = [
        Detector(out / "mine.onnx", 0.2, backend=backend, device="cpu", precision="fp32")
        for backend in ("onnxruntime", "torch")
    ]
    assert "Our terms" in detectors[0].card.licence and "non-commercial" in detectors[0].card.notice
    first, second = (item(draw_probe_frame()).scores for item in detectors)
    assert len(first) >= 3 and first == pytest.approx(second, abs=1e-3)


def test_every_backbone_layer_loads_imagenet_weights():
    body = build_network("verifier", 3, 2).body
    try:
        imagenet = load_file(hf_hub_download(body.source, "model.safetensors"))
    except OSError:
        pytest.skip("needs Hugging Face")
    body.load_pretrained(imagenet)
    unmatched_names = [
        name
        for name, parameter in body.named_parameters()
        if not any(map(parameter.equal, imagenet.values()))
    ]
    assert unmatched_names == ["stem.conv.weight"]
    assert torch.allclose(body.stem.conv.weight.flip(1) * 0.226, imagenet["conv_stem.weight"])


@pytest.mark.parametrize("name", ["nano-infrared", "nano-visible"])
def test_training_from_shipped_weights_ends_with_a_verifier_stage(tmp_path, name):
    manifest = read_manifest(MANIFESTS / f"{name}.yaml", tmp_path)
    detector, verifier = select_stages(manifest, None, name, None)
    assert detector.weights == str(find_weights(name))
    assert verifier.verifies == detector.name and not verifier.weights


def test_int8_calibration_uses_the_detector_stage_datasets(tmp_path):
    write_yolo_set(tmp_path / "flights")
    stages = "stages: {one: {shares: {flights: 2}}, two: {verifies: one, shares: {flights: 3}}}"
    (tmp_path / "mine.yaml").write_text(MANIFEST.partition("stages:")[0] + stages)
    mix = load_detector_mix(read_manifest(tmp_path / "mine.yaml", tmp_path))
    assert [part.entry.share for part in mix.parts] == [2]


@pytest.mark.slow
def test_export_copies_the_verifier_and_removes_a_stale_one(tmp_path, run):
    model = tmp_path / "copy.onnx"
    assert run("export", RELEASED_MODEL, "--out", model)[0] == 0
    copy, original = (
        Detector(item, device="cpu", precision="fp32")(draw_probe_frame())
        for item in (model, RELEASED_MODEL)
    )
    assert len(original) and np.array_equal(copy.scores, original.scores)
    assert run("export", "g-yolo", "--out", model, "--overwrite")[0] == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy.onnx", "copy.safetensors"]


def test_a_model_is_rejected_without_its_matching_verifier(tmp_path):
    files = find_model(find_weights(RELEASED_MODEL))
    model = shutil.copy(files.path, tmp_path / "mine.safetensors")
    with pytest.raises(ModelError, match=r"needs mine\.verifier\.safetensors beside it"):
        Detector(model, device="cpu")
    network, card = load_network(files.verifier.path)
    save_network(tmp_path / "mine.verifier.safetensors", network, replace(card, verifier="other"))
    with pytest.raises(ModelError, match="verifier of other weights"):
        Detector(model, device="cpu")
    with pytest.raises(ModelError, match="only judges another model's boxes"):
        Detector(files.verifier.path, device="cpu")
