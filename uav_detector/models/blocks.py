"""The layers that the networks are assembled from. Tensors are (batch, channels, height, width)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

Activation = Callable[[], nn.Module]


class Conv(nn.Module):
    """Convolution, batch norm and activation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        groups: int = 1,
        activation: Activation = nn.SiLU,
    ) -> None:
        super().__init__()
        rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = ((rows - 1) // 2, (columns - 1) // 2)
        self.conv = nn.Conv2d(
            in_channels, out_channels, kernel, stride, padding, groups=groups, bias=False
        )
        self.norm: nn.Module = nn.BatchNorm2d(out_channels, eps=1e-3, momentum=0.03)
        self.activation = activation()

    def forward(self, x: Tensor) -> Tensor:
        activated: Tensor = self.activation(self.norm(self.conv(x)))
        return activated

    def fuse_batch_norm(self) -> None:
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv = fuse_conv_bn_eval(self.conv, self.norm)
            self.norm = nn.Identity()


class ResidualConv(Conv):
    """A 3 x 3 convolution with a shortcut, which fusing folds into the kernel's centre."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, activation=nn.ReLU)
        self.shortcut = True

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.conv(x))
        activated: Tensor = self.activation(x + y if self.shortcut else y)
        return activated

    @torch.no_grad()
    def fuse_batch_norm(self) -> None:
        super().fuse_batch_norm()
        self.conv.weight[:, :, 1, 1].diagonal().add_(self.shortcut)
        self.shortcut = False


def build_depthwise_conv(
    in_channels: int,
    out_channels: int,
    kernel: int | tuple[int, int] = 3,
    stride: int = 1,
    activation: Activation = nn.Identity,
) -> Conv:
    return Conv(
        in_channels, out_channels, kernel, stride, groups=in_channels, activation=activation
    )


def upsample_2x(x: Tensor) -> Tensor:
    doubled: Tensor = functional.interpolate(x, scale_factor=2.0, mode="nearest")
    return doubled


class Ghost(nn.Module):
    """Ghost module (Han et al. 2020): a depthwise convolution derives half of the output channels
    from the other half."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int = 1,
        stride: int = 1,
        activation: Activation = nn.ReLU,
    ) -> None:
        super().__init__()
        half = out_channels // 2
        self.primary = Conv(in_channels, half, kernel, stride, activation=activation)
        self.cheap = build_depthwise_conv(half, half, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        primary = self.primary(x)
        return torch.cat([primary, self.cheap(primary)], 1)


class DfcAttention(nn.Module):
    """Decoupled fully connected attention (Tang et al. 2022), computed at half resolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.mix = Conv(in_channels, out_channels, activation=nn.Identity)
        self.horizontal = build_depthwise_conv(out_channels, out_channels, (1, 5))
        self.vertical = build_depthwise_conv(out_channels, out_channels, (5, 1))

    def forward(self, x: Tensor) -> Tensor:
        pooled = functional.avg_pool2d(x, 2)
        return upsample_2x(self.vertical(self.horizontal(self.mix(pooled))).sigmoid())


class GhostBottleneck(nn.Module):
    """Two Ghost modules and a shortcut. With DFC attention it is GhostBottleneckV2."""

    def __init__(
        self,
        in_channels: int,
        hidden: int,
        out_channels: int,
        stride: int = 1,
        attention: bool = True,
    ) -> None:
        super().__init__()
        self.expand = Ghost(in_channels, hidden)
        self.gate = DfcAttention(in_channels, hidden) if attention else None
        self.reduce = (
            build_depthwise_conv(hidden, hidden, stride=stride) if stride > 1 else nn.Identity()
        )
        self.project = Ghost(hidden, out_channels, activation=nn.Identity)
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1 or in_channels != out_channels:
            self.shortcut = nn.Sequential(
                build_depthwise_conv(in_channels, in_channels, stride=stride),
                Conv(in_channels, out_channels, activation=nn.Identity),
            )

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.expand(x)
        if self.gate is not None:
            hidden = hidden * self.gate(x)
        summed: Tensor = self.project(self.reduce(hidden)) + self.shortcut(x)
        return summed


class Bottleneck(nn.Module):
    """Two dense convolutions, with a shortcut in a backbone and none in a neck."""

    def __init__(self, channels: int, first_kernel: int, shortcut: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Conv(channels, channels, first_kernel), Conv(channels, channels, 3)
        )
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x)
        return x + y if self.shortcut else y


class C3(nn.Module):
    """A cross-stage partial block: half of the channels pass through `depth` inner blocks."""

    def __init__(
        self, in_channels: int, out_channels: int, depth: int, block: Callable[[int], nn.Module]
    ) -> None:
        super().__init__()
        half = out_channels // 2
        self.deep = nn.Sequential(Conv(in_channels, half), *(block(half) for _ in range(depth)))
        self.bypass = Conv(in_channels, half)
        self.merge = Conv(out_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        merged: Tensor = self.merge(torch.cat([self.deep(x), self.bypass(x)], 1))
        return merged


class C2f(nn.Module):
    """A cross-stage partial block that merges every bottleneck's output, not only the last."""

    def __init__(
        self, in_channels: int, out_channels: int, depth: int = 1, shortcut: bool = False
    ) -> None:
        super().__init__()
        self.half_width = out_channels // 2
        self.expand = Conv(in_channels, out_channels)
        self.steps = nn.ModuleList(Bottleneck(self.half_width, 3, shortcut) for _ in range(depth))
        self.merge = Conv(out_channels + depth * self.half_width, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.expand(x)]
        latest = parts[0][:, self.half_width :]
        for step in self.steps:
            latest = step(latest)
            parts.append(latest)
        merged: Tensor = self.merge(torch.cat(parts, 1))
        return merged


class Sppf(nn.Module):
    """Spatial pyramid pooling: three chained 5 x 5 max pools, equivalent to kernels of 5, 9 and
    13."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.reduce = Conv(in_channels, in_channels // 2)
        self.merge = Conv(in_channels * 2, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        pyramid = [self.reduce(x)]
        for _ in range(3):
            pyramid.append(functional.max_pool2d(pyramid[-1], 5, 1, 2))
        merged: Tensor = self.merge(torch.cat(pyramid, 1))
        return merged


class SqueezeExcite(nn.Module):
    """Channel attention: Eq. 2 and 3 of the G-YOLO paper."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(channels, channels // reduction, 1, bias=False)
        self.excite = nn.Conv2d(channels // reduction, channels, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        pooled = functional.adaptive_avg_pool2d(x, 1)
        return x * torch.sigmoid(self.excite(self.squeeze(pooled).relu()))


class OdConv(nn.Module):
    """Omni-dimensional dynamic convolution (Eq. 1 of the G-YOLO paper), one 1 x 1 kernel.

    With one kernel of one position, the kernel and position attentions are constant. What is
    left is a gate on the input channels, a plain convolution, and a gate on the output channels.
    """

    temperature: Tensor

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        hidden = max(in_channels // 16, 16)
        self.context = Conv(in_channels, hidden, activation=nn.ReLU)
        self.input_gate = nn.Conv2d(hidden, in_channels, 1)
        self.output_gate = nn.Conv2d(hidden, out_channels, 1)
        self.conv = nn.Conv2d(in_channels, out_channels, 1, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(out_channels, eps=1e-3, momentum=0.03)
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, x: Tensor) -> Tensor:
        context = self.context(functional.adaptive_avg_pool2d(x, 1))
        input_gate = torch.sigmoid(self.input_gate(context) / self.temperature)
        output_gate = torch.sigmoid(self.output_gate(context) / self.temperature)
        return functional.silu(self.norm(self.conv(x * input_gate) * output_gate))

    def fuse_batch_norm(self) -> None:
        # The norm's scale commutes with the output gate. Its bias does not, and is added
        # afterwards.
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv = fuse_conv_bn_eval(self.conv, self.norm)
            assert self.conv.bias is not None
            self.norm = _Bias(self.conv.bias)
            self.conv.bias = None


class _Bias(nn.Module):
    def __init__(self, bias: Tensor) -> None:
        super().__init__()
        self.bias = nn.Parameter(bias.detach().view(1, -1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bias
