"""From graph operators to what each stage computes, before any folding is chosen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from gen.layers import Layer, lower_layer
from gen.requantization import (
    Requantizing,
    as_codes,
    lower_requantization,
    spare_dsp_bits,
    table_after,
)
from hw.core import CoreSpec, Member
from hw.epilogue.base import Requantizer
from hw.families.portable import Portable
from hw.global_pool import GlobalPoolSpec, Running
from hw.memory import Fabric
from hw.pe.array import Arithmetic
from hw.schedule import Folding, Sweep
from hw.stage import StageSpec
from hw.streams import Gain
from hw.tail import TailSpec
from sw import operators as ops
from sw.graph import INPUT, Graph, Node
from sw.operators import TensorType

Datapath = tuple[Arithmetic, Requantizer | None, TailSpec | None]


@dataclass(frozen=True, eq=False)
class Block:
    """The nodes of one stage: a layer, a pool or a join, and what its epilogue and tail can do.

    The first node takes `sources` and gives `sums`. Only a graph that `multiplies` gets DSPs.
    """

    nodes: list[Node]
    sources: list[TensorType]
    sums: TensorType
    result: TensorType
    layer: Layer
    multiplies: bool
    _datapaths: dict[tuple, Datapath] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return " + ".join(node.name for node in self.nodes)

    @property
    def requantization(self) -> Requantizing | None:
        return next((n.op for n in self.nodes if isinstance(n.op, Requantizing)), None)

    @property
    def table(self) -> np.ndarray | None:
        """That of a second requantization."""
        return table_after(self.nodes[1].op, self.nodes[2].op) if len(self.nodes) > 2 else None

    def can_scale_in_dsps(self, family: Portable) -> bool:
        if not (self.multiplies and isinstance(op := self.requantization, ops.Scaling)):
            return False
        return spare_dsp_bits(op, self.layer.operand.step, family) >= 0

    def stage(self, folding: Folding, fabric: Fabric) -> StageSpec:
        key = self._pairing(folding), folding.dsp_scale, fabric.family
        if key not in self._datapaths:
            self._datapaths[key] = self._datapath(folding, fabric.family)
        (arithmetic, requantizer, tail), layer = self._datapaths[key], self.layer
        sweeps = [layer.sweep]
        if isinstance(arithmetic, Running):
            return GlobalPoolSpec(sweeps, arithmetic, requantizer, folding, fabric, tail=tail)
        if layer.elementwise:
            return layer.elementwise(sweeps, arithmetic, requantizer, folding, fabric, tail=tail)
        weights, (source,) = None if layer.weights is None else [layer.weights], self.sources
        factor = source.step // layer.operand.step
        gain = Gain(factor, source.bits) if factor > 1 else None
        return StageSpec(sweeps, arithmetic, requantizer, folding, fabric, weights, tail, gain)

    def _pairing(self, folding: Folding) -> tuple[int, bool] | None:
        """A binary layer's results depend on the taps that it pairs."""
        if isinstance(self.nodes[0].op, ops.Xnor):
            return folding.taps % 2 * folding.taps, folding.reading == "strips"
        return None

    def _datapath(self, folding: Folding, family: Portable) -> Datapath:
        (arithmetic, results), sums = self.layer.array(folding, family), self.sums
        pool = next((n.op for n in self.nodes[1:] if isinstance(n.op, ops.MaxPool)), None)
        if self.requantization:
            requantizer, tables = lower_requantization(
                self.requantization, results, rising=pool is not None and pool is self.nodes[1].op,
                dsps=family if folding.dsp_scale else None,
            )  # fmt: skip
        elif self.layer.weights is not None or (results.bias != sums.low).any():
            requantizer, tables = as_codes(sums, results), None  # A bare layer must add its bias.
        else:
            return arithmetic, None, None
        if (table := self.table) is not None:
            tables = np.tile(table, (sums.channels, 1))
        if pool is None and tables is None:
            return arithmetic, requantizer, None
        window = Sweep(sums.height, sums.width, sums.channels)
        if pool:
            window = replace(window, kernel=pool.window, stride=pool.stride)
        return arithmetic, requantizer, TailSpec([window], requantizer.bits, tables)


def lower(graph: Graph) -> list[Block]:
    """Each block comes after those that it reads."""
    uses = Counter(name for node in graph.nodes for name in node.inputs)
    groups: list[list[Node]] = []
    ends: dict[str, list[Node]] = {}
    for node in graph.nodes:
        group = ends.get(node.inputs[0]) if uses[node.inputs[0]] == 1 else None
        if group is None or not _joins([member.op for member in group], node.op):
            groups.append(group := [])
        group.append(node)
        ends[node.name] = group
    multiplies = any(isinstance(node.op, ops.Multiply | ops.Depthwise) for node in graph.nodes)
    return [_block(graph, nodes, multiplies) for nodes in groups]


def _joins(earlier: list[ops.Operator], op: ops.Operator) -> bool:
    """Whether the stage of the `earlier` operators can also compute `op`."""
    if isinstance(op, ops.Flatten):
        return True  # Streams are in raster order already.
    if isinstance(op, ops.MaxPool):
        requantized = len(earlier) == 2 and isinstance(earlier[1], ops.Scaling | ops.Threshold)
        multiplied = requantized and isinstance(earlier[0], ops.Multiply | ops.Depthwise)
        return (multiplied or isinstance(earlier[-1], ops.Xnor)) and not any(op.padding)
    if len(earlier) == 2 and isinstance(earlier[-1], ops.MaxPool):
        return isinstance(op, ops.Stepwise)
    if len(earlier) == 2 and table_after(earlier[1], op) is not None:
        return isinstance(earlier[0], ops.Weighted)
    alone = len(earlier) == 1 and not isinstance(earlier[0], Requantizing)
    return alone and isinstance(op, Requantizing)


def _block(graph: Graph, nodes: list[Node], multiplies: bool) -> Block:
    sources, sums = [graph.types[name] for name in nodes[0].inputs], graph.types[nodes[0].name]
    layer = lower_layer(nodes[0].op, sources, sums)
    return Block(nodes, sources, sums, graph.types[nodes[-1].name], layer, multiplies)


class HasNodes(Protocol):
    @property
    def nodes(self) -> list[Node]: ...


def joined(blocks: Sequence[HasNodes], stages: Sequence[Member]) -> CoreSpec:
    """The core that has one of `stages` for each block."""
    streams = {INPUT: 0} | {block.nodes[-1].name: n for n, block in enumerate(blocks, 1)}
    return CoreSpec(stages, [[streams[name] for name in b.nodes[0].inputs] for b in blocks])
