import pytest
import torch
from torch.nn import functional as f

from uav_detector.models import blocks, light_blocks


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def randomise_batch_norms(module):
    """Give every batch norm in `module` non-identity statistics, and switch to evaluation mode."""
    for norm in module.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                tensor.data.uniform_(0.5, 1.5)
    return module.eval()


def apply_conv_and_norm(layer, x, **options):
    return layer.norm(f.conv2d(x, layer.conv.weight, **options))


def test_ghost_module_matches_its_definition():
    ghost, x = randomise_batch_norms(blocks.Ghost(6, 8)), torch.randn(2, 6, 8, 8)
    assert ghost.primary.conv.weight.shape == (4, 6, 1, 1)
    assert ghost.cheap.conv.weight.shape == (4, 1, 3, 3)
    half = apply_conv_and_norm(ghost.primary, x).relu()
    derived = apply_conv_and_norm(ghost.cheap, half, padding=1, groups=4).relu()
    torch.testing.assert_close(ghost(x), torch.cat([half, derived], 1))


def test_dfc_attention_matches_its_definition():
    gate, x = randomise_batch_norms(blocks.DfcAttention(6, 8)), torch.randn(2, 6, 12, 16)
    y = apply_conv_and_norm(gate.mix, x.view(2, 6, 6, 2, 8, 2).mean((3, 5)))
    y = apply_conv_and_norm(gate.horizontal, y, padding=(0, 2), groups=8)
    y = apply_conv_and_norm(gate.vertical, y, padding=(2, 0), groups=8).sigmoid()
    torch.testing.assert_close(gate(x), y.repeat_interleave(2, 2).repeat_interleave(2, 3))


def test_ghost_bottleneck_v2_matches_its_definition():
    x = torch.randn(2, 8, 8, 8)
    plain, strided = (
        randomise_batch_norms(blocks.GhostBottleneck(8, 16, 8)),
        randomise_batch_norms(blocks.GhostBottleneck(8, 16, 12, 2)),
    )
    torch.testing.assert_close(plain(x), x + plain.project(plain.expand(x) * plain.gate(x)))
    hidden = apply_conv_and_norm(
        strided.reduce, strided.expand(x) * strided.gate(x), stride=2, padding=1, groups=16
    )
    shortcut = apply_conv_and_norm(
        strided.shortcut[1],
        apply_conv_and_norm(strided.shortcut[0], x, stride=2, padding=1, groups=8),
    )
    torch.testing.assert_close(strided(x), strided.project(hidden) + shortcut)
    assert plain.project(plain.expand(x)).min() < 0  # the second Ghost module is linear


def test_squeeze_excite_matches_its_definition():
    block, x = blocks.SqueezeExcite(32), torch.randn(2, 32, 4, 4)
    w1, w2 = block.squeeze.weight.flatten(1), block.excite.weight.flatten(1)
    s = torch.sigmoid((x.mean((2, 3)) @ w1.T).relu() @ w2.T)
    torch.testing.assert_close(block(x), x * s[..., None, None])


def test_odconv_equals_a_kernel_reweighted_for_each_image():
    block, x = randomise_batch_norms(blocks.OdConv(24, 10)), torch.randn(3, 24, 5, 5)
    block.temperature.fill_(2.0)
    context = apply_conv_and_norm(block.context, x.mean((2, 3), keepdim=True)).relu()
    inputs, outputs = (
        torch.sigmoid(gate(context) / 2) for gate in (block.input_gate, block.output_gate)
    )
    per_image = [
        f.conv2d(x[i], outputs[i, :, None] * inputs[i] * block.conv.weight) for i in range(3)
    ]
    expected = f.silu(block.norm(torch.stack(per_image)))
    torch.testing.assert_close(block(x), expected)
    block.fuse_batch_norm()
    torch.testing.assert_close(block(x), expected)


def test_sppf_equals_pools_of_5_9_and_13():
    block, x = randomise_batch_norms(blocks.Sppf(8, 8)), torch.randn(1, 8, 16, 16)
    pools = [f.max_pool2d(block.reduce(x), k, 1, k // 2) for k in (1, 5, 9, 13)]
    torch.testing.assert_close(block(x), block.merge(torch.cat(pools, 1)))


def test_shufflenet_v2_units_match_their_definition():
    x = torch.randn(2, 8, 8, 8)
    plain, strided = (
        randomise_batch_norms(light_blocks.ShuffleUnit(8, 8 * step, step)) for step in (1, 2)
    )

    def apply_right_branch(unit, x, stride):
        first, middle, last = unit.right
        y = apply_conv_and_norm(first, x).relu()
        return apply_conv_and_norm(
            last, apply_conv_and_norm(middle, y, stride=stride, padding=1, groups=len(y[0]))
        ).relu()

    concatenated = torch.cat([x[:, :4], apply_right_branch(plain, x[:, 4:], 1)], 1)
    torch.testing.assert_close(plain(x), f.channel_shuffle(concatenated, 2))
    left = apply_conv_and_norm(
        strided.left[1], apply_conv_and_norm(strided.left[0], x, stride=2, padding=1, groups=8)
    ).relu()
    concatenated = torch.cat([left, apply_right_branch(strided, x, 2)], 1)
    torch.testing.assert_close(strided(x), f.channel_shuffle(concatenated, 2))


def apply_hard_swish(x):
    return x * (x + 3).clamp(0, 6) / 6


def apply_hard_attention(layer, x):
    assert layer.squeeze.out_channels == len(x[0]) // 4
    gate = layer.excite(layer.squeeze(x.mean((2, 3), keepdim=True)).relu())
    return x * (gate + 3).clamp(0, 6) / 6


def test_mobilenet_v3_block_matches_its_definition():
    x = torch.randn(2, 8, 8, 8)
    deep = randomise_batch_norms(light_blocks.InvertedResidual(8, 16, 8, 1, deep=True))
    y = apply_hard_swish(
        apply_conv_and_norm(
            deep.spatial,
            apply_hard_swish(apply_conv_and_norm(deep.expand, x)),
            padding=2,
            groups=16,
        )
    )
    torch.testing.assert_close(
        deep(x), x + apply_conv_and_norm(deep.project, apply_hard_attention(deep.attention, y))
    )
    early = randomise_batch_norms(light_blocks.InvertedResidual(8, 8, 16, 2, deep=False))
    y = apply_conv_and_norm(early.spatial, x, stride=2, padding=1, groups=8).relu()
    torch.testing.assert_close(early(x), apply_conv_and_norm(early.project, y))


@pytest.mark.parametrize("tail", [False, True])
def test_pp_lcnet_block_matches_its_definition(tail):
    block, x = (
        randomise_batch_norms(light_blocks.DepthSepConv(8, 8, 1, tail)),
        torch.randn(2, 8, 8, 8),
    )
    y = apply_hard_swish(apply_conv_and_norm(block[0], x, padding=1 + tail, groups=8))
    y = apply_hard_attention(block[1], y) if tail else y
    torch.testing.assert_close(block(x), apply_hard_swish(apply_conv_and_norm(block[2], y)))
