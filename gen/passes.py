"""Finds the stretch of a graph that a loop can run, and lowers its layers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gen.layers import AdderPass, lower_adder
from gen.lowering import Block
from gen.requantization import Results, lower_requantization
from hw.epilogue.base import Requantizer
from hw.pe.adder import Adder
from sw import operators as ops
from sw.graph import Node
from sw.operators import TensorType

Plain = ops.Threshold | ops.Rescale


@dataclass(frozen=True)
class Norm:
    """`op`, of values that are `bias` above the numbers that the hardware has."""

    op: Plain
    bias: np.ndarray
    top: int

    @property
    def uniform(self) -> bool:
        arrays = [self.bias, *(value for _, value in self.op if isinstance(value, np.ndarray))]
        return all((array == array[0]).all() for array in arrays)


@dataclass(frozen=True)
class LoopLayer:
    """An adder layer, then `branch`, the sum with the map `second`, `last`, and `pool`."""

    adder: AdderPass
    source: str
    name: str
    result: TensorType
    branch: Norm | None = None
    second: str | None = None
    last: Norm | None = None
    pool: ops.MaxPool | None = None


@dataclass(frozen=True, eq=False)
class Stretch:
    """To the rest of the generator it is a block, with one stream in and one out."""

    nodes: list[Node]
    sources: list[TensorType]
    layers: list[LoopLayer]

    @property
    def title(self) -> str:
        return f"{self.nodes[0].name} to {self.nodes[-1].name}"

    @property
    def result(self) -> TensorType:
        return self.layers[-1].result

    @property
    def maps(self) -> dict[str, TensorType]:
        own = {layer.name: layer.result for layer in self.layers}
        return {self.layers[0].source: self.sources[0]} | own

    def arithmetic(self) -> Adder:
        return Adder([layer.adder.operands for layer in self.layers])


def with_stretch(blocks: Sequence[Block]) -> list[Block | Stretch] | None:
    """The longest stretch from the second adder layer on; the first has wider inputs."""
    starts = [n for n, block in enumerate(blocks) if isinstance(block.nodes[0].op, ops.Adder)]
    start = starts[1] if len(starts) > 1 else len(blocks)
    for end in range(len(blocks) - 1, start, -1):
        if stretch := _stretch(blocks[start:end], blocks[end:]):
            return [*blocks[:start], stretch, *blocks[end:]]
    return None


def _stretch(blocks: Sequence[Block], after: Sequence[Block]) -> Stretch | None:
    nodes = [node for block in blocks for node in block.nodes]
    later = {block.nodes[-1].name for block in (blocks[-1], *after)}
    if not all(later >= {*block.nodes[0].inputs} for block in after):
        return None  # Something passes it by, or leaves from its middle.
    readers = [(name, b.nodes[0].op) for b in (*blocks, *after) for name in b.nodes[0].inputs]
    uses, layers = Counter(name for name, _ in readers), list[LoopLayer]()
    # Such a map keeps the finer codes that a sum needs.
    branches = {name for name, op in readers if isinstance(op, ops.Add) and uses[name] == 1}
    for block in blocks:
        previous = layers[-1] if layers and uses[layers[-1].name] == 1 else None
        if isinstance(block.nodes[0].op, ops.Adder) and (layer := _layer(block, branches)):
            layers.append(layer)
        elif previous and (layer := _extended(previous, block)):
            layers[-1] = layer
        else:
            return None
    stretch = Stretch(nodes, blocks[0].sources, layers)
    wanted = {name for layer in layers for name in (layer.source, layer.second) if name}
    tops = [
        {n.top for n in norms if n}
        for norms in zip(*((x.branch, x.last) for x in layers), strict=True)
    ]
    whole = len(layers) > 1 and wanted <= stretch.maps.keys() and layers[-1].last
    return stretch if whole and max(map(len, tops)) == 1 else None


def _norm(block: Block, bias: np.ndarray) -> Norm | None:
    op, plain = block.nodes[-1].op, all(source.step == 1 for source in block.sources)
    if len(block.nodes) == 2 and plain and isinstance(op, Plain):
        return Norm(op, bias, block.result.top_code)
    return None


def _layer(block: Block, branches: set[str]) -> LoopLayer | None:
    first, name = block.nodes[0], block.nodes[-1].name
    assert isinstance(first.op, ops.Adder)
    adder = lower_adder(first.op, replace(block.sources[0], step=1))
    if not (norm := _norm(block, adder.bias)):
        return None
    layer = LoopLayer(adder, first.inputs[0], name, block.result)
    return replace(layer, branch=norm) if name in branches else replace(layer, last=norm)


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


def shared_requantizer(norms: Sequence[Norm], span: range) -> Requantizer:
    """Its channels are those of each of `norms` in turn, and its codes count from 0."""
    results = Results(span, np.concatenate([norm.bias for norm in norms]))
    scalings = [norm.op for norm in norms if isinstance(norm.op, ops.Rescale)]
    op: Plain
    if len(scalings) == len(norms):
        shift = max(own.shift for own in scalings)
        offsets = [s.offsets - (s.low << s.shift) << shift - s.shift for s in scalings]
        op = ops.Rescale.model_construct(
            scales=np.concatenate([s.scales << shift - s.shift for s in scalings]),
            offsets=np.concatenate(offsets),
            shift=shift, low=0, high=norms[0].top,
        )  # fmt: skip
    else:
        thresholds, signs = map(
            np.concatenate, zip(*(_thresholds(n.op) for n in norms), strict=True)
        )
        op = ops.Threshold.model_construct(thresholds=thresholds, signs=signs)
    return lower_requantization(op, results)[0]


def _thresholds(op: Plain) -> tuple[np.ndarray, np.ndarray]:
    """A scale reaches each of its codes at some value, or always, or never."""
    if isinstance(op, ops.Threshold):
        return op.thresholds, op.signs
    needed = (np.arange(op.low + 1, op.high + 1) << op.shift) - op.offsets[:, None]
    least = -(-needed // np.maximum(abs(op.scales), 1)[:, None])
    far = np.where(needed > 0, 1 << 47, -(1 << 47))
    return np.where(op.scales[:, None] == 0, far, least), np.where(op.scales < 0, -1, 1)
