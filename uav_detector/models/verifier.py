"""The verifier's network: ImageNet's MobileNetV4-Conv-S (Qin et al. 2024), as far as its first
block at stride 32."""

from collections import OrderedDict
from collections.abc import Iterator

from torch import Tensor, nn

from uav_detector.core.card import STRIDE, VERIFIER_CROP_SIZE
from uav_detector.models.blocks import Conv, build_depthwise_conv
from uav_detector.models.heads import ClassifierHead
from uav_detector.models.network import Network
from uav_detector.models.pretrained import PretrainedConvs

_WIDTH = 128


class InvertedBottleneck(nn.Module):
    """The paper's universal inverted bottleneck. `start_kernel` and `middle_kernel` are depthwise
    kernel sizes, or 0 for none. A block that changes the channel count has stride 2."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        start_kernel: int,
        middle_kernel: int,
        expansion: int,
    ) -> None:
        super().__init__()
        hidden, self.shortcut = in_channels * expansion, in_channels == out_channels
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        if start_kernel:
            layers["dw_start"] = build_depthwise_conv(in_channels, in_channels, start_kernel)
        layers["pw_exp"] = Conv(in_channels, hidden, activation=nn.ReLU)
        if middle_kernel:
            layers["dw_mid"] = build_depthwise_conv(
                hidden, hidden, middle_kernel, 2 - self.shortcut, nn.ReLU
            )
        layers["pw_proj"] = Conv(hidden, out_channels, activation=nn.Identity)
        self.layers = nn.Sequential(layers)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x)
        return x + y if self.shortcut else y


class MobileNetBody(PretrainedConvs):
    source, credit = "timm/mobilenetv4_conv_small.e2400_r224_in1k", "Qin et al. 2024; Wightman"

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stem = Conv(channels, 32, 3, 2, activation=nn.ReLU)
        self.stages = nn.Sequential(
            _build_fused_bottleneck(32, 32, 32),
            _build_fused_bottleneck(32, 96, 64),
            nn.Sequential(
                InvertedBottleneck(64, 96, 5, 5, 3),
                *(InvertedBottleneck(96, 96, 0, 3, 2) for _ in range(4)),
                InvertedBottleneck(96, 96, 3, 0, 4),
            ),
            nn.Sequential(InvertedBottleneck(96, _WIDTH, 3, 3, 6)),
        )
        self.configure_layers(self.stem)

    def forward(self, images: Tensor) -> list[Tensor]:
        return [self.stages(self.stem(images))]

    def get_pretrained_layers(self) -> Iterator[tuple[Conv, str, str]]:
        yield self.stem, "conv_stem", "bn1"
        for name, layer in self.stages.named_modules():
            if isinstance(layer, Conv):
                source_prefix = f"blocks.{name.replace('.layers', '')}"
                yield (
                    layer,
                    f"{source_prefix}.conv",
                    f"{source_prefix}.{'bn' if '.layers' in name else 'bn1'}",
                )


def _build_fused_bottleneck(in_channels: int, hidden: int, out_channels: int) -> nn.Module:
    return nn.Sequential(
        Conv(in_channels, hidden, 3, 2, activation=nn.ReLU),
        Conv(hidden, out_channels, activation=nn.ReLU),
    )


def build_verifier(channels: int, classes: int) -> Network:
    head = ClassifierHead(_WIDTH, VERIFIER_CROP_SIZE // STRIDE, classes)
    return Network(channels, MobileNetBody(channels), head)
