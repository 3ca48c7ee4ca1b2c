"""A static INT8 copy of an exported graph, for a CPU."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from uav_detector.core.arrays import Array
from uav_detector.core.card import ModelCard
from uav_detector.core.files import write_atomically
from uav_detector.core.model_files import WEIGHT_BITS_KEY
from uav_detector.core.runtime import import_onnxruntime
from uav_detector.export.serialisation import serialise_model
from uav_detector.inference.backends.onnx_backend import INPUT

# With these parameters, the uint8 frame equals the normalised input to half a grey level.
_INPUT_QUANTISATION = {
    "scale": np.array(1 / 255, np.float32),
    "zero_point": np.array(128, np.uint8),
}


def quantise_graph(graph: Path, frames: Iterable[Array]) -> onnx.ModelProto:
    """`frames` are network inputs, used to calibrate each layer's activation range."""
    import_onnxruntime()
    from onnxruntime import quantization

    nodes = onnx.load(graph).graph.node
    image = next(node for node in nodes if node.op_type == "Conv").input[0]
    feeds = ({INPUT: frame[None]} for frame in frames)
    with tempfile.TemporaryDirectory() as directory:
        logging.disable(logging.WARNING)  # its warnings apply only to unfused graphs
        try:
            quantization.quantize_static(
                graph,
                Path(directory, "int8.onnx"),
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                per_channel=True,
                reduce_range=True,  # 7-bit weights, which need no VNNI
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=[node.name for node in nodes if _is_quantisable(node.name)],
                extra_options={
                    # Average the per-frame ranges, so that one outlier does not widen the scale.
                    "CalibMovingAverage": True,
                    "TensorQuantOverrides": {image: [dict(_INPUT_QUANTISATION)]},
                },
            )
        finally:
            logging.disable(logging.NOTSET)
        model = onnx.load(Path(directory, "int8.onnx"))
    _rewrite_input_layer(model.graph, image)
    return model


def should_keep_int8(speed_ratio: float, map50_loss: float) -> bool:
    """Require a 10% speedup, which exceeds timing noise, and a loss under one mAP50 point."""
    return speed_ratio >= 1.1 and map50_loss < 1.0


def save_int8(model: onnx.ModelProto, card: ModelCard, path: Path) -> None:
    write_atomically(path, serialise_model(model, card, **{WEIGHT_BITS_KEY: "7"}))


def _is_quantisable(name: str) -> bool:
    """False for the output layers and box decoding, which need FP32 precision."""
    return name.startswith("/network/body/") or "/conv/" in name or "/activation/" in name


def _rewrite_input_layer(graph: onnx.GraphProto, image: str) -> None:
    """Feed the uint8 frame to the first convolution without normalising it in FP32.

    Each run of `stride` pixels in a row is viewed as one pixel with `stride` times the channels,
    which costs no copy, because INT8 kernels are inefficient on 1 or 3 channels. The padding is
    explicit, because padding with a zero point is slow.
    """
    producers = {node.output[0]: node for node in graph.node}
    convolution = next(node for node in graph.node if node.op_type == "Conv")
    attributes = {attribute.name: attribute.ints for attribute in convolution.attribute}
    kernel_name = producers[convolution.input[1]].input[0]
    initializer = next(tensor for tensor in graph.initializer if tensor.name == kernel_name)
    stride, padding = attributes["strides"][1], attributes["pads"][1]
    kernel = _fold_kernel_columns(numpy_helper.to_array(initializer), stride, padding)
    initializer.CopyFrom(numpy_helper.from_array(kernel, kernel_name))
    attributes["kernel_shape"][1], attributes["strides"][1] = kernel.shape[3], 1
    attributes["pads"][:] = [0] * 4

    left = -(-padding // stride)
    bottom, right = max(kernel.shape[2] - padding - stride, 0), kernel.shape[3] - left - 1
    constants = {
        "folded_shape": [0, 0, -1, kernel.shape[1]],
        "frame_pads": [0, padding, left, 0, 0, bottom, right, 0],
    }
    graph.initializer.extend(
        numpy_helper.from_array(np.array(values, np.int64), name)
        for name, values in constants.items()
    )
    scale, zero_point = producers[convolution.input[0]].input[1:]
    # The quantisation of `image` that follows is an identity. Without it, OpenVINO runs the
    # convolution in FP32.
    nodes = [
        helper.make_node("Reshape", [INPUT, "folded_shape"], ["folded"]),
        helper.make_node("Pad", ["folded", "frame_pads", zero_point], ["padded"]),
        helper.make_node("Transpose", ["padded"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("DequantizeLinear", ["planes", scale, zero_point], [image]),
    ]
    graph.node.remove(producers[image])
    for index, node in enumerate(nodes):
        graph.node.insert(index, node)
    del graph.value_info[:]
    _remove_unused_nodes(graph)


def _fold_kernel_columns(kernel: Array, stride: int, padding: int) -> Array:
    """From (outputs, channels, rows, columns) to (outputs, stride * channels, rows, groups), where
    a group is `stride` columns."""
    left = -padding % stride
    kernel = np.pad(kernel, [(0, 0)] * 3 + [(left, -(left + kernel.shape[3]) % stride)])
    outputs, channels, rows, _ = kernel.shape
    grouped = kernel.reshape(outputs, channels, rows, -1, stride)
    return grouped.transpose(0, 4, 1, 2, 3).reshape(outputs, stride * channels, rows, -1)


def _remove_unused_nodes(graph: onnx.GraphProto) -> None:
    required_names = {output.name for output in graph.output}
    for node in reversed(list(graph.node)):
        if required_names.isdisjoint(node.output):
            graph.node.remove(node)
        else:
            required_names.update(node.input)
