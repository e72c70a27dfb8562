"""The ways in which one stage can keep up with a given frame time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product

from gen.lowering import Block
from hw.families.portable import Portable
from hw.memory import Fabric
from hw.pe.array import Arithmetic
from hw.pe.pointwise import Pointwise
from hw.pipeline import ceil_div, power_of_two
from hw.schedule import REFILL_CYCLES, SHORTEST_GROUP, Folding, Reading
from hw.stage import StageSpec
from sw.operators import TensorType

# LUTs that a block RAM must save: from "nearly always" to "only where LUTs cannot do it".
BLOCK_WORTHS = (40, 110, 250, 1000)
MOST_LANES = 1 << 13
# Memories never repay an array that is this much larger than the smallest.
ARRAY_SPREAD, ARRAY_SLACK_LUTS = 1.5, 500
MULTIPLIER_SPREAD, MULTIPLIER_SLACK_LUTS = 1.2, 100
SNUG_LOAD = 0.95


def stages_within(block: Block, cycles: int, family: Portable) -> list[StageSpec]:
    """Those that no other beats on every resource.

    Any of these also keeps up when joined to any of its neighbours' choices.
    """
    samples = (
        _stage(block, folding, BLOCK_WORTHS[0], family) for folding in _foldings(block, cycles)
    )
    fast = [stage for stage in samples if stage.cycles <= cycles]
    arrays = [_array_luts(stage.arithmetic, stage.folding) for stage in fast]
    least, scaled = min(arrays, default=0), block.can_scale_in_dsps(family)
    most = ARRAY_SPREAD * least + ARRAY_SLACK_LUTS
    if block.multiplies:
        most = MULTIPLIER_SPREAD * least + MULTIPLIER_SLACK_LUTS
    kept = [
        replace(
            stage.folding,
            dsp_taps=_dsp_taps(stage),
            dsp_scale=scaled,
            snug=_has_time(stage, cycles),
        )
        for stage, luts in zip(fast, arrays, strict=True)
        if luts <= most
    ]
    # Trading DSPs for LUTs leaves the memories as they are, so only the best stages are varied.
    best = _unbeaten(_stage(block, *each, family) for each in product(kept, BLOCK_WORTHS))
    varied = (
        (replace(stage.folding, dsp_taps=taps, dsp_scale=scale), stage.fabric.block_worth)
        for stage in best
        for taps in {0, stage.folding.dsp_taps // 4 * 2, stage.folding.dsp_taps}
        for scale in {False, scaled}
    )
    return _unbeaten(_stage(block, *each, family) for each in varied)


def _has_time(stage: StageSpec, cycles: int) -> bool:
    """Whether a ring without spare words would do. The margin keeps the frame time exact."""
    waits = REFILL_CYCLES * stage.sweeps[0].out_height
    return stage.schedules[0].hurried and stage.cycles + waits <= SNUG_LOAD * cycles


def _dsp_taps(stage: StageSpec) -> int:
    multiplies = isinstance(stage.arithmetic, Pointwise) and stage.arithmetic.fits_dsps
    return stage.folding.taps * multiplies


def _unbeaten(stages: Iterable[StageSpec]) -> list[StageSpec]:
    kept: list[StageSpec] = []
    for stage in sorted(stages, key=lambda s: (s.cost.lut, s.cycles)):
        beaten = any(other.cost.within(stage.cost) for other in kept)
        if math.isfinite(stage.cost.lut) and not beaten:
            kept.append(stage)
    return kept


@lru_cache(1 << 16)
def _array_luts(arithmetic: Arithmetic, folding: Folding) -> float:
    return arithmetic.cost(folding).lut


@lru_cache(1 << 16)
def _stage(block: Block, folding: Folding, worth: float, family: Portable) -> StageSpec:
    return block.stage(folding, Fabric(family, worth))


def _stream_lanes(tensor: TensorType, cycles: int) -> int:
    """A power of two; stages that use multiples of it can be joined without losing rate."""
    return power_of_two(ceil_div(tensor.channels, max(1, cycles // tensor.pixels)))


def _doublings(lanes: int, channels: int) -> Iterator[int]:
    while lanes < channels:
        yield lanes
        lanes *= 2
    yield channels


def _shares(total: int, unit: int) -> list[int]:
    """For each number of rounds, the least multiple of `unit` that covers `total` in them."""
    units = ceil_div(total, unit)
    return sorted({unit * ceil_div(units, rounds) for rounds in range(1, units + 1)})


def _foldings(block: Block, cycles: int) -> Iterator[Folding]:
    if block.layer.weights is None:
        return _lane_foldings(block, cycles)
    return (_array_foldings if block.layer.sweep.filters else _depthwise_foldings)(block, cycles)


def _lane_foldings(block: Block, cycles: int) -> Iterator[Folding]:
    least = max(_stream_lanes(tensor, cycles) for tensor in (*block.sources, block.result))
    for lanes in _doublings(least, block.layer.sweep.channels):
        if block.layer.join is None or block.layer.join.allows(lanes):
            yield Folding(lanes, lanes, 1, lanes)


def _taps_choices(block: Block, cycles: int) -> list[int]:
    channels, unit = block.layer.sweep.channels, _stream_lanes(block.sources[0], cycles)
    return sorted({min(taps, channels) for taps in _shares(channels, unit)})


def _depthwise_foldings(block: Block, cycles: int) -> Iterator[Folding]:
    """For each number of channels and of their filters, the fewest pixels that are fast enough."""
    sweep, steps = block.layer.sweep, math.prod(block.layer.sweep.kernel)
    least, shares = _stream_lanes(block.result, cycles), range(1, sweep.multiplier + 1)
    for taps, share in product(_taps_choices(block, cycles), shares):
        filters = taps * share
        group_cycles = max(SHORTEST_GROUP, steps * ceil_div(sweep.out_channels, filters))
        groups = cycles // (group_cycles * sweep.out_height)
        if not groups or not sweep.allows(Folding(filters, taps)):
            continue
        pixels = ceil_div(sweep.out_width, groups)
        for outputs in range(1, filters + 1):
            streams = outputs % least == 0 or outputs == sweep.out_channels
            if streams and filters % outputs == 0 and filters // outputs * pixels <= steps:
                yield Folding(filters, taps, pixels, outputs)
                break


def _array_foldings(block: Block, cycles: int) -> Iterator[Folding]:
    """For each reading, taps and pixels, the fewest filters that are fast enough."""
    sweep, taps_choices = block.layer.sweep, _taps_choices(block, cycles)
    (height, width), channels, filters = sweep.kernel, sweep.channels, sweep.out_channels
    shapes: list[tuple[Reading, int]] = [("copies", taps) for taps in taps_choices]
    if width > 1:
        shapes += [("shifted", taps) for taps in taps_choices] + [("strips", width * channels)]
    for (reading, taps), pixels in product(shapes, _shares(sweep.out_width, 1)):
        steps = height * (1 if reading == "strips" else width * ceil_div(channels, taps))
        group_cycles = cycles // (ceil_div(sweep.out_width, pixels) * sweep.out_height)
        if group_cycles < max(steps, SHORTEST_GROUP):
            continue
        least = ceil_div(filters, group_cycles // steps)
        for outputs in _doublings(_stream_lanes(block.result, cycles), filters):
            folding = Folding(outputs * ceil_div(least, outputs), taps, pixels, outputs, reading)
            if folding.drain <= steps:
                # An array far larger than the work needs is never the cheapest.
                most = min(MOST_LANES, 3 * sweep.operations // cycles + 64)
                if folding.filters * taps * pixels <= most and sweep.allows(folding):
                    yield folding
                break
