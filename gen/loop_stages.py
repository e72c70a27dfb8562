"""The stages of a loop: one for adder layers, or three fused ones for bottlenecks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import numpy as np

from gen.bottlenecks import Products
from gen.layers import product_ranges
from gen.passes import Stretch
from gen.requantization import shared_requantizer
from hw.epilogue.base import Requantizer
from hw.families.portable import Portable
from hw.loop.packing import stored_bits
from hw.memory import Fabric
from hw.pe.adder import Adder
from hw.pe.depthwise import Depthwise
from hw.pe.pointwise import Pointwise
from hw.pipeline import ceil_div, power_of_two
from hw.schedule import Folding, Reading, Schedule, Sweep
from hw.sdram.controller import WORD_BITS
from hw.stage import StageSpec

# With 2,048, which span an 85F together with their weights, the router all but stalls.
MOST_LANES = 1536
# An adder array's block has the filters that fill so many memory words.
_BLOCKS, _PIXELS, _OUTPUTS = (1, 2, 4), (1, 2, 3, 4, 7), (1, 2, 4, 8)
# Each leaves its ring some slack.
_SLICE_STEPS = 448, 896, 1792, 3584
# The point stage's filters and taps as shares of a memory word's codes, and its pixels.
_POINT_SHAPES = (4, 2, 1), (4, 1, 1), (2, 1, 1), (2, 1, 3), (1, 1, 1), (1, 2, 3)


@dataclass(frozen=True)
class Engine:
    """Layer n takes `slices[n]` passes of the `stages`, each for one of `sweeps[n]`'s results."""

    stages: Sequence[StageSpec]
    sweeps: Sequence[Sweep]
    slices: Sequence[int]


def engines(stretch: Stretch, fabric: Fabric) -> Iterator[Engine]:
    """Every one worth trying."""
    for slice_steps in _SLICE_STEPS:
        if stretch.adders:
            yield from (adder_engine(stretch, f, slice_steps, fabric) for f in _foldings(stretch))
        else:
            yield from (plane_engine(stretch, f, slice_steps, fabric) for f in _trios(stretch))


def _slices(filters: int, unit: int, unit_steps: int, slice_steps: int) -> tuple[int, int]:
    """Their number and filters: as many units as take at most `slice_steps`, or else one."""
    units = ceil_div(filters, unit)
    slices = ceil_div(units, max(1, slice_steps // unit_steps))
    return slices, ceil_div(units, slices) * unit


@lru_cache(8)
def _adder(stretch: Stretch) -> Adder:
    return Adder([layer.operands for layer in stretch.adders])


def adder_engine(stretch: Stretch, folding: Folding, slice_steps: int, fabric: Fabric) -> Engine:
    sweeps, slices = [], []
    for layer in stretch.adders:
        steps = Schedule(layer.sweep, folding).block_steps
        count, filters = _slices(layer.sweep.out_channels, folding.filters, steps, slice_steps)
        sweeps.append(replace(layer.sweep, filters=filters))
        slices.append(count)
    stage = StageSpec(sweeps, _adder(stretch), None, folding, fabric, slices=slices)
    return Engine([stage], sweeps, slices)


def _foldings(stretch: Stretch) -> Iterator[Folding]:
    taps = WORD_BITS // stored_bits(_adder(stretch).input_bits)
    widest = max(stored_bits(tensor.bits) for tensor in stretch.maps.values())
    readings: tuple[Reading, ...] = ("copies", "shifted")
    for blocks, pixels, outputs, reading in product(_BLOCKS, _PIXELS, _OUTPUTS, readings):
        if outputs * widest <= WORD_BITS and blocks * taps * taps * pixels <= MOST_LANES:
            folding = Folding(blocks * taps, taps, pixels, outputs, reading)
            if all(layer.sweep.allows(folding) for layer in stretch.adders):
                yield folding


def plane_engine(
    stretch: Stretch, foldings: Sequence[Folding], slice_steps: int, fabric: Fabric
) -> Engine:
    """Each slice expands the whole input again."""
    necks, point, shares = stretch.bottlenecks, foldings[1], []
    for neck in necks:
        steps = Schedule(neck.point.sweep, point).block_steps * neck.lanes // point.filters
        shares.append(_slices(neck.point.sweep.out_channels, neck.lanes, steps, slice_steps))
    stages = [
        _fused_stage(stretch, tuple(shares), place, folding, fabric)
        for place, folding in enumerate(foldings)
    ]
    sweeps = [
        replace(neck.plane.sweep, channels=filters)
        for neck, (_, filters) in zip(necks, shares, strict=True)
    ]
    return Engine(stages, sweeps, [count for count, _ in shares])


@lru_cache(1 << 10)
def _fused_stage(
    stretch: Stretch, shares: tuple[tuple[int, int], ...], place: int, folding: Folding,
    fabric: Fabric,
) -> StageSpec:  # fmt: skip
    passes, arithmetic, requantizer = _datapath(stretch, shares, place, fabric.family)
    weights = None if place == 1 else [own.weights for own in passes]
    if not arithmetic.fits_dsps:
        folding = replace(folding, dsp_taps=0)
    sweeps = [own.sweep for own in passes]
    return StageSpec(sweeps, arithmetic, requantizer, folding, fabric, weights)


@lru_cache(1 << 8)
def _datapath(
    stretch: Stretch, shares: tuple[tuple[int, int], ...], place: int, family: Portable
) -> tuple[list[Products], Pointwise, Requantizer | None]:
    """The last stage leaves its norm to the loop's finish."""
    passes = [
        (neck.point, neck.plane)[place - 1].taking(filters) if place else neck.expand
        for neck, (count, size) in zip(stretch.bottlenecks, shares, strict=True)
        for filters in np.arange(count * size).reshape(count, size)
    ]
    source = stretch.sources[0]
    bits, span = product_ranges([own.weights for own in passes], (1 << source.bits) - 1)
    arithmetic = (Pointwise if place == 1 else Depthwise)(source.bits, bits, span, family)
    norms = [own.norm for own in passes]
    return passes, arithmetic, None if place == 2 else shared_requantizer(norms, span, family)


def _trios(stretch: Stretch) -> Iterator[list[Folding]]:
    """DSPs multiply for the point stage. A chip with few of them has LUTs do the other two's."""
    necks = stretch.bottlenecks
    lanes = necks[0].lanes

    def depthwise(pixels: int, hard: bool, layers: Sequence[Products]) -> Folding:
        steps = max(own.weights[0].size for own in layers)
        outputs = min(lanes, power_of_two(ceil_div(lanes * pixels, steps)))
        return Folding(lanes, lanes, pixels, outputs, dsp_taps=lanes * hard, dsp_scale=True)

    sides = [(1, 1, False), (1, 1, True), (2, 1, True), (4, 1, True), (4, 2, True)]
    for (filters, taps, pixels), (before, after, hard) in product(_POINT_SHAPES, sides):
        filters, taps = max(1, lanes // filters), max(1, lanes // taps)
        yield [
            depthwise(before, hard, [neck.expand for neck in necks]),
            Folding(filters, taps, pixels, min(after, filters), dsp_taps=taps, dsp_scale=True),
            depthwise(after, hard, [neck.plane for neck in necks]),
        ]
