"""The loops that can run a stretch: each one's hardware, and where its maps lie."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gen.loop_stages import Engine, engines
from gen.loop_time import timed
from gen.passes import LoopLayer, Stretch
from gen.requantization import Norm, shared_requantizer
from hw.epilogue.base import Requantizer
from hw.families.portable import Portable
from hw.loop.finish import FinishSpec, Step
from hw.loop.loop import LoopSpec, Map
from hw.loop.packing import stored_bits
from hw.memory import Fabric
from hw.pe.maximum import Maximum
from hw.pipeline import ceil_div
from hw.schedule import Folding, Sweep
from hw.sdram.controller import ADDRESS_BITS, WORD_BITS
from hw.stage import StageSpec
from hw.streams import Port
from sw.errors import InputError
from sw.operators import TensorType

BLOCK_WORTH = 110
_CHIP_WORDS = 2048, 4096, 8192, 16384


@lru_cache(8)
def _requantizers(
    stretch: Stretch, sums: range, family: Portable
) -> tuple[Requantizer | None, Requantizer]:
    """Those of the branches and of the last step. Adder networks get no DSPs."""
    layers, dsps = stretch.layers, family if stretch.bottlenecks else None
    branches = [layer.branch for layer in layers if layer.branch]
    highest = max(sums[-1], 2 * max(t.top_code for t in stretch.maps.values()))
    highest = max(highest, *(2 * norm.top for norm in branches), 0)
    span = range(min(sums[0], 0), highest + 1)
    last = shared_requantizer([layer.last for layer in layers if layer.last], span, dsps)
    return shared_requantizer(branches, sums, dsps) if branches else None, last


def make_loop(stretch: Stretch, engine: Engine) -> LoopSpec:
    """With every map in the SDRAM."""
    layers, sweeps, slices, end = stretch.layers, engine.sweeps, engine.slices, engine.stages[-1]
    fabric, lanes = end.fabric, end.folding.outputs
    branch, last = _requantizers(stretch, end.arithmetic.results, fabric.family)
    filters = np.array([sweep.out_channels for sweep in sweeps])
    numbers = {name: number for number, name in enumerate(stretch.maps)}
    seconds = [stretch.maps[layer.second].bits for layer in layers if layer.second]
    finish = FinishSpec(
        filters // lanes, np.array([s.out_height * s.out_width for s in sweeps]), np.array(slices),
        np.array([layer.second is not None for layer in layers]), lanes,
        end.arithmetic.result_shape, max(seconds, default=1),
        _step(branch, [x.branch for x in layers], filters * slices, lanes) if branch else None,
        _step(last, [layer.last for layer in layers], filters * slices, lanes), fabric,
    )  # fmt: skip
    pool = None
    if any(layer.pool for layer in layers):
        pools, top = [*map(_pool_sweep, layers, sweeps, strict=True)], (1 << finish.bits) - 1
        pool = StageSpec(
            pools, Maximum(top), None, Folding(lanes, lanes, 1, lanes), fabric, slices=slices
        )
    width = stored_bits(engine.stages[0].arithmetic.input_bits)
    spec = LoopSpec(
        engine.stages, finish, pool, _maps(stretch, filters * slices, width),
        [numbers[layer.source] for layer in layers],
        [None if layer.second is None else numbers[layer.second] for layer in layers],
        _port(stretch.sources[0], width), _port(stretch.result, width),
    )  # fmt: skip
    return with_chip_maps(spec, 0)


def _port(tensor: TensorType, width: int) -> Port:
    return Port(tensor.bits, tensor.channels, WORD_BITS // max(width, stored_bits(tensor.bits)))


def _step(
    requantizer: Requantizer, norms: Sequence[Norm | None], padded: np.ndarray, lanes: int
) -> Step:
    channels, first = [], 0
    for norm, count in zip(norms, padded, strict=True):
        own = len(norm.bias) if norm else 0
        places = np.arange(0 if not norm else lanes if norm.uniform and own == count else count)
        channels.append(np.where(places < own, first + places, -1))
        first += own
    return Step(requantizer, channels)


def _pool_sweep(layer: LoopLayer, sweep: Sweep) -> Sweep:
    """A layer without a pool gets one of a single pixel."""
    plain, pool = Sweep(sweep.out_height, sweep.out_width, sweep.out_channels), layer.pool
    return (
        replace(plain, kernel=pool.window, stride=pool.stride, padding=pool.padding)
        if pool
        else plain
    )


def _maps(stretch: Stretch, padded: np.ndarray, width: int) -> list[Map]:
    """Without their places."""
    maps, counts = [], [stretch.sources[0].channels, *padded.tolist()]
    for tensor, count in zip(stretch.maps.values(), counts, strict=True):
        own = max(width, stored_bits(tensor.bits))
        maps.append(Map(0, tensor.pixels, ceil_div(count * own, WORD_BITS), tensor.channels, own))
    return maps


def with_chip_maps(spec: LoopSpec, room: int) -> LoopSpec:
    """Keeps in `room` words of block RAM the inner maps that fit, those read most often first.

    There, a map gives up its place after its last use. In the SDRAM, none shares its place.
    """
    maps, reads, ends = [*spec.maps], np.zeros(len(spec.maps)), np.arange(len(spec.maps))
    for layer, (source, second) in enumerate(zip(spec.sources, spec.seconds, strict=True)):
        for number, times in ((source, spec.finish.slices[layer]), (second, 1)):
            if number is not None:
                reads[number], ends[number] = reads[number] + times, layer + 1
    starts: dict[int, int] = {}
    for number in sorted(range(1, len(maps) - 1), key=lambda n: -reads[n]):
        rivals = [n for n in starts if n <= ends[number] and number <= ends[n]]
        start = 0
        for rival in sorted(rivals, key=starts.__getitem__):
            if start + maps[number].words > starts[rival]:
                start = max(start, starts[rival] + maps[rival].words)
        if start + maps[number].words <= room:
            starts[number] = start
    free = spec.weight_words
    for number, own in enumerate(maps):
        maps[number] = replace(own, start=starts.get(number, free), on_chip=number in starts)
        free += own.words * (number not in starts)
    return timed(replace(spec, maps=maps))


@lru_cache(8)
def loops_for(stretch: Stretch, family: Portable) -> list[LoopSpec]:
    """Those that no other beats in speed and on every resource."""
    fabric = Fabric(family, BLOCK_WORTH)
    loops = [make_loop(stretch, engine) for engine in engines(stretch, fabric)]
    used = min(loop.words for loop in loops)
    if used >> ADDRESS_BITS:
        weights = min(loop.weight_words for loop in loops)
        raise InputError(
            f"the model cannot fit: its weights take {_mebibytes(weights):.1f} MiB and its maps"
            f" {_mebibytes(used - weights):.1f} MiB,"
            f" and the SDRAM has {_mebibytes(1 << ADDRESS_BITS):.0f} MiB; shrink it"
        )
    loops = [x for x in loops if not x.words >> ADDRESS_BITS and math.isfinite(x.cost.lut)]
    loops += [with_chip_maps(loop, room) for loop in loops for room in _CHIP_WORDS]
    kept: list[LoopSpec] = []
    for loop in sorted(loops, key=lambda loop: (loop.cycles, loop.cost.lut)):
        if not any(other.cost.within(loop.cost) for other in kept):
            kept.append(loop)
    return kept


def _mebibytes(words: int) -> float:
    return words * WORD_BITS / 8 / (1 << 20)
