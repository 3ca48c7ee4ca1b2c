"""The cache of TensorRT engines, and the child process that builds one.

A build takes minutes inside one library call that cannot be interrupted. A child process can be.
"""

import hashlib
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from uav_detector.core.card import STRIDE, VERIFIER, VERIFIER_CROP_SIZE
from uav_detector.core.errors import BackendError, get_first_line
from uav_detector.core.files import write_atomically
from uav_detector.core.model_files import ModelFiles, find_model
from uav_detector.inference.backends import tensorrt_backend
from uav_detector.inference.backends.agreement import check_agreement
from uav_detector.inference.backends.base import Backend
from uav_detector.inference.backends.gpu import list_gpus
from uav_detector.inference.backends.onnx_backend import OnnxCpuBackend
from uav_detector.inference.backends.tensorrt_backend import ShapeRange, TensorRtBackend

_MAX_CROP_BATCH = 32  # a larger batch is split


@dataclass(frozen=True)
class Engine:
    """A detector's engine accepts one frame of up to `size` pixels a side, and a verifier's accepts
    a batch of crops."""

    files: ModelFiles  # its path is the .onnx file
    size: int
    gpu: int
    directory: Path

    @staticmethod
    def from_model(files: ModelFiles, size: int, gpu: int) -> "Engine":
        """The directory depends on the model, size, GPU, driver and TensorRT version, so a change
        of any of them causes a rebuild."""
        if files.onnx is None:
            missing = files.path.with_suffix(".onnx")
            raise BackendError(f"TensorRT needs {missing}; `uav-detector export` creates it")
        if gpu >= len(list_gpus()):
            raise BackendError(f"gpu is {gpu}, but the NVIDIA driver lists {len(list_gpus())} GPUs")
        size = VERIFIER_CROP_SIZE if files.card.architecture == VERIFIER else size
        dependencies = (size, list_gpus()[gpu], tensorrt_backend.import_tensorrt().__version__)
        key = hashlib.sha256(files.onnx.read_bytes() + repr(dependencies).encode()).hexdigest()
        directory = user_cache_path("uav_detector") / "engines" / key[:20]
        return Engine(ModelFiles(files.onnx, files.card), size, gpu, directory)

    @property
    def shapes(self) -> ShapeRange:
        if self.files.card.architecture == VERIFIER:
            batch_sizes = (1, _MAX_CROP_BATCH // 2, _MAX_CROP_BATCH)
            return ShapeRange(
                *((count, VERIFIER_CROP_SIZE, VERIFIER_CROP_SIZE) for count in batch_sizes)
            )
        side = self.size + -self.size % STRIDE
        typical_height = max(round(0.8 * side / STRIDE), 1) * STRIDE
        return ShapeRange((1, STRIDE, STRIDE), (1, typical_height, side), (1, side, side))

    @property
    def is_built(self) -> bool:
        """The file is written only after the engine has run a frame and agreed with FP32."""
        return (self.directory / "model.engine").exists()

    @property
    def failure(self) -> str:
        """The error of the last build, or an empty string. Only `build-engine` retries it."""
        path = self.directory / "failed"
        return path.read_text("utf-8") if path.exists() else ""

    def discard(self) -> None:
        for name in ("model.engine", "failed"):
            (self.directory / name).unlink(missing_ok=True)

    def load_checked(self) -> Backend:
        return self._open_checked((self.directory / "model.engine").read_bytes())

    def start_build(self) -> "subprocess.Popen[bytes]":
        self.directory.mkdir(parents=True, exist_ok=True)
        arguments = map(str, (self.files.path, self.size, self.gpu, self.directory))
        command = [sys.executable, "-c", f"import {__name__} as m; m.run_build()", *arguments]
        with (self.directory / "build.log").open("ab") as log:
            return subprocess.Popen(command, stdout=log, stderr=log)

    def build(self) -> None:
        # One lock for all engines: a Jetson lacks the memory for concurrent builds, and they would
        # distort each other's kernel timings.
        with FileLock(self.directory.parent / "build.lock"):
            if self.is_built:
                return
            self.discard()
            try:
                content = tensorrt_backend.build_engine(self.files.path, self.shapes, self.gpu)
                self._open_checked(content)
            except Exception as error:
                (self.directory / "failed").write_text(get_first_line(error), "utf-8")
                raise
            write_atomically(self.directory / "model.engine", content)

    def _open_checked(self, content: bytes) -> Backend:
        backend = TensorRtBackend(content, self.shapes.maximum[0], self.gpu)
        check_agreement(backend, OnnxCpuBackend(self.files.path), self.files.card, self.size)
        return backend


def run_build() -> None:
    """The entry point of the child process."""
    model, size, gpu, directory = sys.argv[1:]
    Engine(find_model(model), int(size), int(gpu), Path(directory)).build()
