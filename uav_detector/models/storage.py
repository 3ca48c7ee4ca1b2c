"""Networks in .safetensors files. Batch norms are kept, so any file can be fine-tuned."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from uav_detector.core import checksum
from uav_detector.core.card import METADATA_KEY, ModelCard
from uav_detector.core.errors import ModelError
from uav_detector.core.files import write_atomically
from uav_detector.core.model_files import read_card
from uav_detector.models import build_network
from uav_detector.models.network import Network

_SCALE_SUFFIX = ".steps"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    cpu_tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    content = save(cpu_tensors, metadata)
    write_atomically(
        path, checksum.embed_checksum(content) if checksum.KEY in metadata else content
    )


def quantise_kernel(kernel: Tensor) -> tuple[Tensor, Tensor]:
    """Quantise symmetrically to [-127, 127] per output channel, and return values and scales. The
    scales are rounded to bfloat16, so that the products are exact in float32."""
    max_magnitudes = kernel.abs().amax((1, 2, 3), keepdim=True)
    scales = (max_magnitudes.clamp(min=1e-20) / 127).bfloat16().float()
    return (kernel / scales).round(), scales


def pack_kernel(tensor: Tensor) -> tuple[Tensor, Tensor | None]:
    """Convert a kernel to the smallest lossless dtype. The second result is the INT8 scales, or
    None."""
    if tensor.ndim != 4:
        return tensor, None
    quantised, scales = quantise_kernel(tensor)
    if quantised.any() and tensor.equal(quantised * scales):
        return quantised.to(torch.int8), scales
    return (tensor.half() if tensor.equal(tensor.half().float()) else tensor), None


def save_network(path: Path, network: Network, card: ModelCard) -> None:
    tensors = {}
    for name, tensor in network.state_dict().items():
        tensors[name], scales = pack_kernel(tensor)
        tensors |= {} if scales is None else {name + _SCALE_SUFFIX: scales}
    write_tensors(path, tensors, {METADATA_KEY: card.to_json(), checksum.KEY: checksum.BLANK})


def load_network(path: Path) -> tuple[Network, ModelCard]:
    card = read_card(path)
    network = build_network(card.architecture, card.channels, len(card.classes))
    tensors = load_file(path)
    try:
        for name in [name for name in tensors if name + _SCALE_SUFFIX in tensors]:
            tensors[name] = tensors[name] * tensors.pop(name + _SCALE_SUFFIX)
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise ModelError(
            f"the tensors in {path} do not match the architecture {card.architecture}"
        ) from error
    return network.eval(), card
