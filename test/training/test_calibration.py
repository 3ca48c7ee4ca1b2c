from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from uav_detector import Detector
from uav_detector.core.model_files import find_model
from uav_detector.datasets.labels import Sample
from uav_detector.datasets.loading import load_dataset
from uav_detector.datasets.mix import Part
from uav_detector.export.calibration import calibrate_network, fit_platt_scaling, scale_class_logits
from uav_detector.export.kernel_packing import round_kernels_to_int8
from uav_detector.export.onnx_graph import export_pair
from uav_detector.models import build_network
from uav_detector.models.network import DeployedNetwork
from uav_detector.models.storage import load_network
from uav_detector.training.network_backend import wrap_as_detector
from uav_detector.training.recipes import NANO_VISIBLE, SEARCH_VISIBLE, adapt_to_weights

from support.released import RELEASED_MODEL
from support.samples import build_labels, write_yolo_set


def test_platt_scaling_recovers_the_true_mapping():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.1, 0.9, 20_000)
    is_true_positive = rng.random(len(scores)) < expit(2 * logit(scores) + 0.5)
    fitted = fit_platt_scaling(scores[is_true_positive], scores[~is_true_positive])
    assert fitted == pytest.approx((2, 0.5), abs=0.1)


def test_calibration_changes_only_the_scores_of_its_classes_on_both_levels():
    torch.manual_seed(0)
    network = build_network("nano-infrared-3", 1, 3).eval()
    frames = torch.randint(256, (1, 64, 96, 1), dtype=torch.uint8)
    boxes, scores = DeployedNetwork(network)(frames)
    scale_class_logits(network, np.array([1]), 0.7, 1.5)
    scores[:, 1] = (0.7 * scores[:, 1].logit() + 1.5).sigmoid()
    torch.testing.assert_close(DeployedNetwork(network)(frames), (boxes, scores))


@pytest.mark.slow
def test_a_convnext_graph_stores_its_matmul_weights_as_int8(tmp_path):
    torch.manual_seed(0)
    network = round_kernels_to_int8(build_network("convnext-tiny-2", 1, 3).eval())
    card = replace(find_model("g-yolo").card, architecture="convnext-tiny-2")
    graph = export_pair(network, card, tmp_path / "search")[1]
    assert graph.stat().st_size < 1.05 * network.count_parameters()
    frames = torch.randint(256, (1, 160, 128, 1), dtype=torch.uint8)
    outputs = Detector(graph, device="cpu", precision="fp32").forward(frames[0].numpy())
    for exported, expected in zip(outputs, DeployedNetwork(network)(frames), strict=True):
        assert exported == pytest.approx(expected[0].numpy(), abs=1e-3)


def test_fine_tuning_keeps_a_search_models_rate_for_its_pretrained_layers():
    card = find_model("search-visible").card
    recipe = adapt_to_weights(NANO_VISIBLE, card)
    assert recipe.pretrained_rate == SEARCH_VISIBLE.pretrained_rate < 1
    assert recipe.ground_resolution == card.ground_resolution


def test_false_vehicles_in_a_set_with_no_objects_lower_the_vehicle_scores(tmp_path):
    network, card = load_network(RELEASED_MODEL.with_suffix(".safetensors"))
    detector = wrap_as_detector(
        network, replace(card, size=256, verifier=None), torch.device("cpu")
    )
    dataset = load_dataset(write_yolo_set(tmp_path, 4, ("person", "vehicle")), "all")
    unlabelled = [Sample(sample.path, build_labels([])) for sample in dataset.samples]
    in_domain = replace(dataset, samples=dataset.samples + unlabelled[:1])
    empty = replace(dataset, class_names=(), samples=unlabelled * 2)
    sample = dataset.samples[0]
    frames = torch.from_numpy(sample.load_image())[None, ..., None]

    def compute_vehicle_score(*datasets):
        parts = [Part.from_dataset(dataset) for dataset in datasets]
        calibrated = calibrate_network(network, detector, parts, lambda: None)
        return DeployedNetwork(calibrated)(frames)[1][0, 1].max().item()

    assert compute_vehicle_score(in_domain, empty) < 0.5 < compute_vehicle_score(in_domain)
