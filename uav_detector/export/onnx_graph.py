"""Writes a model's two files: .onnx for inference, and .safetensors for torch and training."""

import io
import warnings
from pathlib import Path

import onnx
import torch

from uav_detector.core.card import ModelCard
from uav_detector.core.files import write_atomically
from uav_detector.export.kernel_packing import pack_initializers
from uav_detector.export.serialisation import serialise_model
from uav_detector.inference.backends.onnx_backend import INPUT
from uav_detector.models.network import DeployedNetwork, Network
from uav_detector.models.storage import save_network

# The newest opset that TensorRT and ONNX Runtime in JetPack 6.0 fully support.
_OPSET = 17


def export_pair(network: Network, card: ModelCard, stem: Path) -> tuple[Path, Path]:
    stem.parent.mkdir(parents=True, exist_ok=True)
    weights, graph = Path(f"{stem}.safetensors"), Path(f"{stem}.onnx")
    content = serialise_to_onnx(network, card)
    save_network(weights, network, card)
    write_atomically(graph, content)
    return weights, graph


def serialise_to_onnx(network: Network, card: ModelCard, compact: bool = True) -> bytes:
    """The fused network with normalisation and box decoding, for any batch and frame size."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            DeployedNetwork(network).eval(),
            (torch.zeros((1, 96, 128, card.channels), dtype=torch.uint8),),
            buffer,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=["boxes", "scores"],
            dynamic_axes={
                INPUT: {0: "batch", 1: "height", 2: "width"},
                "boxes": {0: "batch", 2: "cells"},
                "scores": {0: "batch", 2: "cells"},
            },
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    if compact:
        pack_initializers(model.graph, network)
    return serialise_model(model, card)
