"""The interface of an inference backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

from uav_detector.core.arrays import Array
from uav_detector.core.machine import count_usable_cores
from uav_detector.inference.image_ops import HOST_OPS, ImageOps

RawPredictions = tuple[Array, Array]  # float32 boxes (4, cells) and scores (classes, cells)
Pending = Callable[[], RawPredictions]  # to be called once


class BackendInfo(NamedTuple):
    backend: str  # tensorrt, torch, onnxruntime or openvino
    device: str  # cpu, cuda:N or tensorrt:N
    precision: str  # fp32, fp16, bf16 or int8

    def __str__(self) -> str:
        return f"{self.backend} on {self.device} ({self.precision})"


class Backend(ABC):
    identity: BackendInfo
    image_ops: ImageOps = HOST_OPS  # its images may be passed in place of arrays

    def __call__(self, frame: Array, min_score: float = 0.0) -> RawPredictions:
        return self.run_batch(frame[None], min_score)[0]

    def begin_inference(self, frame: Array, min_score: float = 0.0) -> Pending:
        """An asynchronous backend starts inference immediately. The default defers it until the
        returned function is called."""
        return partial(self, frame, min_score)

    @abstractmethod
    def run_batch(self, frames: Array, min_score: float = 0.0) -> list[RawPredictions]:
        """Run uint8 (batch, H, W, C), whose sides are multiples of 32. Cells with no score as high
        as `min_score` may be omitted."""

    def get_active_backend(self) -> "Backend":
        """Return a backend whose `image_ops` cannot change during a frame."""
        return self

    def get_half_core_replica(self) -> "Backend | None":
        """Return a backend for two concurrent threads, if that increases throughput."""
        return None

    def close(self) -> None:  # noqa: B027
        """Stop any background work."""


class ThreadedCpuBackend(Backend):
    """A CPU backend with a fixed number of threads."""

    def __init__(self, identity: BackendInfo, threads: int | None) -> None:
        self.identity, self.threads = identity, threads or count_usable_cores()

    @abstractmethod
    def create_replica(self, threads: int) -> Backend: ...

    def get_half_core_replica(self) -> Backend | None:
        return self._half_core_replica

    @cached_property
    def _half_core_replica(self) -> Backend | None:
        return self.create_replica(self.threads // 2) if self.threads > 1 else None
