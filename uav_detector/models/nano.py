"""The nano networks, designed for measured latency: few dense layers, and a linear head."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor, nn

from uav_detector.models.blocks import Conv, ResidualConv, upsample_2x
from uav_detector.models.heads import DirectHead
from uav_detector.models.network import Network


class NanoConfig(NamedTuple):
    widths: tuple[int, int, int, int]  # at strides 4, 8, 16 and 32
    depths: tuple[int, int, int]  # at strides 8, 16 and 32
    neck_depths: tuple[int, int]  # at strides 8 and 16
    has_coarse_level: bool = False  # a second output, at stride 16


# Model files store the architecture name, so a changed configuration needs a new name.
CONFIGS = {
    "nano-infrared": NanoConfig((32, 64, 96, 128), (1, 2, 2), (1, 1)),
    "nano-infrared-2": NanoConfig((32, 64, 96, 128), (2, 3, 2), (2, 1)),
    "nano-visible": NanoConfig((32, 64, 128, 192), (2, 3, 2), (3, 2)),
    "nano-infrared-3": NanoConfig((32, 64, 96, 128), (2, 3, 2), (2, 1), has_coarse_level=True),
    "nano-visible-2": NanoConfig((32, 64, 128, 192), (2, 3, 2), (3, 2), has_coarse_level=True),
}


def adds_coarse_level(architecture: str, base_architecture: str) -> bool:
    """Whether `architecture` is `base_architecture` with a second output, and so fits its
    weights."""
    base = CONFIGS.get(base_architecture)
    return base is not None and CONFIGS.get(architecture) == base._replace(has_coarse_level=True)


class DenseBackbone(nn.Module):
    """Plain 3 x 3 convolutions at strides 8, 16 and 32."""

    def __init__(self, channels: int, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        # The stem has stride 4, because a stride-2 stage would be memory-bound.
        self.stem = Conv(channels, widths[0], 7, 4, activation=nn.ReLU)
        self.stages = nn.ModuleList(
            nn.Sequential(
                Conv(in_channels, width, 3, 2, activation=nn.ReLU),
                *_build_residual_layers(width, depth),
            )
            for (in_channels, width), depth in zip(pairwise(widths), depths, strict=True)
        )
        self.widths = tuple(widths[1:])

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = [self.stem(images)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]


class NanoBody(nn.Module):
    """Adds each coarser level of a backbone to the next finer one, down to stride 8."""

    def __init__(self, backbone: DenseBackbone, config: NanoConfig) -> None:
        super().__init__()
        self.backbone, self._has_coarse_level = backbone, config.has_coarse_level
        depths = config.neck_depths
        w8, w16, w32 = backbone.widths
        self.from32 = Conv(w32, w16, activation=nn.ReLU)
        self.n16 = nn.Sequential(
            *_build_residual_layers(w16, depths[1]), Conv(w16, w8, activation=nn.ReLU)
        )
        self.n8 = nn.Sequential(*_build_residual_layers(w8, depths[0]))

    def forward(self, images: Tensor) -> list[Tensor]:
        p8, p16, p32 = self.backbone(images)
        *layers, projection = self.n16
        coarse = p16 + upsample_2x(self.from32(p32))
        for layer in layers:
            coarse = layer(coarse)
        fine = self.n8(p8 + upsample_2x(projection(coarse)))
        return [fine, coarse] if self._has_coarse_level else [fine]


def _build_residual_layers(width: int, depth: int) -> list[nn.Module]:
    return [ResidualConv(width) for _ in range(depth)]


def build_nano(channels: int, classes: int, config: NanoConfig) -> Network:
    backbone = DenseBackbone(channels, config.widths, config.depths)
    w8, w16, _ = backbone.widths
    head = DirectHead(w8, 8, classes, w16 if config.has_coarse_level else 0)
    return Network(channels, NanoBody(backbone, config), head)
