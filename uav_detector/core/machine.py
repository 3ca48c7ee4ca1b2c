"""CPU properties."""

import os
import platform
import re
from pathlib import Path

_CV_CPU_AVX2 = 11  # from cvdef.h; the Python bindings omit it


def get_processor_name() -> str:
    match = re.search(r"model name\s*: (.+)", _read_cpuinfo())
    return match[1] if match else platform.processor() or platform.machine()


def get_max_int8_weight_bits() -> int:
    """Return the widest INT8 weight, in bits, that this CPU multiplies quickly and exactly, or 0.

    Without VNNI or Arm's dot product, pairs of products are summed in 16 bits, which 8-bit
    weights overflow.
    """
    import cv2  # here, so that `doctor` can report a broken OpenCV

    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    flags = set(_read_cpuinfo().split())
    if is_apple_silicon or flags & {"avx_vnni", "avx512_vnni", "asimddp"}:
        return 8
    has_avx2 = "avx2" in flags if flags else cv2.checkHardwareSupport(_CV_CPU_AVX2)
    return 7 if has_avx2 else 0


def _read_cpuinfo() -> str:
    """Empty on Windows and macOS."""
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def count_usable_cores() -> int:
    """The cores that this process may run on, which in a container are fewer than the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
