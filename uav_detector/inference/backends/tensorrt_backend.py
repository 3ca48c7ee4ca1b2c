"""Builds and runs engines with the `tensorrt` package that JetPack ships, through Polygraphy."""

import tempfile
import threading
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.errors import BackendError, get_first_line
from uav_detector.core.runtime import import_onnxruntime
from uav_detector.inference.backends.base import Backend, BackendInfo, RawPredictions
from uav_detector.inference.backends.onnx_backend import CPU, INPUT

Shape = tuple[int, int, int]  # batch, height, width


class ShapeRange(NamedTuple):
    """The inputs that one engine accepts. TensorRT tunes its kernels for `typical`."""

    minimum: Shape
    typical: Shape
    maximum: Shape


def import_tensorrt() -> Any:
    try:
        return import_module("tensorrt")
    except ImportError as error:
        raise BackendError(
            f"tensorrt cannot be imported: {get_first_line(error)}; on a Jetson, run "
            "`sudo apt install python3-libnvinfer`"
        ) from error


def get_precision() -> str:
    """TensorRT 11 has no FP16 flag. It uses the graph's types, which are FP32."""
    return "fp16" if hasattr(import_tensorrt().BuilderFlag, "FP16") else "fp32"


def fold_constants(model: Path) -> tuple[bytes, list[int | str | None]]:
    """Return the graph with its 8-bit and 16-bit kernels expanded to plain initializers, and the
    shape of its input, in which a dynamic dimension is not an integer."""
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    # Higher levels introduce operators that only ONNX Runtime has.
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "folded.onnx")
        options.optimized_model_filepath = str(path)
        session = runtime.InferenceSession(model.read_bytes(), options, [CPU])
        return path.read_bytes(), session.get_inputs()[0].shape


def build_engine(model: Path, shapes: ShapeRange, gpu: int) -> bytes:
    """Return a serialized engine. This takes minutes, and cannot be interrupted."""
    precision, polygraphy = get_precision(), _import_polygraphy()
    _select_device(gpu)
    graph, graph_shape = fold_constants(model)
    minimum, typical, maximum = (
        tuple(
            dimension if isinstance(dimension, int) else shape[axis]
            for axis, dimension in enumerate(graph_shape)
        )
        for shape in shapes
    )
    profile = polygraphy.Profile().add(INPUT, minimum, typical, maximum)
    config = polygraphy.CreateConfig(fp16=precision == "fp16", profiles=[profile])
    network = polygraphy.NetworkFromOnnxBytes(graph)
    return bytes(polygraphy.EngineBytesFromNetwork(network, config)())


class TensorRtBackend(Backend):
    def __init__(self, engine: bytes, max_batch_size: int, gpu: int) -> None:
        self.identity = BackendInfo("tensorrt", f"tensorrt:{gpu}", get_precision())
        polygraphy = _import_polygraphy()
        _select_device(gpu)
        self._runner = polygraphy.TrtRunner(polygraphy.EngineFromBytes(engine))
        self._runner.activate()
        self._max_batch_size, self._gpu, self._lock = max_batch_size, gpu, threading.Lock()

    def run_batch(self, frames: Array, min_score: float = 0.0) -> list[RawPredictions]:
        predictions: list[RawPredictions] = []
        with self._lock:  # the runner has one execution context, and reuses its output buffers
            _select_device(self._gpu)
            for start in range(0, len(frames), self._max_batch_size):
                chunk = np.ascontiguousarray(frames[start : start + self._max_batch_size])
                outputs = self._runner.infer({INPUT: chunk}, check_inputs=False)
                predictions += zip(outputs["boxes"].copy(), outputs["scores"].copy(), strict=True)
        return predictions


def _import_polygraphy() -> Any:
    # By default it prints to standard output, where `detect` writes its results.
    import_module("polygraphy.logger").G_LOGGER.use_python_logging_system = True
    return import_module("polygraphy.backend.trt")


def _select_device(gpu: int) -> None:
    """The current CUDA device is a property of the calling thread."""
    cuda = import_module("polygraphy.cuda").wrapper()
    cuda.check(cuda.handle.cudaSetDevice(gpu))
