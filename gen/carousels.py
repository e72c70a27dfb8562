"""Finds the chain of binary layers that a carousel can run, and lists the carousels for it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, product
from typing import Any

import numpy as np

from gen.lowering import Block
from gen.passes import Span, is_bypassed
from gen.requantization import Results, lower_requantization
from hw.epilogue.base import Requantizer
from hw.epilogue.with_sums import WithSums
from hw.families.portable import Portable
from hw.fifo import FIFO_LATENCY
from hw.loop.carousel import CarouselSpec
from hw.loop.spram import BANK_BITS, BANK_WORDS, BANKS
from hw.memory import Fabric
from hw.pe.xnor import Xnor
from hw.pipeline import ceil_div, power_of_two
from hw.schedule import Folding, Reading, Schedule, Sweep
from hw.stage import StageSpec
from hw.tail import TailSpec
from sw import operators as ops
from sw.errors import InputError

_TAPS, _FILTERS, _MOST_PIXELS = (8, 16, 32), (1, 2, 4, 8), 8
_BLOCK_WORTHS = 40, 250


@dataclass(frozen=True, eq=False)
class Chain(Span):
    """Binary layers that each read the one before. Only the last may give sums."""

    @property
    def coded(self) -> list[Block]:
        return [block for block in self.blocks if block.requantization]

    @property
    def gives_sums(self) -> bool:
        return not self.blocks[-1].requantization


def with_chain(blocks: Sequence[Block]) -> list[Block | Span] | None:
    """The longest chain from the second binary layer on; the first has few channels."""
    starts = [n for n, block in enumerate(blocks) if isinstance(block.nodes[0].op, ops.Xnor)]
    for start in starts[1:]:
        for end in range(len(blocks) - 1, start + 1, -1):
            chain = Chain(blocks[start:end])
            if not is_bypassed(chain.blocks, blocks[end:]) and _suits(chain):
                return [*blocks[:start], chain, *blocks[end:]]
    return None


def _suits(chain: Chain) -> bool:
    blocks, last, source = chain.blocks, chain.blocks[-1], chain.sources[0]
    steps = [block.requantization for block in chain.coded]
    pool = _pool(last, last.sums.channels)
    return (
        all(isinstance(b.nodes[0].op, ops.Xnor) and b.layer.operand == b.sources[0] for b in blocks)
        and all(after.nodes[0].inputs == (b.nodes[-1].name,) for b, after in pairwise(blocks))
        and chain.coded[: len(blocks) - 1] == [*blocks[:-1]]
        and {(b.result.bits, b.result.step) for b in chain.coded} == {(source.bits, source.step)}
        and len({(type(op), b.result.top_code) for op, b in zip(steps, chain.coded, strict=True)})
        == 1
        and isinstance(steps[0], ops.Stepwise)
        and not (chain.gives_sums and last.sums.step != source.step)
        and not (chain.gives_sums and pool.out_height < pool.height)
    )


def _pool(block: Block, channels: int) -> Sweep:
    plain = Sweep(block.sums.height, block.sums.width, channels)
    op = next((node.op for node in block.nodes if isinstance(node.op, ops.MaxPool)), None)
    return replace(plain, kernel=op.window, stride=op.stride) if op else plain


def _padded(array: np.ndarray, rows: int) -> np.ndarray:
    return np.pad(array, [(0, rows - len(array)), *[(0, 0)] * (array.ndim - 1)], "edge")


def _filters(chain: Chain, taps: int) -> list[int]:
    """Those of each layer that comes round again fill whole words."""
    counts = [block.sums.channels for block in chain.blocks]
    return [ceil_div(count, taps) * taps for count in counts[:-1]] + counts[-1:]


@lru_cache(32)
def _datapath(chain: Chain, taps: int, family: Portable) -> tuple[Xnor, Requantizer, np.ndarray]:
    """The array, its requantizer, and the tables that follow the pools."""
    arrays = [block.layer.array(Folding(1, taps), family) for block in chain.blocks]
    xnor = Xnor.covering([array for array, _ in arrays if isinstance(array, Xnor)])
    counts = _filters(chain, taps)[: len(chain.coded)]
    bias = np.concatenate(
        [_padded(own.bias, n) for (_, own), n in zip(arrays, counts, strict=False)]
    )
    results = Results(xnor.results, bias, chain.sources[0].step)
    requantizer, tables = lower_requantization(_merged(chain, counts), results, rising=True)
    if tables is None:
        tables = np.tile(np.arange(chain.coded[0].result.top_code + 1), (len(bias), 1))
    real = [np.arange(n) < b.sums.channels for b, n in zip(chain.coded, counts, strict=True)]
    if chain.gives_sums:
        sums = chain.blocks[-1].sums
        requantizer = WithSums(requantizer, len(bias), sums.codes(arrays[-1][1].bias), sums.bits)
    return xnor, requantizer, tables * np.concatenate(real)[:, None]


def _merged(chain: Chain, counts: Sequence[int]) -> ops.Stepwise:
    """One operator for the channels of all the layers."""
    columns: dict[str, list[np.ndarray]] = {}
    for block, count in zip(chain.coded, counts, strict=True):
        op = block.requantization
        assert isinstance(op, ops.Stepwise)
        own = {name: value for name, value in op if isinstance(value, np.ndarray)}
        if isinstance(op, ops.SignPlus):
            own["lower"], own["upper"] = op.unlimited()
        for name, array in own.items():
            columns.setdefault(name, []).append(_padded(array, count))
    arrays: dict[str, Any] = {name: np.concatenate(own) for name, own in columns.items()}
    return (ops.SignPlus if "lower" in arrays else ops.Threshold).model_construct(**arrays)


def _queued(schedules: Sequence[Schedule], pools: Sequence[Sweep]) -> int:
    """The most words that are made for the next pass, and not yet taken by this one."""
    taps, most = schedules[0].folding.taps, 0.0
    maps = [0, *(p.out_height * p.out_width * p.channels // taps for p in pools[:-1]), 0]
    for s, pool, (given, made) in zip(schedules, pools, pairwise(maps), strict=True):
        sweep, axis = s.sweep, int(s.one_row)
        size, lines = (sweep.height, sweep.width)[axis], (pool.out_height, pool.out_width)[axis]
        ends = np.arange(lines) * pool.stride + pool.kernel[axis] - 1
        taken = (ends * sweep.stride + sweep.reach[axis] - sweep.padding[axis]).clip(0, size)
        both = given * (1 - taken / size) + made * np.arange(1, lines + 1) / lines
        most = max(most, given, both.max())
    return math.ceil(most) + FIFO_LATENCY


def make_carousel(chain: Chain, folding: Folding, fabric: Fabric, groups: int = 2) -> CarouselSpec:
    """Its outlet holds at least so many `groups` of any layer."""
    xnor, requantizer, tables = _datapath(chain, folding.taps, fabric.family)
    counts, sweeps, weights = _filters(chain, folding.taps), [], []
    for block, count in zip(chain.blocks, counts, strict=True):
        assert block.layer.weights is not None
        sweeps.append(replace(block.layer.sweep, filters=count))
        weights.append(_padded(block.layer.weights, count))
    schedules = [Schedule(sweep, folding) for sweep in sweeps]
    words = power_of_two(groups * max(s.group_words for s in schedules))
    stage = StageSpec(sweeps, xnor, requantizer, folding, fabric, weights, carousel_outlet=words)
    pools = [*map(_pool, chain.blocks, counts, strict=True)]
    narrow = [*pools[:-1], pools[-1 - chain.gives_sums]]
    return CarouselSpec(
        stage, TailSpec(pools, requantizer.bits, None, ["across"]),
        TailSpec(narrow, (tables.shape[1] - 1).bit_length(), tables, ["down"]),
        _queued(schedules, pools), chain.gives_sums,
    )  # fmt: skip


def _foldings(chain: Chain) -> Iterator[Folding]:
    """A step's weights are one read of the SPRAM, so speed comes from pixels."""
    readings: tuple[Reading, ...] = ("copies", "shifted")
    for filters, taps, pixels, reading in product(_FILTERS, _TAPS, range(_MOST_PIXELS), readings):
        folding = Folding(filters, taps, pixels + 1, 1, reading)
        allowed = all(block.layer.sweep.allows(folding) for block in chain.blocks)
        if allowed and BANK_BITS <= filters * taps <= BANKS * BANK_BITS:
            yield folding


@lru_cache(8)
def carousels_for(chain: Chain, family: Portable) -> list[CarouselSpec]:
    """Every one worth trying."""
    specs = [
        make_carousel(chain, folding, Fabric(family, worth), groups)
        for folding, worth, groups in product(_foldings(chain), _BLOCK_WORTHS, (1, 2))
    ]
    steps = [sum(s.group_steps for s in spec.stage.schedules) for spec in specs]
    if min(steps) >= BANK_WORDS:
        raise InputError(
            f"the model cannot fit: its weights take {min(steps) * BANKS * BANK_BITS >> 13} KiB,"
            f" and the SPRAM has {BANK_WORDS * BANKS * BANK_BITS >> 13} KiB;"
            " shrink it, or take a larger board"
        )
    return [
        spec
        for spec, count in zip(specs, steps, strict=True)
        if count < BANK_WORDS and spec.across.allows(1) and spec.down.allows(1)
        if math.isfinite(spec.cost.lut)
    ]
