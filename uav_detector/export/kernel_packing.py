"""Compact model files: kernels are stored as FP16 or INT8, and expanded to FP32 on load."""

import copy
from collections.abc import Callable

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from uav_detector.models.network import Network
from uav_detector.models.storage import pack_kernel, quantise_kernel


def round_kernels_to_fp16(network: Network) -> Network:
    return _round_kernels(network, lambda k: k.half() if pack_kernel(k)[0].dtype == k.dtype else k)


def round_kernels_to_int8(network: Network) -> Network:
    return _round_kernels(network, lambda k: torch.mul(*quantise_kernel(k)))


@torch.no_grad()
def _round_kernels(network: Network, rounding: Callable[[Tensor], Tensor]) -> Network:
    network = copy.deepcopy(network)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.copy_(rounding(module.weight))
    return network


def pack_initializers(graph: onnx.GraphProto, network: Network) -> None:
    """Replace each fused kernel with nodes that compute it from the network's packed kernel.

    Rounding the fused kernels instead would make the graph differ from the network. The runtime
    constant-folds these nodes on load.
    """
    kernels = {f"network.{name}": tensor for name, tensor in network.state_dict().items()}
    # A 1 x 1 kernel that runs as a matrix product is exported transposed, and without its name.
    matrices = {
        kernel.flatten(1).T.numpy().tobytes(): kernel
        for kernel in kernels.values()
        if kernel.shape[2:] == (1, 1)
    }
    nodes = []
    for tensor in list(graph.initializer):
        name, is_matrix = tensor.name, len(tensor.dims) == 2
        kernel = matrices.get(tensor.raw_data) if is_matrix else kernels.get(name)
        if kernel is None or (packed_kernel := pack_kernel(kernel)[0]).dtype == kernel.dtype:
            continue
        fused = numpy_helper.to_array(tensor)
        ratios = ((kernel if is_matrix else torch.tensor(fused)) / packed_kernel).flatten(1)
        scale = ratios.nanmedian(1).values.nan_to_num(0, 0, 0).view(-1, 1, 1, 1).numpy()
        if is_matrix:
            packed_kernel, scale = packed_kernel.flatten(1).T, scale.ravel()
        # Any remaining difference is a residual connection folded into the kernel's centre.
        indices = np.argwhere(
            ~np.isclose(fused, packed_kernel.numpy() * scale, rtol=1e-6, atol=1e-12)
        )
        parts = {"short": packed_kernel.numpy(), "scale": scale}
        parts |= {"places": indices, "values": fused[tuple(indices.T)]} if len(indices) else {}
        graph.initializer.remove(tensor)
        graph.initializer.extend(
            numpy_helper.from_array(v, f"{name}/{k}") for k, v in parts.items()
        )
        scaled = f"{name}/scaled" if len(indices) else name
        nodes += [
            helper.make_node("Cast", [f"{name}/short"], [f"{name}/float"], to=TensorProto.FLOAT),
            helper.make_node("Mul", [f"{name}/float", f"{name}/scale"], [scaled]),
        ]
        if len(indices):
            inputs = [scaled, f"{name}/places", f"{name}/values"]
            nodes.append(helper.make_node("ScatterND", inputs, [name]))
    nodes += graph.node
    del graph.node[:]
    graph.node.extend(nodes)
