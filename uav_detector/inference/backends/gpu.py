"""Queries the NVIDIA driver directly, because importing torch costs seconds and memory."""

import ctypes
from functools import cache
from typing import NamedTuple


class Gpu(NamedTuple):
    name: str
    capability: str
    driver: int


@cache
def list_gpus() -> tuple[Gpu, ...]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return ()
    count, driver, device, major, minor = (ctypes.c_int() for _ in range(5))
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return ()
    cuda.cuDriverGetVersion(ctypes.byref(driver))
    gpus = []
    for index in range(count.value):
        name = ctypes.create_string_buffer(256)
        cuda.cuDeviceGet(ctypes.byref(device), index)
        cuda.cuDeviceGetName(name, len(name), device)
        cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), device)
        gpus.append(Gpu(name.value.decode(), f"{major.value}.{minor.value}", driver.value))
    return tuple(gpus)
