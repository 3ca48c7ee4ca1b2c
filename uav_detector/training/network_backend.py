"""Adapts a network in training to the detector's backend interface."""

import torch

from uav_detector.core.arrays import Array
from uav_detector.core.card import ModelCard
from uav_detector.inference.backends.base import Backend, BackendInfo, RawPredictions
from uav_detector.inference.detector import Detector
from uav_detector.models.network import DeployedNetwork, Network


class NetworkBackend(Backend):
    def __init__(
        self, network: Network, device: torch.device, dtype: torch.dtype = torch.float32
    ) -> None:
        self._deployed, self._device = DeployedNetwork(network, dtype), device
        self.identity = BackendInfo("torch", str(device), str(dtype))

    @torch.inference_mode()
    def run_batch(self, frames: Array, min_score: float = 0.0) -> list[RawPredictions]:
        outputs = self._deployed(torch.tensor(frames, device=self._device))
        return list(zip(*(output.cpu().numpy() for output in outputs), strict=True))


def wrap_as_detector(
    network: Network, card: ModelCard, device: torch.device, verifier: Network | None = None
) -> Detector:
    verifier_backend = NetworkBackend(verifier, device) if verifier else None
    return Detector.from_backend(NetworkBackend(network, device), card, verifier_backend)
