"""Infers the input and output format of a third-party ONNX detector from its file."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from uav_detector.core.arrays import Array
from uav_detector.core.card import METADATA_KEY, STRIDE, Letterbox, ModelCard
from uav_detector.core.errors import ModelError, get_first_line
from uav_detector.export.serialisation import serialise_model
from uav_detector.export.third_party_graph import OutputLayout, wrap_graph
from uav_detector.imaging.conversion import to_model_input
from uav_detector.imaging.scene import draw_probe_frame
from uav_detector.inference.backends.onnx_backend import CPU, open_session
from uav_detector.inference.letterbox import apply_letterbox

_MAX_BYTES, _MAX_SIDE, _MIN_OPSET = 1 << 30, 4096, 11
_DEFAULT_SIZE, _DEFAULT_CONFIDENCE = 640, 0.25


@dataclass(frozen=True)
class ImportOverrides:
    """User-supplied values that override the model's metadata."""

    name: str
    classes: Sequence[str] = ()
    licence: str | None = None
    size: int | None = None


def import_model(path: Path, overrides: ImportOverrides) -> tuple[bytes, ModelCard]:
    """Return the serialised uav_detector model and its card."""
    model = _load_onnx(path)
    metadata = {item.key: item.value for item in model.metadata_props}
    if METADATA_KEY in metadata:
        raise ModelError(f"{path} is already a uav_detector model")
    if (task := metadata.get("task", "detect")) != "detect":
        raise ModelError(f"{path} is a model for the task '{task}'; only 'detect' is supported")
    classes = tuple(overrides.classes) or _parse_class_names(metadata, path)
    channels, fixed_shape = _get_input_shape(model, path)
    if fixed_shape and overrides.size not in (None, max(fixed_shape)):
        raise ModelError(
            f"{path} has a static input of {fixed_shape[1]} x {fixed_shape[0]}, so --size "
            f"{overrides.size} cannot apply"
        )
    size = max(fixed_shape) if fixed_shape else overrides.size or _parse_input_size(metadata)
    if not STRIDE <= size <= _MAX_SIDE:
        raise ModelError(f"the model's size must be in [{STRIDE}, {_MAX_SIDE}], got {size}")
    stride = 64 if metadata.get("stride") == "64" else STRIDE
    shape = fixed_shape or (math.ceil(size / stride) * stride,) * 2

    predictions = _run_probe_frame(path, channels, shape)
    layout, by_column = _infer_layout(predictions, len(classes), path)
    relative = not by_column and _is_relative(predictions)
    # Normalised boxes need a known input size, and padding to `STRIDE` is too little for stride 64.
    if relative or stride > STRIDE:
        fixed_shape = shape
    licence = overrides.licence or metadata.get("license", "an unstated licence")
    card = ModelCard(
        name=overrides.name,
        architecture="imported",
        classes=classes,
        channels=channels,
        size=max(shape),
        confidence=_DEFAULT_CONFIDENCE,
        parameters=sum(math.prod(item.dims) for item in model.graph.initializer),
        gflops=0.0,
        licence=licence,
        notice=f"a third-party model, under {licence}",
        training={key: metadata[key] for key in ("author", "description") if key in metadata},
        letterbox=Letterbox(*(fixed_shape or (0, 0)), stretch=relative),
    )
    graph = wrap_graph(
        model,
        layout,
        classes=len(classes),
        channels=channels,
        fixed_shape=fixed_shape,
        by_column=by_column,
        relative=relative,
    )
    return serialise_model(graph, card), card


def _load_onnx(path: Path) -> onnx.ModelProto:
    if path.stat().st_size > _MAX_BYTES:
        raise ModelError(f"{path} exceeds the size limit of {_MAX_BYTES >> 30} GB")
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except Exception as error:  # protobuf's errors share no narrower base
        raise ModelError(f"{path} is truncated or is not ONNX: export the model to ONNX") from error
    opset = max((item.version for item in model.opset_import if not item.domain), default=0)
    if opset < _MIN_OPSET:
        raise ModelError(f"{path} has opset {opset}: export it with {_MIN_OPSET} or later")
    if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
        raise ModelError(f"{path} uses external data: export it as a single file")
    return model


def _parse_literal(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _parse_class_names(metadata: dict[str, str], path: Path) -> tuple[str, ...]:
    names = _parse_literal(metadata.get("names", ""))
    if isinstance(names, dict) and set(names) == set(range(len(names))):
        names = [names[index] for index in range(len(names))]
    if not (names and isinstance(names, list)):
        raise ModelError(
            f"{path} has no `names` metadata: list the classes in order with --classes"
        )
    return tuple(map(str, names))


def _parse_input_size(metadata: dict[str, str]) -> int:
    match _parse_literal(metadata.get("imgsz", "")):
        case [int(height), int(width)]:
            return max(height, width)
    return _DEFAULT_SIZE


def _get_input_shape(model: onnx.ModelProto, path: Path) -> tuple[int, tuple[int, int] | None]:
    """The channels, and the height and width if they are fixed."""
    graph = model.graph
    match [[axis.dim_value for axis in item.type.tensor_type.shape.dim] for item in graph.input]:
        case [[batch, 1 | 3 as channels, height, width]] if batch > 1:
            raise ModelError(f"{path} has batch size {batch}: export it with batch size 1")
        case [[_, 1 | 3 as channels, height, width]]:
            return channels, (height, width) if height > 0 and width > 0 else None
    raise ModelError(f"{path} must have one input of shape (batch, 1 or 3 channels, height, width)")


def _run_probe_frame(path: Path, channels: int, shape: tuple[int, int]) -> Array:
    """The model's output for one synthetic frame."""
    session = open_session(path, [(CPU, {})], None)
    frame = apply_letterbox(
        to_model_input(draw_probe_frame(), channels), Letterbox(*shape), max(shape)
    )[0]
    image = session.get_inputs()[0]
    dtype = np.float16 if "float16" in image.type else np.float32
    try:
        outputs = session.run(
            None, {image.name: (frame.transpose(2, 0, 1)[None] / 255).astype(dtype)}
        )
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ModelError(
            f"{path} failed to run on a test image: {get_first_line(error)}"
        ) from error
    # Older YOLOv5 exports add three 5-D raw outputs. A 4-D output contains mask prototypes.
    if [np.ndim(item) for item in outputs if np.ndim(item) != 5] != [3] or outputs[0].ndim != 3:
        shapes = ", ".join(str(np.shape(item)) for item in outputs)
        raise ModelError(f"{path} must have one 3-D output of boxes, got shapes {shapes}")
    return np.asarray(outputs[0][0], np.float32)


def _is_relative(rows: Array) -> bool:
    """Whether the boxes are normalised to a stretched image, as in RT-DETR. Unused rows are
    zero."""
    return bool(0 < np.abs(rows[:, :4]).max(initial=0) <= 2)


def _infer_layout(predictions: Array, classes: int, path: Path) -> tuple[OutputLayout, bool]:
    """The output layout, and whether each box is a column. The shape alone is ambiguous for one or
    two classes."""
    height, width = predictions.shape
    if width == 6 and (predictions[:, 5] % 1 == 0).all():
        if predictions[:, 5].max(initial=0) < classes:
            return OutputLayout.BEST, False
    elif height == 4 + classes:
        return OutputLayout.SCORES, True
    elif width - classes == (4 if _is_relative(predictions) else 5):
        return (
            OutputLayout.SCORES if _is_relative(predictions) else OutputLayout.OBJECTNESS
        ), False
    raise ModelError(
        f"{path} has an output of {height} x {width}, which matches no YOLOv5, v8, 11, 26 or "
        f"RT-DETR layout for {classes} classes"
    )
