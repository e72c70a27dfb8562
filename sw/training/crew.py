"""The processes that share a run, as `torchrun` starts them, and the device of this one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from sw.errors import InputError
from sw.nn.functional import normalize_gradient
from sw.nn.layers import Adder2d


@dataclass(frozen=True)
class Crew:
    """Only the leader reads and writes the run's folder, so machines need not share one."""

    rank: int = 0
    size: int = 1
    device: str = "cpu"

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader[T](self, compute: Callable[[], T]) -> T:
        box: list[Any] = [compute() if self.leads else None]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def share(self, batch: tuple[Tensor, ...]) -> list[Tensor]:
        return [part.tensor_split(self.size)[self.rank].to(self.device) for part in batch]

    def joined(self, loss: nn.Module) -> nn.Module:
        """Its gradients are the mean of all processes', and its buffers the leader's."""
        return nn.parallel.DistributedDataParallel(loss) if self.size > 1 else loss

    def restore_gradient_sizes(self, loss: nn.Module) -> None:
        """A mean of adder gradients is shorter than each of them."""
        for layer in loss.modules() if self.size > 1 else []:
            if isinstance(layer, Adder2d) and layer.weight.grad is not None:
                normalize_gradient(layer.weight.grad)


ALONE = Crew()


@contextmanager
def assembled() -> Iterator[Crew]:
    rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    device, local = "cpu", int(os.environ.get("LOCAL_RANK", 0))
    if torch.cuda.is_available() and find_spec("triton"):
        if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > (count := torch.cuda.device_count()):
            raise InputError(f"this machine has {count} GPUs; start one process for each")
        torch.cuda.set_device(device := f"cuda:{local}")
        torch.backends.cudnn.deterministic = True
    if size == 1:
        yield Crew(device=device)
        return
    dist.init_process_group("gloo" if device == "cpu" else "nccl")
    try:
        yield Crew(rank, size, device)
    finally:
        dist.destroy_process_group()
