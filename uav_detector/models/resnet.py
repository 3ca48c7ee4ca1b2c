"""A teacher: ImageNet's ResNet-18 (He et al. 2016) to stride 16, with a small neck.

It is too slow for onboard use, but has far fewer false positives than a nano network.
"""

from collections.abc import Iterator

from torch import Tensor, nn
from torch.nn import functional

from uav_detector.models.blocks import Conv, ResidualConv, upsample_2x
from uav_detector.models.heads import DirectHead
from uav_detector.models.network import Network
from uav_detector.models.pretrained import PretrainedConvs

ARCHITECTURE = "resnet18"
_NECK = 96


class _BasicBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.first = Conv(in_channels, out_channels, 3, stride, activation=nn.ReLU)
        self.second = Conv(out_channels, out_channels, 3, activation=nn.Identity)
        self.shortcut = (
            Conv(in_channels, out_channels, 1, stride, activation=nn.Identity)
            if stride > 1
            else nn.Identity()
        )

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.second(self.first(x)) + self.shortcut(x))


class ResNetBody(PretrainedConvs):
    source, credit = "timm/resnet18.a1_in1k", "Wightman et al. 2021"

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stem = Conv(channels, 64, 7, 2, activation=nn.ReLU)
        self.stages = nn.ModuleList(
            nn.Sequential(_BasicBlock(in_channels, width), _BasicBlock(width, width))
            for in_channels, width in ((64, 64), (64, 128), (128, 256))
        )
        self.from16 = Conv(256, _NECK, activation=nn.ReLU)
        self.from8 = Conv(128, _NECK, activation=nn.ReLU)
        self.neck = nn.Sequential(ResidualConv(_NECK), ResidualConv(_NECK))
        self.configure_layers(self.stem, self.stages[0])

    def forward(self, images: Tensor) -> list[Tensor]:
        p8 = self.stages[1](self.stages[0](functional.max_pool2d(self.stem(images), 3, 2, 1)))
        return [self.neck(self.from8(p8) + upsample_2x(self.from16(self.stages[2](p8))))]

    def get_pretrained_layers(self) -> Iterator[tuple[Conv, str, str]]:
        yield self.stem, "conv1", "bn1"
        for name, block in self.stages.named_modules():
            if isinstance(block, _BasicBlock):
                stage, block_index = name.split(".")
                source_prefix = f"layer{int(stage) + 1}.{block_index}"
                yield block.first, f"{source_prefix}.conv1", f"{source_prefix}.bn1"
                yield block.second, f"{source_prefix}.conv2", f"{source_prefix}.bn2"
                if isinstance(block.shortcut, Conv):
                    yield (
                        block.shortcut,
                        f"{source_prefix}.downsample.0",
                        f"{source_prefix}.downsample.1",
                    )


def build_resnet18(channels: int, classes: int) -> Network:
    return Network(channels, ResNetBody(channels), DirectHead(_NECK, 8, classes))
