import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from uav_detector.models import build_network
from uav_detector.models.heads import compute_cell_centres
from uav_detector.training import assignment
from uav_detector.training.anchors import cluster_anchors, sample_initial_centres
from uav_detector.training.data.batches import Targets
from uav_detector.training.iou import compute_ciou_loss, compute_eiou_loss, compute_iou
from uav_detector.training.losses import (
    compute_distribution_focal_loss,
    compute_losses,
    compute_slide_weight,
)
from uav_detector.training.optimiser import orthogonalise_matrices
from uav_detector.training.recipes import G_YOLO, L_YOLO, NANO_INFRARED

# The intersection is 2 x 1, the enclosing box 4 x 5, and the centres (2, 1) and (3, 3).
PREDICTED, TRUE = torch.tensor([0.0, 0, 4, 2]), torch.tensor([2.0, 1, 4, 5])
IOU, CENTRES = 2 / 14, 5 / 41


def create_targets(boxes, ignored=()):
    boxes, ignored = (
        torch.tensor(rows, dtype=torch.float32).view(-1, 4) for rows in (boxes, ignored)
    )
    zeros = torch.zeros(len(boxes), dtype=torch.long)
    return Targets(boxes, zeros, zeros, ignored, torch.zeros(len(ignored), dtype=torch.long))


def test_ciou_loss_matches_its_formula():
    v = 4 / math.pi**2 * (math.atan(2 / 4) - math.atan(4 / 2)) ** 2
    assert compute_ciou_loss(PREDICTED, TRUE).item() == pytest.approx(
        1 - IOU + CENTRES + v * v / (1 - IOU + v)
    )


def test_eiou_loss_matches_its_formula():
    expected = 1 - IOU + CENTRES + 4 / 16 + 4 / 25
    assert compute_eiou_loss(PREDICTED, TRUE).item() == pytest.approx(expected)
    assert compute_eiou_loss(PREDICTED, TRUE, focal=True).item() == pytest.approx(
        expected * IOU**0.5
    )


def test_slide_weight_matches_its_formula():
    weights = compute_slide_weight(torch.tensor([0.0, 0.49, 0.55, 0.6, 0.9]), torch.tensor(0.6))
    assert weights.tolist() == pytest.approx([1, 1, math.exp(0.4), math.exp(0.4), math.exp(0.1)])


def test_distribution_focal_loss_matches_its_formula():
    loss = compute_distribution_focal_loss(
        torch.tensor([0.1, 0.2, 0.3, 0.4]).log(), torch.tensor(1.25)
    )
    assert loss.item() == pytest.approx(-0.75 * math.log(0.2) - 0.25 * math.log(0.3))


def test_task_aligned_assignment_matches_a_reference_loop():
    torch.manual_seed(0)
    centres = compute_cell_centres(torch.zeros(8, 8)) * 8
    boxes = torch.cat([centres - 4 - 12 * torch.rand(2, 64), centres + 4 + 12 * torch.rand(2, 64)])
    scores, truth = torch.rand(1, 1, 64), create_targets([[2, 2, 42, 40], [18, 10, 60, 50]])
    candidates = {}
    for index, box in enumerate(truth.boxes):
        overlaps = compute_iou(boxes.T, box)
        inside = [
            c
            for c in range(64)
            if (box[:2] <= centres[:, c]).all() and (centres[:, c] < box[2:]).all()
        ]
        metric = {c: float(scores[0, 0, c] ** 0.5 * overlaps[c] ** 6) for c in inside}
        for cell in sorted(inside, key=metric.get)[-10:]:
            candidates[cell] = max(
                candidates.get(cell, ()), (float(overlaps[cell]), metric[cell], index)
            )
    assert len(candidates) < 20  # so some cells were candidates of both objects

    matches = assignment.assign_task_aligned(boxes[None], scores, centres, truth)
    objects, cells, _, qualities, _ = (column[matches.kept].tolist() for column in matches)
    assert not matches.quality[~matches.kept].any()
    assert dict(zip(cells, objects, strict=True)) == {
        cell: candidate[2] for cell, candidate in candidates.items()
    }
    for cell, quality in zip(cells, qualities, strict=True):
        best_iou, best_metric, _ = np.max(
            [c for c in candidates.values() if c[2] == candidates[cell][2]], 0
        )
        assert quality == pytest.approx(candidates[cell][1] / best_metric * best_iou, rel=1e-4)


def test_an_object_between_cell_centres_still_gets_a_cell():
    centres = compute_cell_centres(torch.zeros(4, 4)) * 8
    boxes = torch.cat([centres - 6, centres + 6])[None]
    matches = assignment.assign_task_aligned(
        boxes, torch.rand(1, 1, 16), centres, create_targets([[5, 5, 9, 9]])
    )
    assert matches.cells[matches.kept].tolist() == [0]


def test_anchors_match_by_shape_in_neighbouring_cells():
    anchors = torch.tensor([[[2.0, 2], [10, 10], [50, 10]]])
    boxes = torch.tensor([[13.0, 9, 23, 19], [0, 0, 900, 10]])
    fits = assignment.match_anchor_shapes(boxes, anchors)[:, 0]
    assert fits.tolist() == [[False, True, False], [False, False, True]]
    # The centre (18, 14) is in cell (2, 1), nearer its left and its lower neighbour.
    matches = assignment.assign_neighbouring_cells(boxes[:1], fits[:1], 8, 4, 4)
    assert matches.cells[matches.is_valid].tolist() == [6, 5, 10]


@pytest.mark.parametrize("recipe", [G_YOLO, L_YOLO, NANO_INFRARED], ids=lambda recipe: recipe.name)
@pytest.mark.parametrize("boxes", [[], [[8, 8, 24, 28]]])
def test_ignored_regions_have_zero_gradient(recipe, boxes):
    network = build_network(recipe.architecture, recipe.channels, 3).eval()
    maps = [
        level.detach().requires_grad_()
        for level in network(torch.rand(1, recipe.channels, 64, 128))
    ]
    terms = compute_losses(
        network.head, maps, create_targets(boxes, ignored=[[64, 0, 128, 64]]), recipe
    )
    sum(terms.values()).backward()
    halves = [level.grad.abs().chunk(2, -1) for level in maps]
    assert sum(left.sum() for left, _ in halves) > 0
    assert sum(right.sum() for _, right in halves) == 0


@pytest.mark.parametrize("recipe", [G_YOLO, L_YOLO, NANO_INFRARED], ids=lambda recipe: recipe.name)
def test_padding_and_the_device_change_no_loss_or_gradient(recipe):
    torch.manual_seed(0)
    network = build_network(recipe.architecture, recipe.channels, 3)
    maps = network(torch.rand(2, recipe.channels, 64, 64))
    truth = create_targets(
        [[0, 0, 9, 12], [8, 8, 24, 28], [12, 6, 40, 30]], ignored=[[30, 20, 64, 64]]
    )

    def compute_losses_and_gradients(truth, device):
        device_maps = [level.detach().to(device).requires_grad_() for level in maps]
        terms = compute_losses(
            network.head.to(device), device_maps, truth.to(device), recipe
        ).values()
        return [tensor.cpu() for tensor in (*terms, *torch.autograd.grad(sum(terms), device_maps))]

    best_device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.testing.assert_close(
        compute_losses_and_gradients(truth.pad_rows(9), best_device),
        compute_losses_and_gradients(truth, "cpu"),
    )


@pytest.mark.parametrize("recipe", [G_YOLO, L_YOLO, NANO_INFRARED], ids=lambda recipe: recipe.name)
def test_a_step_needs_no_host_synchronisation(recipe):
    # Tensors on the meta device have shapes but no values, so reading one raises.
    network = build_network(recipe.architecture, recipe.channels, 3).to("meta")
    maps = network(torch.empty(2, recipe.channels, 64, 64, device="meta"))
    terms = compute_losses(
        network.head, maps, create_targets([[8, 8, 24, 28]]).pad_rows(4).to("meta"), recipe
    )
    sum(terms.values()).backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_slide_loss_weights_only_the_class_term():
    torch.manual_seed(0)
    network = build_network("g-yolo", 1, 3).eval()
    maps, truth = network(torch.rand(1, 1, 128, 128)), create_targets([[4, 4, 120, 120]])
    with_slide, without_slide = (
        compute_losses(network.head, maps, truth, replace(G_YOLO, slide_loss=on))
        for on in (True, False)
    )
    assert (
        with_slide["class"] > without_slide["class"] and with_slide["box"] == without_slide["box"]
    )


def test_anchor_clustering_recovers_the_cluster_centres():
    rng, truth = np.random.default_rng(0), np.array([[4.0, 9], [30, 12], [80, 90]])
    sizes = np.repeat(truth, 200, 0) * rng.normal(1, 0.03, (600, 2))
    assert cluster_anchors(sizes, 3, rng) == pytest.approx(truth, rel=0.02)


def test_k_means_plus_plus_samples_by_squared_distance():
    sizes, rng = np.array([[10.0, 10], [10, 5], [10, 2.5]]), np.random.default_rng(0)
    samples = [sample_initial_centres(sizes, 2, rng)[:, 1] for _ in range(1500)]
    is_furthest = [second == 2.5 for first, second in samples if first == 10]
    assert np.mean(is_furthest) == pytest.approx(0.75**2 / (0.75**2 + 0.5**2), abs=0.06)


@pytest.mark.parametrize("shape", [(2, 16, 40), (2, 40, 16)])
def test_muon_updates_are_nearly_orthogonal(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalise_matrices(torch.randn(shape)))
    assert values.min() > 0.6 and values.max() < 1.25


@pytest.mark.parametrize(
    ("length", "expected"), [(20, [True, False]), (70, [True, True]), (120, [False, True])]
)
def test_an_object_is_assigned_to_the_levels_for_its_length(length, expected):
    network = build_network("nano-infrared-3", 1, 1)
    maps = [level.detach().requires_grad_() for level in network(torch.rand(1, 1, 128, 128))]
    truth = create_targets([[4, 4, 4 + length, 4 + length * 0.6]])
    compute_losses(network.head, maps, truth, NANO_INFRARED)["box"].backward()
    assert [bool(level.grad.any()) for level in maps] == expected


def test_a_persons_cells_are_negatives_for_a_class_that_the_set_does_not_label():
    network = build_network("nano-infrared-2", 1, 2)
    maps = [level.detach().requires_grad_() for level in network(torch.rand(1, 1, 64, 64))]
    truth = create_targets([[8, 8, 24, 24]])._replace(labelled=torch.tensor([[1.0, 0]]))
    compute_losses(network.head, maps, truth, NANO_INFRARED)["class"].backward()
    assert (maps[0].grad[0, 5] > 0).nonzero().tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]
