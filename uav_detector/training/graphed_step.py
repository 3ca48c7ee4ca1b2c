"""A training step captured as a CUDA graph.

These networks run hundreds of small kernels, whose launch overhead exceeds their run time.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from uav_detector.training.data.batches import Targets

Step = Callable[[Tensor, Targets], dict[str, Tensor]]  # trains on a batch; returns metrics
# cuDNN autotunes during the first steps at each shape, which must precede the capture.
_WARM_UP_STEPS = 2
_HEADROOM = 1.25  # spare capacity for batches with more boxes


class GraphedStep:
    def __init__(self, eager_step: Step) -> None:
        self._eager_step = eager_step
        self._shape, self._step_count = torch.Size(), 0
        self._graph: _Graph | None = None

    def __call__(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        if images.shape != self._shape:
            self._shape, self._step_count, self._graph = images.shape, 0, None
        self._step_count += 1
        if self._step_count <= _WARM_UP_STEPS:
            with torch.backends.cudnn.flags(True, benchmark=True):
                return self._eager_step(images, targets)
        if self._graph is None or targets.row_count > self._graph.row_count:
            self._graph = None  # release its memory before the next capture
            self._graph = _Graph(self._eager_step, images, targets)
        return self._graph.replay_step(images, targets)


class _Graph:
    def __init__(self, step: Step, images: Tensor, targets: Targets) -> None:
        self.row_count = int(_HEADROOM * targets.row_count) + 1
        self._images, self._targets = (
            images.clone(),
            targets.pad_rows(self.row_count).to(images.device),
        )
        self._graph = torch.cuda.CUDAGraph()
        with (
            torch.backends.cudnn.flags(True, benchmark=True),
            torch.cuda.graph(self._graph, capture_error_mode="thread_local"),
        ):
            self._metrics = step(self._images, self._targets)

    def replay_step(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        self._images.copy_(images)
        for static_tensor, new_tensor in zip(
            self._targets, targets.pad_rows(self.row_count), strict=True
        ):
            static_tensor.copy_(new_tensor, non_blocking=True)
        self._graph.replay()
        return self._metrics
