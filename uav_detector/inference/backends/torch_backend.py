"""Inference through torch, on the CPU or as a replayed CUDA graph."""

import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from uav_detector.core.errors import BackendError
from uav_detector.inference.backends.base import Backend, BackendInfo, Pending, RawPredictions
from uav_detector.inference.backends.torch_image_ops import TorchImageOps
from uav_detector.inference.image_ops import DeviceImage
from uav_detector.models.network import DeployedNetwork
from uav_detector.models.storage import load_network

# Each graph holds its own activations, so the cache is bounded.
_MAX_GRAPHS, _MAX_PIXELS = 32, 12_000_000
_CAPTURE_LOCK = threading.Lock()  # a capture synchronizes the device, which aborts another
_MAX_PASSING = 2048  # cells copied to the host; if more pass the threshold, all cells are copied


def _load_deployed(model: Path, device: torch.device, half: bool) -> DeployedNetwork:
    deployed = DeployedNetwork(load_network(model)[0], torch.float16 if half else torch.float32)
    deployed.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return deployed


def _to_tensor(frames: DeviceImage) -> Tensor:
    return torch.tensor(frames) if isinstance(frames, np.ndarray) else frames


def create_matmul_workload(side: int, identity: BackendInfo) -> Callable[[], object]:
    """A workload that reaches the device's peak, in the backend's precision."""
    dtype = torch.float16 if identity.precision == "fp16" else torch.float32
    matrix = torch.randn((side, side), dtype=dtype, device=identity.device)
    return lambda: (matrix @ matrix)[0, 0].item()


class TorchCpuBackend(Backend):
    def __init__(self, model: Path, threads: int | None = None, half: bool = False) -> None:
        if threads:
            torch.set_num_threads(threads)
        self._model = _load_deployed(model, torch.device("cpu"), half)
        self.identity = BackendInfo("torch", "cpu", "fp16" if half else "fp32")

    @torch.inference_mode()
    def run_batch(self, frames: DeviceImage, min_score: float = 0.0) -> list[RawPredictions]:
        boxes, scores = self._model(_to_tensor(frames))
        return list(zip(boxes.numpy(), scores.numpy(), strict=True))


class TorchCudaBackend(Backend):
    def __init__(self, model: Path, gpu: int, half: bool) -> None:
        if gpu >= torch.cuda.device_count():
            raise BackendError(f"torch {torch.__version__} cannot use cuda:{gpu}")
        self._device = torch.device("cuda", gpu)
        self._model = _load_deployed(model, self._device, half)
        self._idle: list[_Graph] = []  # least recently used first
        self._lock = threading.Lock()
        self.identity = BackendInfo("torch", f"cuda:{gpu}", "fp16" if half else "fp32")
        self.image_ops = TorchImageOps(self._device)

    def begin_inference(self, frame: DeviceImage, min_score: float = 0.0) -> Pending:
        graph = self._launch_graph(_to_tensor(frame)[None], min_score)
        return lambda: self._collect_outputs(graph)[0]

    def run_batch(self, frames: DeviceImage, min_score: float = 0.0) -> list[RawPredictions]:
        return self._collect_outputs(self._launch_graph(_to_tensor(frames), min_score))

    @torch.inference_mode()
    def _launch_graph(self, frames: Tensor, min_score: float) -> "_Graph":
        """A graph's buffers serve one input at a time, so it is not idle until it is collected."""
        with self._lock:
            graph = next((g for g in reversed(self._idle) if g.frames.shape == frames.shape), None)
            if graph:
                self._idle.remove(graph)
        if graph is None:
            with _CAPTURE_LOCK, torch.cuda.device(self._device):
                self._evict_graphs()
                graph = _Graph(self._model, frames.shape, self._device)
        graph.start_replay(frames, min_score)
        return graph

    def _collect_outputs(self, graph: "_Graph") -> list[RawPredictions]:
        outputs = graph.read_outputs()
        with self._lock:
            self._idle.append(graph)
        return outputs

    def _evict_graphs(self) -> None:
        with self._lock:
            while len(self._idle) >= _MAX_GRAPHS or (
                sum(graph.frames[..., 0].numel() for graph in self._idle) > _MAX_PIXELS
            ):
                del self._idle[0]


class _Graph:
    """The copies and kernels for one shape of input, captured once and replayed together."""

    def __init__(self, model: DeployedNetwork, shape: torch.Size, device: torch.device) -> None:
        self.frames = torch.zeros(shape, dtype=torch.uint8, device=device)
        min_score = torch.zeros(1, pin_memory=True)

        def run_network() -> tuple[Tensor, Tensor, Tensor]:
            cells = torch.cat(model(self.frames), 1)
            return cells, *select_passing_cells(cells, min_score.to(device, non_blocking=True))

        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        # torch has a stream pool for each priority, so capture never uses a replay stream.
        capture_stream = torch.cuda.Stream(priority=-1)  # type: ignore[no-untyped-call]
        capture_stream.wait_stream(torch.cuda.current_stream())
        # cuDNN picks its kernels on the first calls, which must precede the capture.
        tuned = torch.backends.cudnn.flags(True, benchmark=True, allow_tf32=False)
        with torch.cuda.stream(capture_stream), tuned:
            for _ in range(3):
                _, *results = run_network()
            hosts = [torch.empty(r.shape, dtype=r.dtype, pin_memory=True) for r in results]
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(
                self._graph, stream=capture_stream, capture_error_mode="thread_local"
            ):
                self._cells, *results = run_network()
                for host, result in zip(hosts, results, strict=True):
                    host.copy_(result, non_blocking=True)
        self._min_score, self._passing, self._counts = (
            tensor.numpy() for tensor in (min_score, *hosts)
        )

    def start_replay(self, frames: Tensor, min_score: float) -> None:
        self._min_score[0] = min_score
        # `frames` was produced on the caller's stream, so it is copied on that stream.
        self.frames.copy_(frames)
        self._stream.wait_stream(torch.cuda.current_stream(self.frames.device))
        with torch.cuda.stream(self._stream):
            self._graph.replay()

    def read_outputs(self) -> list[RawPredictions]:
        self._stream.synchronize()
        outputs = [
            self._passing[index, :, :count].copy()
            if count <= _MAX_PASSING
            else self._cells[index].cpu().numpy()
            for index, count in enumerate(self._counts.tolist())
        ]
        return [(output[:4], output[4:]) for output in outputs]


def select_passing_cells(cells: Tensor, min_score: Tensor) -> tuple[Tensor, Tensor]:
    """From (batch, 4 + classes, cells): the first cells with a score of `min_score` or more, and
    how many there are in all. The shapes are fixed, as a CUDA graph needs."""
    counts = (cells[:, 4:].amax(1) >= min_score).cumsum(1)
    ranks = torch.arange(1, _MAX_PASSING + 1, device=cells.device).repeat(len(cells), 1)
    indices = torch.searchsorted(counts, ranks).clamp_(max=cells.shape[2] - 1)
    return cells.gather(2, indices[:, None].expand(-1, cells.shape[1], -1)), counts[:, -1].clone()
