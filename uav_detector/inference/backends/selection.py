"""Selects the fastest backend that works."""

import logging
import re
import timeit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from uav_detector.core.arrays import Array
from uav_detector.core.card import VERIFIER
from uav_detector.core.errors import BackendError, ModelError, SettingError, get_first_line
from uav_detector.core.machine import get_max_int8_weight_bits
from uav_detector.core.model_files import ModelFiles, read_weight_bits
from uav_detector.core.runtime import is_openvino_usable
from uav_detector.inference.backends import onnx_backend, openvino_backend
from uav_detector.inference.backends.agreement import (
    check_agreement,
    check_image_ops,
    check_outputs,
    create_probe_input,
)
from uav_detector.inference.backends.base import Backend
from uav_detector.inference.backends.engines import Engine
from uav_detector.inference.backends.gpu import list_gpus
from uav_detector.inference.backends.upgrading import UpgradingBackend

logger = logging.getLogger(__name__)
# The architectures whose accuracy is validated in bfloat16.
_BFLOAT16_ARCHITECTURES = ("convnext-tiny-2", VERIFIER)


def open_backend(
    files: ModelFiles, backend: str, device: str, precision: str, size: int, threads: int | None
) -> Backend:
    """In order: TensorRT, the faster of torch and ONNX Runtime on CUDA, then the CPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise SettingError(f"device must be auto, cpu, cuda or cuda:N, got '{device}'")
    gpu = int(device.partition(":")[2] or 0)
    factory = _BackendFactory(files, backend, size, threads, gpu, requires_fp32=precision == "fp32")
    if backend == "openvino" and device.startswith("cuda"):
        raise SettingError(f"backend 'openvino' runs only on the CPU, got device '{device}'")
    if device == "cpu" or backend == "openvino" or (device == "auto" and not list_gpus()):
        return factory.open_cpu()
    if gpu >= len(list_gpus()):
        raise BackendError(
            f"device '{device}' was requested, but the NVIDIA driver lists {len(list_gpus())} GPUs"
        )
    return factory.open_gpu(allow_cpu=device == "auto")


def get_gpu_checks(files: ModelFiles) -> dict[str, Callable[[], Backend]]:
    """Each returns a backend that has run a frame and agreed with the CPU, or raises."""
    factory = _BackendFactory(files, "auto", files.card.size, None, 0, requires_fp32=False)
    return {
        "torch on CUDA": lambda: factory.open_torch_cuda(half=True),
        "onnxruntime on CUDA": factory.open_onnx_cuda,
        "TensorRT": factory.open_built_engine,
    }


def open_first_usable(openers: Sequence[Callable[[], Backend]]) -> Backend:
    return next(_generate_usable_backends(openers))


def open_fastest(openers: Sequence[Callable[[], Backend]], frame: Array) -> Backend:
    """Return the usable backend that runs `frame` in the least time."""
    return min(
        _generate_usable_backends(openers),
        key=lambda backend: min(timeit.repeat(partial(backend, frame), number=1)),
    )


def _generate_usable_backends(openers: Sequence[Callable[[], Backend]]) -> Iterator[Backend]:
    """Raises BackendError if there is none."""
    reasons = []
    for opener in openers:
        try:
            yield opener()
        except ModelError:
            raise
        except Exception as error:  # a GPU stack fails in many ways, and the next may still work
            reasons.append(get_first_line(error))
            logger.warning("skipping a faster backend: %s", reasons[-1])
    if len(reasons) == len(openers):
        raise BackendError(f"no GPU backend can run: {'; '.join(dict.fromkeys(reasons))}")


def open_with_engine(engine: Engine, openers: Sequence[Callable[[], Backend]]) -> Backend:
    """Return the engine if it is built, and otherwise the first usable backend until it is."""
    if engine.is_built:
        try:
            return engine.load_checked()
        except Exception as error:  # it passed once, so its file is corrupt, or memory is low
            logger.warning("rebuilding the TensorRT engine: %s", get_first_line(error))
            engine.discard()
    first = open_first_usable(openers)
    if engine.failure:
        logger.warning("not using TensorRT: %s; `build-engine` tries again", engine.failure)
        return first
    logger.info("building a TensorRT engine in the background, which takes minutes")
    return UpgradingBackend(first, engine.start_build(), engine.load_checked)


@dataclass(frozen=True)
class _BackendFactory:
    files: ModelFiles
    backend: str
    size: int
    threads: int | None
    gpu: int
    requires_fp32: bool

    def open_cpu(self) -> Backend:
        backend = self._open_unchecked_cpu()
        check_outputs(backend, self.files)
        return backend

    def _open_unchecked_cpu(self) -> Backend:
        if self.backend == "torch" or (self.backend == "auto" and not self.files.onnx):
            weights = self._require_safetensors()
            from uav_detector.inference.backends.torch_backend import TorchCpuBackend

            return TorchCpuBackend(weights, self.threads)
        allows_openvino = self.backend == "openvino" or (
            self.backend == "auto" and is_openvino_usable()
        )
        graph, precision = self._select_cpu_graph(allows_openvino)
        # In FP32 the two runtimes are about equally fast, and ONNX Runtime starts sooner.
        if self.backend == "openvino" or (allows_openvino and precision != "fp32"):
            return openvino_backend.OpenVinoBackend(graph, precision, self.threads)
        return onnx_backend.OnnxCpuBackend(graph, self.threads, precision)

    def _select_cpu_graph(self, allows_openvino: bool) -> tuple[Path, str]:
        """Return the graph to run, and its precision."""
        graph = self._require_onnx()
        if self.requires_fp32:
            return graph, "fp32"
        max_bits = get_max_int8_weight_bits()
        if max_bits and (int8 := self.files.int8) and read_weight_bits(int8) <= max_bits:
            return int8, "int8"
        allows_bfloat16 = (
            allows_openvino and self.files.card.architecture in _BFLOAT16_ARCHITECTURES
        )
        return graph, "bf16" if allows_bfloat16 and openvino_backend.has_bfloat16() else "fp32"

    def open_gpu(self, allow_cpu: bool) -> Backend:
        openers: list[Callable[[], Backend]] = []
        if self.backend != "onnxruntime":
            if not self.requires_fp32:
                openers.append(lambda: self.open_torch_cuda(half=True))
            openers.append(lambda: self.open_torch_cuda(half=False))
        if self.backend == "auto" and find_spec("torch") and onnx_backend.has_cuda_provider():
            contenders: list[Callable[[], Backend]] = [
                partial(open_first_usable, openers),
                self.open_onnx_cuda,
            ]
            frame = create_probe_input(self.files.card, self.size)
            openers = [partial(open_fastest, contenders, frame)]
        elif self.backend != "torch":
            openers.append(self.open_onnx_cuda)
        if allow_cpu:
            openers.append(self.open_cpu)
        engine = self._find_engine()
        if engine is None:
            return open_first_usable(openers)
        return open_with_engine(engine, openers)

    def _find_engine(self) -> Engine | None:
        if self.backend == "torch" or self.requires_fp32:
            return None
        try:
            engine = Engine.from_model(self.files, self.size, self.gpu)
            engine.directory.mkdir(parents=True, exist_ok=True)
        except (BackendError, OSError) as error:
            logger.info("not using TensorRT: %s", error)
            return None
        return engine

    def open_onnx_cuda(self) -> Backend:
        return self._check_agreement(onnx_backend.OnnxCudaBackend(self._require_onnx(), self.gpu))

    def open_built_engine(self) -> Backend:
        engine = Engine.from_model(self.files, self.size, self.gpu)
        if not engine.is_built:
            raise BackendError(engine.failure or "no engine yet: run `uav-detector build-engine`")
        return engine.load_checked()

    def open_torch_cuda(self, half: bool) -> Backend:
        weights = self._require_safetensors()
        from uav_detector.inference.backends.torch_backend import TorchCudaBackend

        return self._check_agreement(TorchCudaBackend(weights, self.gpu, half))

    def _check_agreement(self, candidate: Backend) -> Backend:
        reference = replace(self, requires_fp32=True).open_cpu()
        check_image_ops(candidate)
        check_agreement(candidate, reference, self.files.card, self.size)
        return candidate

    def _require_onnx(self) -> Path:
        if self.files.onnx is None:
            missing = self.files.path.with_suffix(".onnx")
            runtime = "openvino" if self.backend == "openvino" else "onnxruntime"
            raise BackendError(f"{runtime} needs {missing}; `uav-detector export` creates it")
        return self.files.onnx

    def _require_safetensors(self) -> Path:
        if self.files.safetensors is None:
            raise BackendError(f"torch needs {self.files.path.with_suffix('.safetensors')}")
        if find_spec("torch") is None:
            raise BackendError(
                f"{self.files.safetensors.name} needs torch, which is not installed: "
                "install the `torch` extra, or use an exported .onnx with onnxruntime"
            )
        return self.files.safetensors
