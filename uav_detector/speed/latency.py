"""Timing a detector stage by stage."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import psutil

from uav_detector.core.arrays import Array
from uav_detector.frame import Frame
from uav_detector.imaging.compressed import decode_compressed
from uav_detector.inference.backends.base import Backend, Pending, RawPredictions
from uav_detector.inference.detector import Detector
from uav_detector.pipeline import Pipeline, PipelineConfig

_WARM_UP_FRAMES = 3
_Result = TypeVar("_Result")


class _TimedBackend(Backend):
    """Records the start time of a frame's first forward pass, and the total time of all passes."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend.get_active_backend()
        self.identity, self.image_ops = self._backend.identity, self._backend.image_ops
        self.first_start_time, self.seconds, self.pixels = 0.0, 0.0, 0

    def begin_inference(self, frame: Array, min_score: float = 0.0) -> Pending:
        self.pixels += frame.shape[0] * frame.shape[1]
        pending = self._measure_call(lambda: self._backend.begin_inference(frame, min_score))
        return lambda: self._measure_call(pending)

    def run_batch(self, frames: Array, min_score: float = 0.0) -> list[RawPredictions]:
        return self._measure_call(lambda: self._backend.run_batch(frames, min_score))

    def _measure_call(self, operation: Callable[[], _Result]) -> _Result:
        start_time = time.perf_counter()
        self.first_start_time = self.first_start_time or start_time
        result = operation()
        self.seconds += time.perf_counter() - start_time
        return result


class Timing(NamedTuple):
    milliseconds: dict[str, dict[str, float]]  # p50 and p99 for each stage
    gflops_per_second: float  # of the network
    peak_memory_mb: int  # the highest resident set size after any frame


def time_stages(detector: Detector, files: Sequence[bytes], frames: int) -> Timing:
    """Time each stage on `frames` frames, cycling through the encoded images in `files`."""
    pipeline, backend, verifier = (
        Pipeline(PipelineConfig(detector)),
        detector.forward,
        detector.verifier,
    )
    stage_times, flop_rates, peak_memory = defaultdict(list), [], 0
    try:
        for index in range(_WARM_UP_FRAMES + frames):
            detector.forward = timed_network = _TimedBackend(backend)
            detector.verifier = timed_verifier = _TimedBackend(verifier) if verifier else None
            start_time = time.perf_counter()
            image = decode_compressed(files[index % len(files)])
            decode_end_time = time.perf_counter()
            result = pipeline.process(Frame(image, index * 10**9 // 30))
            prepare_seconds = timed_network.first_start_time - decode_end_time
            networks = {"network": timed_network.seconds} | (
                {"verifier": timed_verifier.seconds} if timed_verifier else {}
            )
            stages = {
                "decode": decode_end_time - start_time,
                "prepare": prepare_seconds,
                **networks,
                "nms": result.detector_seconds - sum(networks.values()) - prepare_seconds,
                "detector": result.detector_seconds,
                "tracking": time.perf_counter() - decode_end_time - result.detector_seconds,
            }
            for stage, seconds in stages.items():
                stage_times[stage].append(1000 * seconds)
            flop_rates.append(
                detector.card.gflops * timed_network.pixels / 640**2 / timed_network.seconds
            )
            peak_memory = max(peak_memory, psutil.Process().memory_info().rss)
    finally:
        detector.forward, detector.verifier = backend, verifier
    milliseconds = {
        stage: {
            f"p{q}": round(float(np.percentile(values[_WARM_UP_FRAMES:], q)), 2) for q in (50, 99)
        }
        for stage, values in stage_times.items()
    }
    return Timing(
        milliseconds, float(np.median(flop_rates[_WARM_UP_FRAMES:])), round(peak_memory / 1e6)
    )
