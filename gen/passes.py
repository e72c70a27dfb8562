"""Finds the stretch of a graph that a loop can run, and lowers its layers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gen.bottlenecks import Bottleneck, bottleneck_blocks, lower_bottleneck
from gen.layers import AdderPass, lower_adder
from gen.lowering import Block
from gen.requantization import Norm, can_share
from sw import operators as ops
from sw.graph import Node
from sw.operators import TensorType

# A stretch may have to begin after a branch of the first layers has ended.
TRIED_STARTS = 4


@dataclass(frozen=True)
class LoopLayer:
    """Its `work`, then `branch`, the sum with the map `second`, `last`, and `pool`."""

    work: AdderPass | Bottleneck
    source: str
    name: str
    result: TensorType
    branch: Norm | None = None
    second: str | None = None
    last: Norm | None = None
    pool: ops.MaxPool | None = None


@dataclass(frozen=True, eq=False)
class Span:
    """To the rest of the generator it is a block, with one stream in and one out."""

    blocks: Sequence[Block]

    @property
    def nodes(self) -> list[Node]:
        return [node for block in self.blocks for node in block.nodes]

    @property
    def sources(self) -> list[TensorType]:
        return self.blocks[0].sources

    @property
    def title(self) -> str:
        return f"{self.nodes[0].name} to {self.nodes[-1].name}"

    @property
    def result(self) -> TensorType:
        return self.blocks[-1].result


@dataclass(frozen=True, eq=False)
class Stretch(Span):
    """Adder layers alone, or bottlenecks alone."""

    layers: list[LoopLayer]

    @property
    def maps(self) -> dict[str, TensorType]:
        own = {layer.name: layer.result for layer in self.layers}
        return {self.layers[0].source: self.sources[0]} | own

    @property
    def adders(self) -> list[AdderPass]:
        return [layer.work for layer in self.layers if isinstance(layer.work, AdderPass)]

    @property
    def bottlenecks(self) -> list[Bottleneck]:
        return [layer.work for layer in self.layers if isinstance(layer.work, Bottleneck)]


def with_stretch(blocks: Sequence[Block]) -> list[Block | Span] | None:
    """The longest stretch from the second layer or bottleneck on; the first has other inputs."""
    uses = Counter(name for block in blocks for name in block.nodes[0].inputs)
    starts, place = [], 0
    while place < len(blocks):
        own = bottleneck_blocks(blocks[place:], uses)
        starts += [place] * bool(own or isinstance(blocks[place].nodes[0].op, ops.Adder))
        place += max(1, len(own))
    for start in starts[1 : 1 + TRIED_STARTS]:
        for end in range(len(blocks) - 1, start, -1):
            if stretch := _stretch(blocks[start:end], blocks[end:]):
                return [*blocks[:start], stretch, *blocks[end:]]
    return None


def is_bypassed(blocks: Sequence[Block], after: Sequence[Block]) -> bool:
    """Whether something passes `blocks` by, or leaves from their middle."""
    later = {block.nodes[-1].name for block in (blocks[-1], *after)}
    return not all(later >= {*block.nodes[0].inputs} for block in after)


def _stretch(blocks: Sequence[Block], after: Sequence[Block]) -> Stretch | None:
    if is_bypassed(blocks, after):
        return None
    readers = [(name, b.nodes[0].op) for b in (*blocks, *after) for name in b.nodes[0].inputs]
    uses, layers, rest = Counter(name for name, _ in readers), list[LoopLayer](), [*blocks]
    # Such a map keeps the finer codes that a sum needs.
    branches = {name for name, op in readers if isinstance(op, ops.Add) and uses[name] == 1}
    while rest:
        previous = layers[-1] if layers and uses[layers[-1].name] == 1 else None
        own = bottleneck_blocks(rest, uses) or rest[:1]
        if layer := _layer(own, branches):
            layers.append(layer)
        elif previous and (layer := _extended(previous, rest[0])):
            layers[-1] = layer
        else:
            return None
        del rest[: len(own)]
    stretch = Stretch(blocks, layers)
    wanted = {name for layer in layers for name in (layer.source, layer.second) if name}
    whole = len(layers) > 1 and wanted <= stretch.maps.keys() and layers[-1].last
    return stretch if whole and _is_alike(stretch) else None


def _is_alike(stretch: Stretch) -> bool:
    """Whether the layers can share their circuits."""
    layers, necks = stretch.layers, stretch.bottlenecks
    norms = [[x.branch for x in layers if x.branch], [x.last for x in layers if x.last]]
    norms += [[neck.expand.norm for neck in necks], [neck.point.norm for neck in necks]]
    widths = {tensor.bits for block in stretch.blocks for tensor in (*block.sources, block.result)}
    pure = not necks or (not stretch.adders and len(widths) == 1)
    return pure and all(can_share(own) for own in norms)


def _norm(block: Block, bias: np.ndarray) -> Norm | None:
    op, plain = block.nodes[-1].op, all(source.step == 1 for source in block.sources)
    if len(block.nodes) == 2 and plain and isinstance(op, ops.Threshold | ops.Scaling):
        return Norm(op, bias, block.result.top_code)
    return None


def _layer(blocks: Sequence[Block], branches: set[str]) -> LoopLayer | None:
    first, last = blocks[0].nodes[0], blocks[-1]
    work: AdderPass | Bottleneck
    if isinstance(first.op, ops.Adder):
        work = lower_adder(first.op, replace(last.sources[0], step=1))
        norm = _norm(last, work.bias)
    elif bottleneck_blocks(blocks, Counter(node.name for b in blocks for node in b.nodes)):
        work = lower_bottleneck(blocks)
        flat = any(isinstance(node.op, ops.Flatten) for node in last.nodes)
        norm = None if flat else work.plane.norm
    else:
        return None
    if norm is None:
        return None
    pool = next((node.op for node in last.nodes if isinstance(node.op, ops.MaxPool)), None)
    layer = LoopLayer(work, first.inputs[0], last.nodes[-1].name, last.result, pool=pool)
    adds = layer.name in branches and not pool
    return replace(layer, branch=norm) if adds else replace(layer, last=norm)


def _extended(layer: LoopLayer, block: Block) -> LoopLayer | None:
    """`layer`, with the sum or the pool that follows it."""
    first, longer = block.nodes[0], replace(layer, name=block.nodes[-1].name, result=block.result)
    if layer.name not in first.inputs or layer.pool:
        return None
    if isinstance(first.op, ops.MaxPool) and len(block.nodes) == 1 and layer.last:
        return replace(longer, pool=first.op)
    norm = _norm(block, np.full(block.result.channels, block.sums.low))
    if isinstance(first.op, ops.Add) and norm and not layer.last:
        return replace(longer, second=next(n for n in first.inputs if n != layer.name), last=norm)
    return None
