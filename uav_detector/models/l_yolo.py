"""L-YOLO (Electronics 2023, 12(12), 2739), reconstructed to fit the paper's counts."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from uav_detector.models.blocks import (
    C3,
    Bottleneck,
    Conv,
    Ghost,
    GhostBottleneck,
    Sppf,
    upsample_2x,
)
from uav_detector.models.heads import AnchorHead
from uav_detector.models.light_blocks import DepthSepConv, InvertedResidual, ShuffleUnit
from uav_detector.models.network import Network


class _BlockFactories(NamedTuple):
    """Factories for the YOLOv5s layers that a lightweight block replaces."""

    downsample: Callable[[int, int], nn.Module]  # (in_channels, out_channels)
    bottleneck: Callable[[int, bool], nn.Module]  # of a C3: (width, in_backbone)
    reduce_channels: Callable[[int, int], nn.Module] = Conv
    stem_kernel: int = 6
    splits_channels: bool = False  # its blocks split channels, so the backbone needs no C3


_DENSE_BLOCKS = _BlockFactories(
    lambda in_channels, out_channels: Conv(in_channels, out_channels, 3, 2),
    lambda width, in_backbone: Bottleneck(width, 1, shortcut=in_backbone),
)
# Widths and repeats that the paper omits are fitted to the counts in its Table 2.
_LIGHT_BLOCKS = {
    "ghost": _BlockFactories(
        partial(Ghost, kernel=3, stride=2, activation=nn.SiLU),
        lambda width, _: GhostBottleneck(width, width // 2, width, attention=False),
        partial(Ghost, activation=nn.SiLU),
    ),
    "shufflenetv2": _BlockFactories(
        partial(ShuffleUnit, stride=2),
        lambda width, _: nn.Sequential(ShuffleUnit(width, width), ShuffleUnit(width, width)),
        stem_kernel=3,
        splits_channels=True,
    ),
    "mobilenetv3": _BlockFactories(
        lambda in_channels, out_channels: InvertedResidual(
            in_channels, in_channels, out_channels, 2, in_channels >= 128
        ),
        lambda width, _: InvertedResidual(width, 3 * width // 2, width, 1, width >= 128),
        stem_kernel=3,
    ),
    "pp-lcnet": _BlockFactories(
        lambda in_channels, out_channels: DepthSepConv(
            in_channels, out_channels, 2, in_channels >= 256
        ),
        lambda width, _: nn.Sequential(
            *(DepthSepConv(width, width, 1, width >= 256) for _ in range(4))
        ),
        stem_kernel=3,
    ),
}
SWITCHES = (*_LIGHT_BLOCKS, "p2")


class LYoloBody(nn.Module):
    """With `ghost` and `p2` it is L-YOLO, and with no switch the paper's YOLOv5s baseline."""

    def __init__(self, channels: int, switches: Collection[str]) -> None:
        super().__init__()
        blocks = next(
            (_LIGHT_BLOCKS[name] for name in switches if name in _LIGHT_BLOCKS), _DENSE_BLOCKS
        )
        downsample, bottleneck, reduce_channels, stem_kernel, splits_channels = blocks
        self.has_p2 = "p2" in switches

        def build_stage(in_channels: int, depth: int) -> nn.Sequential:
            width = 2 * in_channels
            if splits_channels:
                return nn.Sequential(
                    downsample(in_channels, width), *(bottleneck(width, True) for _ in range(depth))
                )
            return nn.Sequential(
                downsample(in_channels, width),
                C3(width, width, depth, lambda half_width: bottleneck(half_width, True)),
            )

        def build_fusion_block(in_channels: int, out_channels: int) -> C3:
            return C3(
                in_channels, out_channels, 1, lambda half_width: bottleneck(half_width, False)
            )

        self.stem = Conv(channels, 32, stem_kernel, 2)
        self.p2, self.p3, self.p4 = build_stage(32, 1), build_stage(64, 2), build_stage(128, 3)
        self.p5 = build_stage(256, 1).append(Sppf(512, 512))
        self.t5 = reduce_channels(512, 256)
        self.t4 = nn.Sequential(build_fusion_block(512, 256), reduce_channels(256, 128))
        self.t3 = nn.Sequential(build_fusion_block(256, 128))
        if self.has_p2:
            self.t3.append(reduce_channels(128, 64))
            self.n2 = build_fusion_block(128, 64)
            self.down2 = downsample(64, 64)
            self.n3 = build_fusion_block(64 + 64 + 128, 128)
        self.down3 = downsample(128, 128)
        self.n4 = build_fusion_block(128 + 128 + (256 if self.has_p2 else 0), 256)
        self.down4 = downsample(256, 256)
        self.n5 = build_fusion_block(256 + 256, 512)

    def forward(self, images: Tensor) -> list[Tensor]:
        p2 = self.p2(self.stem(images))
        p3 = self.p3(p2)
        p4 = self.p4(p3)
        t5 = self.t5(self.p5(p4))
        t4 = self.t4(torch.cat([upsample_2x(t5), p4], 1))
        t3 = self.t3(torch.cat([upsample_2x(t4), p3], 1))
        if self.has_p2:
            n2 = self.n2(torch.cat([upsample_2x(t3), p2], 1))
            # p3 and p4 are the paper's same-scale skip connections.
            n3 = self.n3(torch.cat([self.down2(n2), t3, p3], 1))
            levels = [n2, n3, self.n4(torch.cat([self.down3(n3), t4, p4], 1))]
        else:
            levels = [t3, self.n4(torch.cat([self.down3(t3), t4], 1))]
        return [*levels, self.n5(torch.cat([self.down4(levels[-1]), t5], 1))]


def build_l_yolo(
    channels: int, classes: int, switches: Collection[str] = ("ghost", "p2")
) -> Network:
    strides = (4, 8, 16, 32) if "p2" in switches else (8, 16, 32)
    head = AnchorHead([16 * stride for stride in strides], strides, classes)
    return Network(channels, LYoloBody(channels, switches), head)
