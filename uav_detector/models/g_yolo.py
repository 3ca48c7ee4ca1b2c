"""G-YOLO (Drones 2024, 8(9), 495), reconstructed to fit the paper's counts."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from uav_detector.models.blocks import (
    C2f,
    Conv,
    GhostBottleneck,
    OdConv,
    Sppf,
    SqueezeExcite,
    upsample_2x,
)
from uav_detector.models.heads import AnchorFreeHead
from uav_detector.models.network import Network

SWITCHES = ("ghost", "odconv", "se", "dwconv")


class GYoloBody(nn.Module):
    """G-YOLO with all `switches`, and the paper's YOLOv8n baseline with none."""

    def __init__(self, channels: int, switches: Collection[str]) -> None:
        super().__init__()
        ghost, odconv, se, dwconv = (name in switches for name in SWITCHES)
        p5 = 128 if ghost else 256
        n4, n5 = (64, 128) if odconv else (128, 256)
        self.stem = Conv(channels, 16, 3, 2)
        self.p2: nn.Module
        if ghost:
            self.p2 = GhostBottleneck(16, 32, 32, stride=2, attention=False)
            self.p3 = nn.Sequential(GhostBottleneck(32, 64, 64, 2), GhostBottleneck(64, 64, 64))
            self.p4 = nn.Sequential(
                GhostBottleneck(64, 128, 128, 2), GhostBottleneck(128, 128, 128)
            )
            self.p5 = nn.Sequential(GhostBottleneck(128, p5, p5, 2), Sppf(p5, p5))
        else:
            self.p2, self.p3, self.p4 = (
                _build_stage(16, 1),
                _build_stage(32, 2),
                _build_stage(64, 2),
            )
            self.p5 = _build_stage(128, 1).append(Sppf(p5, p5))

        def build_fusion_block(in_channels: int, out_channels: int) -> nn.Module:
            return OdConv(in_channels, out_channels) if odconv else C2f(in_channels, out_channels)

        def build_downsampler(in_channels: int, out_channels: int) -> Conv:
            return Conv(in_channels, out_channels, 3, 2, groups=in_channels if dwconv else 1)

        t4 = p5 + 128 if se else 128
        self.t4 = SqueezeExcite(t4) if se else C2f(p5 + 128, t4)
        self.n3 = build_fusion_block(t4 + 64, 64)
        self.down3 = build_downsampler(64, 64)
        self.n4 = build_fusion_block(64 + t4, n4)
        self.down4 = build_downsampler(n4, 128)
        self.n5 = build_fusion_block(128 + p5, n5)
        self.widths = (64, n4, n5)

    def forward(self, images: Tensor) -> list[Tensor]:
        p3 = self.p3(self.p2(self.stem(images)))
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        t4 = self.t4(torch.cat([upsample_2x(p5), p4], 1))
        n3 = self.n3(torch.cat([upsample_2x(t4), p3], 1))
        n4 = self.n4(torch.cat([self.down3(n3), t4], 1))
        n5 = self.n5(torch.cat([self.down4(n4), p5], 1))
        return [n3, n4, n5]


def _build_stage(in_channels: int, depth: int) -> nn.Sequential:
    return nn.Sequential(
        Conv(in_channels, 2 * in_channels, 3, 2),
        C2f(2 * in_channels, 2 * in_channels, depth, shortcut=True),
    )


def build_g_yolo(channels: int, classes: int, switches: Collection[str] = SWITCHES) -> Network:
    body = GYoloBody(channels, switches)
    return Network(channels, body, AnchorFreeHead(body.widths, (8, 16, 32), classes))
