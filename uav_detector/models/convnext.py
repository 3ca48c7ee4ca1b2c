"""The search network: ImageNet's ConvNeXt-T (Liu et al. 2022) to stride 16, and a small neck.

Between its convolutions, tensors are (batch, height, width, channels).
"""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from uav_detector.models.blocks import Conv, ResidualConv, upsample_2x
from uav_detector.models.heads import DirectHead
from uav_detector.models.network import Network
from uav_detector.models.pretrained import Pretrained, adapt_input_kernel

# Maps each architecture name to whether it has a second output level, at stride 16.
ARCHITECTURES = {"convnext-tiny": False, "convnext-tiny-2": True}
_WIDTHS, _DEPTHS, _NECK = (96, 192, 384), (3, 3, 9), 128


class _Norm(nn.LayerNorm):
    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        # Autocast would promote the feature maps to float32, and this network is memory-bound.
        with torch.autocast("cuda", enabled=False):
            weight, bias = self.weight.to(x.dtype), self.bias.to(x.dtype)
            return functional.layer_norm(x, self.normalized_shape, weight, bias, self.eps)


class _Conv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if self.kernel_size == (1, 1):  # a matrix product fuses the bias addition
            return functional.linear(x, self.weight.flatten(1), self.bias)
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw, self.norm = _Conv(width, width, 7, padding=3, groups=width), _Norm(width)
        self.fc1, self.fc2 = _Conv(width, 4 * width, 1), _Conv(4 * width, width, 1)
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        y = self.fc2(functional.gelu(self.fc1(self.norm(self.conv_dw(x)))))
        return torch.addcmul(x, y, self.gamma.to(y.dtype))


class _Stage(nn.Sequential):
    def __init__(self, in_channels: int, width: int, depth: int) -> None:
        super().__init__()
        if in_channels != width:
            self.downsample = nn.Sequential(_Norm(in_channels), _Conv(in_channels, width, 2, 2))
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(depth)))


class ConvNextBody(Pretrained):
    source, credit = "timm/convnext_tiny.in12k_ft_in1k", "Liu et al. 2022; Wightman"

    def __init__(self, channels: int, has_coarse_level: bool) -> None:
        super().__init__()
        w4, w8, w16 = _WIDTHS
        self.stem = nn.Sequential(_Conv(channels, w4, 4, 4), _Norm(w4))
        self.stages = nn.ModuleList(map(_Stage, (w4, w4, w8), _WIDTHS, _DEPTHS))
        self.norms = nn.ModuleList(map(_Norm, _WIDTHS))
        self.from4 = Conv(w4, _NECK, 3, 2, activation=nn.ReLU)
        self.from8 = Conv(w8, _NECK, activation=nn.ReLU)
        self.from16 = Conv(w16, _NECK, activation=nn.ReLU)
        self.neck = nn.Sequential(*(ResidualConv(_NECK) for _ in range(3)))
        self.coarse_neck = ResidualConv(_NECK) if has_coarse_level else None
        # The gradients of the depthwise kernels would take a third of the step time.
        depthwise = (block.conv_dw for block in self.modules() if isinstance(block, _Block))
        self.freeze_modules(self.stem, self.stages[0], *(depthwise if has_coarse_level else ()))

    def forward(self, images: Tensor) -> list[Tensor]:
        x, levels = self.stem(images.permute(0, 2, 3, 1)), []
        for stage, norm in zip(self.stages, self.norms, strict=True):
            x = stage(x)
            levels.append(norm(x).permute(0, 3, 1, 2))
        p4, p8, p16 = levels
        coarse = self.from16(p16)
        fine = self.neck(self.from4(p4) + self.from8(p8) + upsample_2x(coarse))
        return [fine] if self.coarse_neck is None else [fine, self.coarse_neck(coarse)]

    def get_pretrained_parameters(self) -> Iterator[Tensor]:
        yield from (*self.stem.parameters(), *self.stages.parameters())

    @torch.no_grad()
    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        for name, parameter in self.named_parameters():
            if name == "stem.0.weight":
                parameter.copy_(adapt_input_kernel(tensors[name], parameter.shape[1]))
            elif name.startswith(("stem.", "stages.")):
                parameter.copy_(tensors[name.replace(".fc", ".mlp.fc")].view_as(parameter))


def build_convnext_tiny(channels: int, classes: int, has_coarse_level: bool) -> Network:
    head = DirectHead(_NECK, 8, classes, _NECK if has_coarse_level else 0)
    return Network(channels, ConvNextBody(channels, has_coarse_level), head)
