"""Follows a module's `forward` with torch.fx, and reads its function calls as layers."""

import operator
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from sw.errors import InputError


class Reshape(nn.Module):
    """All of a frame's values as the channels of one pixel, which is what a dense layer takes."""

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(1)[:, :, None, None]


def _mean(dim: Any = (), keepdim: bool = False) -> nn.Module | None:
    pool = nn.AdaptiveAvgPool2d(1)
    if isinstance(dim, int) or {axis % 4 for axis in dim} != {2, 3}:
        return None
    return pool if keepdim else nn.Sequential(pool, nn.Flatten())


def _flatten(start_dim: int = 0, end_dim: int = -1) -> nn.Module:
    return nn.Flatten(start_dim, end_dim)


def _view(*sizes: Any) -> nn.Module | None:
    sizes = tuple(sizes[0]) if len(sizes) == 1 and isinstance(sizes[0], list | tuple) else sizes
    return nn.Flatten() if len(sizes) == 2 else Reshape() if sizes[2:] == (1, 1) else None


def _max_pool(
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> nn.Module:
    return nn.MaxPool2d(kernel_size, stride, padding, dilation, return_indices, ceil_mode)


def _interpolate(
    size: Any = None, scale_factor: Any = None, mode: str = "nearest", **_: Any
) -> Any:
    return nn.Upsample(size, scale_factor, mode)


# Each takes the arguments of its call that follow the tensor.
_CALLS: dict[Any, Callable[..., nn.Module | None]] = {
    **dict.fromkeys((F.relu, torch.relu, "relu"), nn.ReLU),
    **dict.fromkeys((torch.flatten, "flatten"), _flatten),
    **dict.fromkeys((torch.reshape, "reshape", "view"), _view),
    **dict.fromkeys((torch.mean, "mean"), _mean),
    "contiguous": nn.Identity, F.dropout: lambda p=0.5, *_, **__: nn.Dropout(p),
    F.interpolate: _interpolate,
    F.max_pool2d: _max_pool, F.avg_pool2d: nn.AvgPool2d,
    F.adaptive_avg_pool2d: nn.AdaptiveAvgPool2d, F.adaptive_max_pool2d: nn.AdaptiveMaxPool2d,
}  # fmt: skip


def traced(module: nn.Module, is_leaf: Callable[[nn.Module], bool]) -> fx.Graph:
    class Tracer(fx.Tracer):
        def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
            return is_leaf(m)

    try:
        graph = Tracer().trace(module)
    except (fx.proxy.TraceError, RuntimeError, TypeError) as error:
        raise InputError(f"{type(module).__name__} cannot be traced: {error}") from None
    if sum(node.op == "placeholder" for node in graph.nodes) != 1:
        raise InputError(f"{type(module).__name__} must take one tensor")
    return graph


def as_layer(module: nn.Module, node: fx.Node) -> nn.Module | None:
    """The layer that a node of `module`'s graph calls, or that computes the same."""
    if node.op == "call_module":
        return module.get_submodule(str(node.target))
    maker = _CALLS.get(node.target) if node.op in ("call_function", "call_method") else None
    return maker(*node.args[1:], **node.kwargs) if maker and node.args else None


def is_size(node: fx.Node) -> bool:
    """Whether it only reads a shape, as `x.view(x.size(0), -1)` does."""
    if node.target is operator.getitem:
        return is_size(node.all_input_nodes[0])
    asks = node.op == "call_method" and node.target == "size"
    return asks or bool(node.target is getattr and node.args[1] == "shape")


def pair(numbers: Any) -> tuple[int, int]:
    return (numbers, numbers) if isinstance(numbers, int) else (numbers[0], numbers[-1])
