"""The base network, and its wrapper for deployment."""

import copy

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from uav_detector.models.blocks import Conv, OdConv
from uav_detector.models.heads import Head


class Network(nn.Module):
    """A feature extractor and a head. Input is (batch, channels, height, width) in 0 to 1."""

    def __init__(self, channels: int, body: nn.Module, head: Head) -> None:
        super().__init__()
        self.channels = channels
        self.body = body
        self.head = head

    def forward(self, images: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.head(self.extract_features(images))
        return maps

    def extract_features(self, images: Tensor) -> list[Tensor]:
        levels: list[Tensor] = self.body(images - 0.5)
        return levels

    def create_fused_copy(self) -> "Network":
        """A copy for inference, with batch norms folded into their convolutions."""
        network = copy.deepcopy(self).eval()
        for module in list(network.modules()):
            if isinstance(module, Conv | OdConv):
                module.fuse_batch_norm()
        return network.requires_grad_(False)

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def count_gflops(self, size: int = 640) -> float:
        """Twice the multiply-adds of the convolutions on a square frame, as both papers count."""
        network = copy.deepcopy(self).eval().to("meta")
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, self.channels, size, size, device="meta"))
        return float(counter.get_total_flops() / 1e9)


class DeployedNetwork(nn.Module):
    """From uint8 frames (batch, height, width, channels) to the output of `Head.decode`."""

    def __init__(self, network: Network, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.network = network.create_fused_copy().to(dtype)
        self.dtype = dtype

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        # The cast comes first: it is the only operation that TensorRT allows on uint8.
        images = frames.to(self.dtype).permute(0, 3, 1, 2) * (1 / 255)
        return self.network.head.decode(self.network(images))
