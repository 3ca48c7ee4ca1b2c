"""Wraps a third-party ONNX detector in a graph with uav_detector's inputs and outputs."""

from enum import Enum

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from uav_detector.core.arrays import Array
from uav_detector.inference.backends.onnx_backend import INPUT
from uav_detector.inference.letterbox import GREY

_CENTRES_TO_CORNERS = np.array([[1, 0, -0.5, 0], [0, 1, 0, -0.5], [1, 0, 0.5, 0], [0, 1, 0, 0.5]])


class OutputLayout(Enum):
    """The values after the four box coordinates, in each row of the network's output."""

    SCORES = "a score for each class"  # YOLOv8 and YOLO11
    OBJECTNESS = "objectness, and a score for each class"  # YOLOv5
    BEST = "a score and a class"  # YOLO26, and exports that include NMS


class _GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(
        self, operator: str, *inputs: str | Array | list[int], output: str = "", **options: object
    ) -> str:
        """Adds a node, and returns the name of its output."""
        names = []
        for operand in inputs:
            if not isinstance(operand, str):
                name = f"wrapper/constant{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
            names.append(operand if isinstance(operand, str) else name)
        output = output or f"wrapper/{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], output, None, **options))  # type: ignore[arg-type]
        return output


def wrap_graph(
    source_model: onnx.ModelProto,
    layout: OutputLayout,
    *,
    classes: int,
    channels: int,
    fixed_shape: tuple[int, int] | None,
    by_column: bool,
    relative: bool,
) -> onnx.ModelProto:
    """`fixed_shape` is the height and width of a static input. The source's output has one box per
    row, or per column if `by_column`. Its coordinates are in pixels, or normalised if
    `relative`."""
    model, builder = onnx.compose.add_prefix(source_model, "source/"), _GraphBuilder()
    graph, image = model.graph, model.graph.input[0]

    planes = builder("Transpose", builder("Cast", INPUT, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    planes = builder("Gather", planes, [*reversed(range(channels))], axis=1)  # to RGB
    if fixed_shape:  # letterboxed frames already fit, but backend checks use other sizes
        padding = builder(
            "Mul", builder("Sub", [0, 0, *fixed_shape], builder("Shape", planes)), [0, 0, 1, 1]
        )
        planes = builder(
            "Pad", planes, builder("Concat", [0] * 4, padding, axis=0), _as_float32(GREY)
        )
    planes = builder("Div", planes, _as_float32(255))
    builder("Cast", planes, to=image.type.tensor_type.elem_type, output=image.name)
    builder.nodes += graph.node

    predictions = builder("Cast", graph.output[0].name, to=TensorProto.FLOAT)
    predictions = predictions if by_column else builder("Transpose", predictions, perm=[0, 2, 1])

    def slice_rows(first: int, count: int) -> str:
        return builder("Slice", predictions, [first], [first + count], [1])

    to_corners = np.eye(4) if layout is OutputLayout.BEST and not relative else _CENTRES_TO_CORNERS
    sides = np.tile(fixed_shape[::-1], 2)[:, None] if fixed_shape and relative else 1
    builder("MatMul", _as_float32(sides * to_corners), slice_rows(0, 4), output="boxes")
    if layout is OutputLayout.BEST:
        scores, best_class = (
            slice_rows(4, 1),
            builder("Cast", slice_rows(5, 1), to=TensorProto.INT64),
        )
    else:
        scores = slice_rows(4 + (layout is OutputLayout.OBJECTNESS), classes)
        scores = (
            builder("Mul", scores, slice_rows(4, 1))
            if layout is OutputLayout.OBJECTNESS
            else scores
        )
        # the source's own postprocessing keeps one class per box
        best_class = builder("ArgMax", scores, axis=1)
    is_best = builder(
        "Cast", builder("Equal", best_class, np.arange(classes)[:, None]), to=TensorProto.FLOAT
    )
    builder("Mul", scores, is_best, output="scores")

    make_value_info = helper.make_tensor_value_info
    wrapper = helper.make_graph(
        builder.nodes,
        "imported",
        [make_value_info(INPUT, TensorProto.UINT8, ["batch", "height", "width", channels])],
        [
            make_value_info("boxes", TensorProto.FLOAT, ["batch", 4, "cells"]),
            make_value_info("scores", TensorProto.FLOAT, ["batch", classes, "cells"]),
        ],
        [*graph.initializer, *builder.constants],
    )
    return helper.make_model(wrapper, ir_version=model.ir_version, opset_imports=model.opset_import)


def _as_float32(values: Array | float) -> Array:
    return np.asarray(values, np.float32)
