"""Networks that begin from ImageNet weights, as timm publishes them on Hugging Face."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from uav_detector.models.blocks import Conv

_IMAGENET_STD = 0.226
_EPSILON = 1e-5  # of the batch norms, as they were pretrained


class Pretrained(nn.Module):
    source: str  # its name on Hugging Face
    credit: str

    def get_pretrained_parameters(self) -> Iterator[Tensor]:
        raise NotImplementedError

    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        """`tensors` are of a network that takes normalised RGB."""
        raise NotImplementedError

    def freeze_modules(self, *modules: nn.Module) -> None:
        """Exclude `modules` from training. The gradients of the early layers take a third of a
        step."""
        self._frozen = modules
        for module in modules:
            module.requires_grad_(False)

    def train(self, mode: bool = True) -> "Pretrained":
        super().train(mode)
        for module in self._frozen:
            module.eval()
        return self


class PretrainedConvs(Pretrained):
    """A pretrained network in which every layer is a convolution with a batch norm."""

    def get_pretrained_layers(self) -> Iterator[tuple[Conv, str, str]]:
        """Each pretrained layer, with the source's names for its convolution and its batch norm."""
        raise NotImplementedError

    def configure_layers(self, *frozen: nn.Module) -> None:
        self.freeze_modules(*frozen)
        for layer, *_ in self.get_pretrained_layers():
            assert isinstance(layer.norm, nn.BatchNorm2d)
            layer.norm.eps = _EPSILON

    def get_pretrained_parameters(self) -> Iterator[Tensor]:
        return (item for layer, *_ in self.get_pretrained_layers() for item in layer.parameters())

    @torch.no_grad()
    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        for index, (layer, conv, norm) in enumerate(self.get_pretrained_layers()):
            weight = tensors[f"{conv}.weight"]
            weight = weight if index else adapt_input_kernel(weight, layer.conv.in_channels)
            layer.conv.weight.copy_(weight)
            layer.norm.load_state_dict({k: tensors[f"{norm}.{k}"] for k in layer.norm.state_dict()})


def adapt_input_kernel(rgb_kernel: Tensor, channels: int) -> Tensor:
    """Adapt a kernel for normalised RGB to unnormalised BGR or greyscale input."""
    bgr = rgb_kernel.flip(1) / _IMAGENET_STD
    return bgr if channels == 3 else bgr.sum(1, True)


def find_pretrained_module(network: nn.Module) -> Pretrained | None:
    return next((item for item in network.modules() if isinstance(item, Pretrained)), None)
