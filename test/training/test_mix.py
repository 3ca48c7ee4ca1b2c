"""Several datasets in one run: manifests, unlabelled classes, compositing and teachers."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from uav_detector import Detector
from uav_detector.core.errors import DatasetError
from uav_detector.core.model_files import WEIGHTS, read_card
from uav_detector.datasets.loading import load_dataset
from uav_detector.datasets.mix import DatasetMix, Part
from uav_detector.datasets.public.catalogue import load_catalogue
from uav_detector.models import build_network
from uav_detector.training.checkpoint import read_state
from uav_detector.training.data.batches import Batches, Targets
from uav_detector.training.data.compositing import apply_pastes, sample_pastes
from uav_detector.training.data.crops import CropSampler
from uav_detector.training.data.frame_store import FrameStore
from uav_detector.training.data.rendering import OpenCvRenderer
from uav_detector.training.data.sprites import extract_sprite
from uav_detector.training.loop import BEST, CHECKPOINT
from uav_detector.training.losses import compute_losses
from uav_detector.training.manifest import MANIFESTS, read_manifest
from uav_detector.training.recipes import G_YOLO, NANO_INFRARED, NANO_VISIBLE

from support.samples import write_yolo_set

MANIFEST = """
name: mine
recipe: g-yolo
classes: [person, vehicle, bicycle]
datasets:
  flights:
    path: flights
    classes: {walker: person, truck: vehicle}
    licence: First terms
    share: 3
    cutouts: true
  meadow: {path: meadow, layout: images, composite: 1, distil: true, licence: Second terms,
           commercial: false, credit: Its authors}
validation:
  flights: {path: flights, classes: {walker: person, truck: vehicle}}
  meadow: {path: meadow, layout: images}
stages:
  first:
    recipe: {architecture: nano-infrared, steps: 2, batch: 2, crop: 64, size: 256}
  second:
    teacher: first
    shares: {flights: 1}
    recipe: {architecture: nano-infrared, steps: 2, batch: 2, crop: 64, size: 256}
"""


@pytest.fixture
def manifest(tmp_path):
    write_yolo_set(tmp_path / "flights")
    (tmp_path / "meadow").mkdir()
    cv2.imwrite(str(tmp_path / "meadow" / "a.png"), np.full((200, 300), 90, np.uint8))
    (tmp_path / "mix.yaml").write_text(MANIFEST)
    return tmp_path / "mix.yaml"


@pytest.mark.slow
def test_one_command_runs_every_stage_and_the_student_inherits_licences(manifest, tmp_path, run):
    out = tmp_path / "run"
    assert run("train", manifest, "--out", out)[0] == 0
    card = Detector(out / "mine.onnx").card
    assert card.classes == ("person", "vehicle", "bicycle") and "non-commercial" in card.notice
    assert card.licence == "First terms, and Second terms"
    assert card.data["sources"][1] == {
        "name": "meadow",
        "credit": "Its authors",
        "licence": "Second terms",
        "inherited": True,
    }
    assert card.scores["meadow"]["empty_frames"] == 1
    finished = (out / "second" / CHECKPOINT).read_bytes()
    assert run("train", manifest, "--out", out)[0] == 0
    assert (out / "second" / CHECKPOINT).read_bytes() == finished


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("share: 3", "shares: 3", "datasets: flights: there is no setting 'shares'"),
        ("share: 3", "share: 0,5", "share cannot be '0,5'"),
        ("share: 3", "share: nan", "share must be from 0"),
        ("share: 3", "share: 3\n    share: 4", "mix.yaml:11: .*'share' is a duplicate key"),
        ("    path: flights\n", "", "needs a `path`"),
        ("{flights: 1}", "{flight: 1}", "names flight, which is not in `datasets`"),
        ("crop: 64", "crop: 50", "multiple of 32"),
        ("  first:", "  ../first:", "a stage name must contain"),
        ("validation:", "valid:", "unknown key 'valid'"),
    ],
)
def test_a_manifest_error_names_the_key(manifest, old, new, message):
    manifest.write_text(MANIFEST.replace(old, new, 1))
    with pytest.raises(DatasetError, match=message):
        read_manifest(manifest, manifest.parent)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "{walker: person, truck: vehicle}\n",
            "{truck: vehicle}\n",
            "class 'walker' is not one of",
        ),
        ("{walker: person, ", "{waker: person, ", "no class 'waker'"),
        ("  meadow: {path", "  solar-plant: {path", "cannot be used for training"),
        ("teacher: first", "teacher: absent", "there is no model file"),
    ],
)
def test_incompatible_data_is_rejected_before_training(
    manifest, run_expecting_error, old, new, message
):
    manifest.write_text(MANIFEST.replace(old, new, 1))
    assert message in run_expecting_error("train", manifest, "--out", manifest.parent / "run")
    assert not (manifest.parent / "run").exists()


@pytest.mark.parametrize(
    "name", ["nano-infrared", "search-infrared", "nano-visible", "search-visible"]
)
def test_a_shipped_card_credits_every_dataset_of_its_manifest(name, tmp_path):
    manifest = read_manifest(MANIFESTS / f"{name}.yaml", tmp_path)
    roles = {load_catalogue()[entry.name].role for entry in manifest.datasets}
    card = read_card(WEIGHTS / f"{name}.safetensors")
    assert roles == ({"open"} if name == "nano-infrared" else {"open", "restricted"})
    assert bool(card.notice) == ("restricted" in roles)
    credits = [source["credit"] for source in card.data["sources"]]
    for entry in manifest.datasets:
        assert any(credit.startswith(entry.credit) for credit in credits)


def test_datasets_are_sampled_by_share_with_their_labelled_class_masks(tmp_path):
    cars = load_dataset(write_yolo_set(tmp_path / "a", 2, ("car", "van")), "all")
    people = load_dataset(write_yolo_set(tmp_path / "b", 8, ("pedestrian", "people")), "all")
    mix = DatasetMix.from_parts(
        [Part.from_dataset(cars, share=3), Part.from_dataset(people)], ("person", "vehicle")
    )
    frames, recipe = FrameStore(mix, 256, 1), replace(G_YOLO, batch=400, crop=32)
    renderer = OpenCvRenderer(frames, torch.device("cpu"))
    targets = Batches(CropSampler(frames, recipe), renderer, recipe, 0)[0, False].targets
    assert targets.labelled.sum(0).tolist() == pytest.approx([100, 300], abs=25)
    assert targets.labelled[targets.image_indices, targets.class_ids].all()


def compute_class_gradients(architecture, **extra):
    """The gradient on each class's outputs, for crops with no object."""
    network = build_network(architecture, 1, 2)
    maps = [level.detach().requires_grad_() for level in network(torch.rand(2, 1, 64, 64))]
    no_boxes, no_ids = torch.zeros(0, 4), torch.zeros(0, dtype=torch.long)
    targets = Targets(no_boxes, no_ids, no_ids, no_boxes, no_ids, **extra)
    sum(compute_losses(network.head, maps, targets, NANO_INFRARED).values()).backward()
    return maps[-1].grad[:, -2:].sum((2, 3))


@pytest.mark.parametrize("architecture", ["nano-infrared", "g-yolo"])
def test_an_unlabelled_class_has_no_background_loss(architecture):
    gradients = compute_class_gradients(architecture, labelled=torch.tensor([[1.0, 0], [1, 1]]))
    assert (gradients > 0).tolist() == [[True, False], [True, True]] and gradients[0, 1] == 0


def test_a_teacher_raises_scores_only_in_distilled_crops():
    scores = torch.tensor([[0.9, 0.0], [-1, -1]])[..., None].expand(2, 2, 64)
    gradients = compute_class_gradients("nano-infrared", teacher_scores=scores)
    assert (gradients < 0).tolist() == [[True, False], [False, False]]


@pytest.mark.parametrize("recipe", [NANO_INFRARED, NANO_VISIBLE])
@pytest.mark.parametrize("level", [0, 120, 255])
def test_composited_people_are_visible_and_avoid_existing_boxes(recipe, level):
    rng, shapes = np.random.default_rng(0), []
    for _ in range(50):
        crop = np.full((192, 192, recipe.channels), level, np.uint8)
        pastes, boxes = sample_pastes(192, np.float32([[0, 0, 60, 192]]), (), recipe, rng)
        apply_pastes(crop, pastes)
        changed = np.abs(crop.astype(int) - level).max(2)
        for x1, y1, x2, y2 in boxes.round().astype(int):
            assert changed[y1:y2, x1:x2].max() > 8 and x1 > 45
            shapes.append((x2 - x1) / (y2 - y1))
    assert min(shapes) < 0.6 and max(shapes) > 1.4  # standing and lying


def test_a_sprite_is_extracted_only_from_a_uniform_background():
    patch = np.full((30, 18, 1), 60, np.uint8)
    patch[5:25, 6:12] = 160
    sprite = extract_sprite(patch)
    assert np.array_equal(sprite.alpha > 0.5, patch[..., 0] > 100) and sprite.colour.max() == 1
    patch[:, :3] = 150
    assert extract_sprite(patch) is None


@pytest.mark.slow
def test_training_validation_matches_evaluate_on_large_frames(tmp_path, run):
    data = write_yolo_set(tmp_path / "set", 5, ("person", "vehicle"))
    options = ("--steps", 1, "--batch", 2, "--crop", 64, "--size", 128, "--weights", "g-yolo")
    assert run("train", "g-yolo", "--data", data, "--out", tmp_path, *options)[0] == 0
    evaluated = run("evaluate", data, "--model", "g-yolo", "--size", 128, "--json")[1]
    training_map50 = read_state(tmp_path / CHECKPOINT).first_scores["val"]["map50"]
    assert (
        training_map50 == pytest.approx(json.loads(evaluated)["map50"], abs=0.1)
        and training_map50 > 50
    )


def download_pretrained_weights(model):
    from huggingface_hub import hf_hub_download

    try:
        return load_file(hf_hub_download(model, "model.safetensors"))
    except OSError:
        pytest.skip("needs Hugging Face")


@pytest.mark.slow
def test_the_teacher_loads_imagenet_weights_and_freezes_its_first_layers(manifest, tmp_path, run):
    imagenet = download_pretrained_weights("timm/resnet18.a1_in1k")
    manifest.write_text(MANIFEST.replace("nano-infrared", "resnet18", 1))
    assert run("train", manifest, "--out", tmp_path, "--stage", "first")[0] == 0
    trained = load_file(tmp_path / "first" / BEST)
    assert torch.equal(
        trained["body.stages.0.1.first.conv.weight"], imagenet["layer1.1.conv1.weight"]
    )
    change = trained["body.stages.2.1.first.conv.weight"] - imagenet["layer3.1.conv1.weight"]
    assert 0 < change.abs().max() < 0.05
    assert "Apache-2.0" in read_card(tmp_path / "first" / BEST).licence


@pytest.mark.slow
@pytest.mark.parametrize("channels", [1, 3])
def test_convnext_loads_every_imagenet_weight_to_stride_16(channels):
    body = build_network("convnext-tiny", channels, 2).body
    imagenet = download_pretrained_weights(body.source)
    body.load_pretrained(imagenet)
    expected_tensors = [
        t for n, t in imagenet.items() if not n.startswith(("stem.0.w", "stages.3", "head"))
    ]
    loaded_tensors = list(body.get_pretrained_parameters())[1:]
    assert sorted(t.flatten()[0].item() for t in loaded_tensors) == sorted(
        t.flatten()[0].item() for t in expected_tensors
    )
    assert body(torch.rand(1, channels, 64, 96))[0].shape == (1, 128, 8, 12)


def test_a_large_batch_reuses_cached_sprites():
    rng, sprite_cache, no_boxes = np.random.default_rng(0), [], np.zeros((0, 4))
    crops = [
        sample_pastes(192, no_boxes, (), NANO_INFRARED, rng, sprite_cache)[0] for _ in range(60)
    ]
    pastes = [paste for crop in crops for paste in crop]
    assert len({id(paste.sprite) for paste in pastes}) == len(sprite_cache) < len(pastes) / 5
    assert len({paste.contrast for paste in pastes}) == len(pastes)


def test_shrub_distractors_exclude_small_cool_people():
    def measure_cool_pastes(scraps):
        """The minimum length of the cool people, and the number of cool distractors."""
        rng, recipe, sides, distractor_count = (
            np.random.default_rng(0),
            replace(NANO_INFRARED, scraps=scraps),
            [],
            0,
        )
        for _ in range(60):
            pastes, boxes = sample_pastes(192, np.zeros((0, 4)), [], recipe, rng)
            for paste in (candidate for candidate in pastes if candidate.contrast < 0):
                centre = np.add(
                    (paste.left, paste.top), np.divide(paste.sprite.alpha.shape, 2)[::-1]
                )
                matching_boxes = boxes[((boxes[:, :2] < centre) & (centre < boxes[:, 2:])).all(1)]
                sides += (matching_boxes[:, 2:] - matching_boxes[:, :2]).max(1).tolist()
                distractor_count += not len(matching_boxes)
        return min(sides), distractor_count

    (min_length, distractor_count), (min_length_with_shrubs, distractor_count_with_shrubs) = (
        measure_cool_pastes(0),
        measure_cool_pastes(0.5),
    )
    assert (
        min_length < 25
        and min_length_with_shrubs > 32
        and distractor_count_with_shrubs > 2 * distractor_count
    )
