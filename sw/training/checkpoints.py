"""A phase's checkpoint: the state of its loss and, until it is done, of its optimizer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from sw.errors import InputError
from sw.files import replacing

# What an optimizer keeps for each parameter, under its name in a checkpoint.
_OPTIMIZER_STATE = {
    "momentum": "momentum_buffer", "mean": "exp_avg", "square": "exp_avg_sq", "step": "step",
}  # fmt: skip


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except SafetensorError as error:
        raise InputError(f"the checkpoint {path} is damaged: {error}") from None


def read_notes(path: Path) -> dict[str, str]:
    with _opened(path) as file:
        return file.metadata() or {}


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    with _opened(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def save_checkpoint(
    path: Path, notes: dict[str, str], loss: nn.Module, optimizer: torch.optim.Optimizer | None
) -> None:
    tensors = dict(loss.state_dict())
    for name, parameter in loss.named_parameters():
        for prefix, key in _OPTIMIZER_STATE.items():
            if optimizer and key in optimizer.state[parameter]:
                tensors[f"{prefix}.{name}"] = optimizer.state[parameter][key]
    with replacing(path) as draft:
        draft.write_bytes(save({k: v.cpu().contiguous() for k, v in tensors.items()}, notes))


def restore(tensors: dict[str, Tensor], loss: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    for name, parameter in loss.named_parameters():
        for prefix, key in _OPTIMIZER_STATE.items():
            if (kept := tensors.pop(f"{prefix}.{name}", None)) is not None:
                optimizer.state[parameter][key] = kept.to(parameter.device)
    loss.load_state_dict(tensors)
