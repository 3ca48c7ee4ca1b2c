"""The lightweight blocks that the L-YOLO paper compares with Ghost, as originally defined."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from uav_detector.models.blocks import Conv, build_depthwise_conv


class ShuffleUnit(nn.Module):
    """ShuffleNetV2 (Ma et al. 2018, Fig. 3c and 3d). At stride 1, half of the channels are
    unchanged. A channel shuffle then interleaves the two halves."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        half = out_channels // 2
        self.left = (
            nn.Sequential(
                build_depthwise_conv(in_channels, in_channels, 3, 2),
                Conv(in_channels, half, activation=nn.ReLU),
            )
            if stride > 1
            else None
        )
        self.right = nn.Sequential(
            Conv(in_channels if stride > 1 else half, half, activation=nn.ReLU),
            build_depthwise_conv(half, half, 3, stride),
            Conv(half, half, activation=nn.ReLU),
        )
        self._half = half

    def forward(self, x: Tensor) -> Tensor:
        if self.left is None:
            left, right = x[:, : self._half], self.right(x[:, self._half :])
        else:
            left, right = self.left(x), self.right(x)
        return torch.stack([left, right], 2).flatten(1, 2)


class HardSqueezeExcite(nn.Module):
    """The channel attention of MobileNetV3 and PP-LCNet: reduction 4, with a hard sigmoid."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(channels, channels // 4, 1)
        self.excite = nn.Conv2d(channels // 4, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = functional.adaptive_avg_pool2d(x, 1)
        return x * functional.hardsigmoid(self.excite(self.squeeze(pooled).relu()))


class InvertedResidual(nn.Module):
    """MobileNetV3's block (Howard et al. 2019, Fig. 4). If `deep`, it has a 5 x 5 kernel, attention
    and hard swish."""

    def __init__(
        self, in_channels: int, hidden: int, out_channels: int, stride: int, deep: bool
    ) -> None:
        super().__init__()
        activation = nn.Hardswish if deep else nn.ReLU
        self.expand = (
            Conv(in_channels, hidden, activation=activation)
            if hidden > in_channels
            else nn.Identity()
        )
        self.spatial = build_depthwise_conv(hidden, hidden, 5 if deep else 3, stride, activation)
        self.attention = HardSqueezeExcite(hidden) if deep else nn.Identity()
        self.project = Conv(hidden, out_channels, activation=nn.Identity)
        self._shortcut = stride == 1 and in_channels == out_channels

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.project(self.attention(self.spatial(self.expand(x))))
        return x + y if self._shortcut else y


class DepthSepConv(nn.Sequential):
    """PP-LCNet's block (Cui et al. 2021, Fig. 2), which has no shortcut. If `tail`, it has a 5 x 5
    kernel and attention."""

    def __init__(self, in_channels: int, out_channels: int, stride: int, tail: bool) -> None:
        super().__init__(
            build_depthwise_conv(in_channels, in_channels, 5 if tail else 3, stride, nn.Hardswish),
            HardSqueezeExcite(in_channels) if tail else nn.Identity(),
            Conv(in_channels, out_channels, activation=nn.Hardswish),
        )
