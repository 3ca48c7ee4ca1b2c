"""The process group under `torchrun`. Without `torchrun`, the group has one process."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, distributed

from uav_detector.training.hardware import select_device

T = TypeVar("T")


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    size: int = 1
    local_size: int = 1  # the number of processes on this machine

    @property
    def is_main_process(self) -> bool:
        """Only rank 0 accesses the run directory, so the machines need no shared file system."""
        return self.rank == 0

    def broadcast_object(self, value: T) -> T:
        objects = [value]
        if self.size > 1:
            distributed.broadcast_object_list(objects)
        return objects[0]

    def broadcast_tensors(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            contiguous_tensor = tensor.contiguous()
            distributed.broadcast(contiguous_tensor, 0)
            tensor.copy_(contiguous_tensor)


@contextmanager
def open_distributed_context(requested_device: str) -> Iterator[DistributedContext]:
    device, size = select_device(requested_device), int(os.environ.get("WORLD_SIZE", "1"))
    if size == 1:
        yield DistributedContext(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield DistributedContext(
            device, distributed.get_rank(), size, int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        )
    finally:
        distributed.destroy_process_group()
