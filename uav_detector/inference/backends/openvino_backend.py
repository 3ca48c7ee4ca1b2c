"""Inference through OpenVINO, which uses the matrix units of recent x86 CPUs."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from uav_detector.core.arrays import Array
from uav_detector.core.errors import ModelError, get_first_line
from uav_detector.core.runtime import import_openvino
from uav_detector.inference.backends.base import (
    Backend,
    BackendInfo,
    RawPredictions,
    ThreadedCpuBackend,
)

Shape = tuple[int, ...]
# Each compiled shape keeps its own activations, so their number and size are bounded.
_MAX_STATIC_SHAPES, _MAX_STATIC_PIXELS = 8, 1280 * 1280


def has_bfloat16() -> bool:
    runtime = import_openvino()
    return bool(runtime.Core().get_property("CPU", "INFERENCE_PRECISION_HINT") == runtime.Type.bf16)


class OpenVinoBackend(ThreadedCpuBackend):
    def __init__(self, model: Path, precision: str, threads: int | None = None) -> None:
        """`precision` is int8 for a quantised `model`, and otherwise fp32 or bf16."""
        super().__init__(BackendInfo("openvino", "cpu", precision), threads)
        self._model, self._content = model, model.read_bytes()
        self._idle_sessions = [self._create_session()]

    def run_batch(self, frames: Array, min_score: float = 0.0) -> list[RawPredictions]:
        try:
            session = self._idle_sessions.pop()
        except IndexError:  # another thread is using it
            session = self._create_session()
        try:
            return session.run_batch(frames)
        finally:
            self._idle_sessions.append(session)

    def create_replica(self, threads: int) -> Backend:
        return OpenVinoBackend(self._model, self.identity.precision, threads)

    def _create_session(self) -> "_Session":
        try:
            return _Session(self._content, self.identity.precision, self.threads)
        except RuntimeError as error:
            message = f"openvino cannot load {self._model}: {get_first_line(error)}"
            raise ModelError(message) from error


class _Session:
    """The graph compiled for any input shape, for one caller at a time.

    An INT8 graph is faster when compiled for one shape, with equal results. That is done once the
    time spent on a shape exceeds the time of a compilation, so a short job never pays for it.
    """

    def __init__(self, content: bytes, precision: str, threads: int) -> None:
        self._content, self._precision, self._threads = content, precision, threads
        start_time = time.perf_counter()
        self._dynamic_request = self._create_request(None)
        self._compile_seconds = time.perf_counter() - start_time
        self._seconds_by_shape: dict[Shape, float] = defaultdict(float)
        self._static_requests: dict[Shape, Any] = {}

    def run_batch(self, frames: Array) -> list[RawPredictions]:
        shape, start_time = frames.shape, time.perf_counter()
        request = self._static_requests.get(shape, self._dynamic_request)
        outputs = request.infer(frames, share_inputs=True).to_tuple()
        is_worth_compiling = self._precision == "int8" and frames[..., 0].size <= _MAX_STATIC_PIXELS
        if request is self._dynamic_request and is_worth_compiling:
            self._seconds_by_shape[shape] += time.perf_counter() - start_time
            if self._seconds_by_shape[shape] > self._compile_seconds:
                self._add_static_request(shape)
        return list(zip(*outputs, strict=True))

    def _add_static_request(self, shape: Shape) -> None:
        if len(self._static_requests) == _MAX_STATIC_SHAPES:
            del self._static_requests[next(iter(self._static_requests))]
        del self._seconds_by_shape[shape]
        self._static_requests[shape] = self._create_request(shape)

    def _create_request(self, shape: Shape | None) -> Any:
        core = import_openvino().Core()
        graph = core.read_model(self._content)
        if shape:
            graph.reshape(list(shape))
        options = {
            "INFERENCE_NUM_THREADS": self._threads,
            "INFERENCE_PRECISION_HINT": "bf16" if self._precision == "bf16" else "f32",
            "ENABLE_CPU_PINNING": False,  # two sessions would be pinned to the same cores
        }
        return core.compile_model(graph, "CPU", options).create_infer_request()
