"""Grad-CAM of the integer graph itself, which needs no checkpoint and explains the hardware."""

import numpy as np
import torch
from torch import Tensor

from sw import golden
from sw.graph import Graph
from sw.operators import GlobalPool, Weighted

NUDGE_SHARE = 16  # Of a map's range: enough to outweigh the rounding behind it.


def last_map(graph: Graph) -> str | None:
    """The last tensor with rows and columns that a layer or a global pool reads."""
    read = [n.inputs[0] for n in graph.nodes if isinstance(n.op, Weighted | GlobalPool)]
    for node in reversed(graph.nodes):
        flat = graph.types[node.name].height == 1 and node.name in read
        if (flat or node.inputs[0] in read) and min(graph.types[node.inputs[0]].shape[1:]) > 1:
            return node.inputs[0]
    return None


def gradcam(graph: Graph, name: str, frame: np.ndarray, label: int) -> np.ndarray:
    """Where the map `name` speaks for `label`, from 0 to 1.

    A channel's mean gradient is the change in the score as the whole channel rises, which central
    differences measure.
    """
    values = {k: torch.from_numpy(v) for k, v in next(golden.trace(graph, frame[None])).items()}
    tensor, maps = graph.types[name], values[name]
    nudge = tensor.step * max(1, tensor.top_code // NUDGE_SHARE)
    nudges = nudge * torch.eye(tensor.channels, dtype=torch.int64)[..., None, None]
    gains = [
        _scores(graph, values, name, maps + some)[:, label]
        - _scores(graph, values, name, maps - some)[:, label]
        for some in nudges.split(max(1, golden.VALUES_PER_BATCH // maps.numel()))
    ]
    heat = (torch.cat(gains) * maps[0]).sum(0).clamp_min(0).numpy()
    return heat / max(1, heat.max())


def _scores(graph: Graph, values: dict[str, Tensor], name: str, maps: Tensor) -> Tensor:
    changed = {name: maps}
    for node in graph.nodes:
        if changed.keys() & {*node.inputs}:
            inputs = (changed.get(n, values[n]).expand(len(maps), -1, -1, -1) for n in node.inputs)
            changed[node.name] = golden.apply(node.op, *(x.contiguous() for x in inputs))
    return changed[graph.output_name]
