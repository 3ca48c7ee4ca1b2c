import math

import pytest
import torch

from uav_detector.core.model_files import WEIGHTS, list_shipped_models
from uav_detector.models import build_network
from uav_detector.models.heads import AnchorFreeHead, AnchorHead, DirectHead
from uav_detector.models.storage import load_network
from uav_detector.training.papers import TABLES

ROWS = [row for table in TABLES.values() for row in table]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.recipe.name)
def test_each_ablation_row_has_the_papers_size(row):
    recipe = row.recipe
    network = build_network(recipe.architecture, recipe.channels, 3 if recipe.channels == 1 else 10)
    assert network.count_parameters() / 1e6 == pytest.approx(row.parameters, rel=0.1)
    assert network.count_gflops() == pytest.approx(row.gflops, rel=0.1)


@pytest.mark.parametrize("name", list_shipped_models())
def test_fusing_removes_batch_norms_and_preserves_outputs(name):
    network, card = load_network(WEIGHTS / f"{name}.safetensors")
    assert (card.parameters, card.gflops) == (
        network.count_parameters(),
        round(network.count_gflops(), 2),
    )
    fused, images = network.create_fused_copy(), torch.rand(1, card.channels, 64, 96)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in fused.modules())
    torch.testing.assert_close(fused(images), network(images), atol=2e-3, rtol=1e-3)


def test_anchor_free_head_decodes_boxes():
    sides = torch.full((1, 4, 16, 2, 3), -99.0)
    for side, bins in enumerate([[1], [2], [3, 4], [0]]):
        sides[0, side, bins] = 0
    boxes, scores = AnchorFreeHead([8], [8], 2).decode(
        [sides.flatten(1, 2), torch.zeros(1, 2, 2, 3)]
    )
    assert boxes[0, :, 5].tolist() == [20 - 8, 12 - 16, 20 + 28, 12]
    assert scores.shape == (1, 2, 6) and (scores == 0.5).all()


def test_anchor_head_decodes_boxes():
    boxes, scores = AnchorHead([8], [8], 2).decode([torch.zeros(1, 21, 2, 3)])
    assert boxes[0, :, 6 + 5].tolist() == [20 - 8, 12 - 15, 20 + 8, 12 + 15]  # the 16 x 30 anchor
    assert scores.shape == (1, 2, 18) and (scores == 0.25).all()


def test_direct_head_decodes_boxes():
    level = torch.zeros(1, 6, 2, 3)
    level[0, :4, 1, 2] = torch.tensor([0.5, -1, math.log(2), 0])
    boxes, scores = DirectHead(8, 8, 2).decode([level])
    assert boxes[0, :, 5].tolist() == pytest.approx([20 + 12 - 24, 12 - 12 - 12, 20 + 12 + 24, 12])
    assert scores.shape == (1, 2, 6) and (scores == 0.5).all()
