"""Network throughput, and the machine's peak FLOP rate."""

import time
from collections.abc import Callable
from statistics import median

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.imaging.conversion import convert_channels
from uav_detector.imaging.resizing import rescale_image
from uav_detector.inference.backends import onnx_backend
from uav_detector.inference.detector import Detector
from uav_detector.inference.resizing import compute_working_scale, pad_to_stride

BATCH = 16  # as in the G-YOLO paper
_MAX_BATCHED_PIXELS = 1280 * 1024  # a batch of larger frames could exhaust the memory
_MIN_SECONDS, _MIN_RUNS = 0.5, 3


def create_network_input(detector: Detector, image: Array) -> Array:
    prepared = convert_channels(detector.prepare(image), detector.card.channels)
    return pad_to_stride(
        rescale_image(prepared, compute_working_scale(prepared.shape, detector.size, "never"))
    )


def measure_frame_rate(detector: Detector, frame: Array) -> float | None:
    """Frames per second of the network alone, in batches. None if `frame` is too large to batch, or
    for an imported network, which may need batch size 1."""
    if frame[..., 0].size > _MAX_BATCHED_PIXELS or detector.card.letterbox:
        return None
    frames = np.stack([frame] * BATCH)
    return BATCH / median(
        _measure_durations(lambda: detector.forward.run_batch(frames, detector.confidence))
    )


def measure_speed_ratio(first: Detector, second: Detector, frame: Array) -> float:
    """The speed of the `first` network divided by that of the `second`."""
    return min(_measure_durations(lambda: second.forward(frame))) / min(
        _measure_durations(lambda: first.forward(frame))
    )


def measure_peak_flops(detector: Detector) -> float | None:
    """GFLOP/s of a large matrix product, in the detector's runtime and with its threads."""
    identity = detector.identity
    side = 2048 if identity.device == "cpu" else 8192
    if identity.backend == "torch":
        from uav_detector.inference.backends import torch_backend

        operation = torch_backend.create_matmul_workload(side, identity)
    elif identity.device == "cpu":
        operation = onnx_backend.create_matmul_workload(side, detector.threads)
    else:
        return None  # on a GPU, ONNX Runtime's copies would take longer than the product
    return 2 * side**3 / min(_measure_durations(operation)) / 1e9


def _measure_durations(operation: Callable[[], object]) -> list[float]:
    operation()
    durations: list[float] = []
    while len(durations) < _MIN_RUNS or sum(durations) < _MIN_SECONDS:
        start_time = time.perf_counter()
        operation()
        durations.append(time.perf_counter() - start_time)
    return durations
