"""Selection and tuning of the training device."""

import ctypes
import platform
from collections.abc import Callable

import torch
from torch import Tensor, nn

from uav_detector.core.errors import BackendError
from uav_detector.core.machine import get_processor_name


def select_device(requested: str) -> torch.device:
    if requested == "cuda" and not torch.cuda.is_available():
        raise BackendError("device 'cuda' was requested, but torch finds no usable GPU")
    return torch.device("cuda" if requested != "cpu" and torch.cuda.is_available() else "cpu")


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return str(torch.cuda.get_device_name(device))
    return f"{get_processor_name()}, {torch.get_num_threads()} thread(s)"


def select_compute_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Unlike float16, it needs no loss scaling."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        has_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_bfloat16 else torch.float32


def tune_for_cpu(network: nn.Module) -> None:
    for module in network.modules():
        # oneDNN has no fast bfloat16 kernel for this gradient: it is ten times slower than float32.
        if isinstance(module, nn.Conv2d) and module.groups > 1 and module.stride != (1, 1):
            module.forward = _wrap_in_float32(module.forward)  # type: ignore[method-assign,assignment]
    if platform.libc_ver()[0] == "glibc":
        # glibc maps each large allocation anew by default, and the page faults slow every step.
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


def _wrap_in_float32(forward: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def forward_float32(x: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return forward(x.float()).to(x.dtype)

    return forward_float32
