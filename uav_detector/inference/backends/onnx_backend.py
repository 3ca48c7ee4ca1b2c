"""Inference through ONNX Runtime, on CUDA or the CPU."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.errors import BackendError, ModelError, get_first_line
from uav_detector.core.machine import count_usable_cores
from uav_detector.core.runtime import import_onnxruntime
from uav_detector.inference.backends.base import (
    Backend,
    BackendInfo,
    RawPredictions,
    ThreadedCpuBackend,
)

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
INPUT = "frames"
# Enough for the pyramid levels of a camera, or the batch sizes of a verifier.
_MAX_CUDA_SESSIONS = 8
Provider = tuple[str, dict[str, Any]]


def list_providers() -> list[str]:
    return list(import_onnxruntime().get_available_providers())


def has_cuda_provider() -> bool:
    return CUDA in list_providers()


def open_session(model: Path, providers: list[Provider], threads: int | None) -> Any:
    runtime, provider = import_onnxruntime(), providers[0][0]
    if provider not in list_providers():
        raise BackendError(f"this build of onnxruntime lacks {provider}: install onnxruntime-gpu")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or count_usable_cores()
    options.log_severity_level = 3
    # Idle threads would otherwise spin between frames, on cores that the camera needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        # ONNX Runtime prints a provider's failure to standard output, which holds the results.
        with redirect_stdout(sys.stderr):
            session = runtime.InferenceSession(model.read_bytes(), options, providers)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        error_type = ModelError if provider == CPU else BackendError
        raise error_type(f"onnxruntime cannot load {model}: {get_first_line(error)}") from error
    # By default, ONNX Runtime falls back to the CPU when a provider fails.
    session.disable_fallback()
    if session.get_providers()[0] != provider:
        raise BackendError(f"{provider} did not start; its CUDA libraries may be missing")
    return session


def _run_session(session: Any, frames: Array) -> list[RawPredictions]:
    return list(zip(*session.run(None, {INPUT: frames}), strict=True))


class OnnxCpuBackend(ThreadedCpuBackend):
    def __init__(self, model: Path, threads: int | None = None, precision: str = "fp32") -> None:
        super().__init__(BackendInfo("onnxruntime", "cpu", precision), threads)
        self._model, self._session = model, open_session(model, [(CPU, {})], threads)

    def run_batch(self, frames: Array, min_score: float = 0.0) -> list[RawPredictions]:
        return _run_session(self._session, frames)

    def create_replica(self, threads: int) -> Backend:
        return OnnxCpuBackend(self._model, threads, self.identity.precision)


def create_matmul_workload(side: int, threads: int | None) -> Callable[[], object]:
    """A workload that reaches the CPU's FP32 peak. square.onnx multiplies its input by itself."""
    session = open_session(Path(__file__).with_name("square.onnx"), [(CPU, {})], threads)
    matrix = np.random.default_rng(0).random((side, side), np.float32)
    return lambda: session.run(None, {"a": matrix})


class OnnxCudaBackend(Backend):
    """Keeps one session for each input shape. The CUDA provider replans every convolution when the
    shape changes, which happens several times in a frame."""

    def __init__(self, model: Path, gpu: int) -> None:
        self.identity = BackendInfo("onnxruntime", f"cuda:{gpu}", "fp32")
        provider = (CUDA, {"device_id": gpu, "cudnn_conv_algo_search": "HEURISTIC"})
        self._get_session = lru_cache(_MAX_CUDA_SESSIONS)(
            lambda shape: open_session(model, [provider], threads=1)
        )

    def run_batch(self, frames: Array, min_score: float = 0.0) -> list[RawPredictions]:
        return _run_session(self._get_session(frames.shape), frames)
