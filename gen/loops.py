"""The loops that can run a stretch: each one's hardware and its frame time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np

from gen.passes import LoopLayer, Norm, Stretch, shared_requantizer
from hw.epilogue.base import Requantizer
from hw.families.portable import Portable
from hw.loop.finish import FinishSpec, Step
from hw.loop.loop import LoopSpec, Map
from hw.loop.packing import stored_bits
from hw.memory import Fabric
from hw.pe.adder import Adder
from hw.pe.maximum import Maximum
from hw.pipeline import ceil_div
from hw.schedule import Folding, Reading, Schedule, Sweep
from hw.sdram.controller import ADDRESS_BITS, SLOT_CYCLES, WORD_BITS
from hw.stage import StageSpec
from hw.streams import Port
from hw.weights import buffer_depth
from sw.errors import InputError
from sw.operators import TensorType

# The fastest below the chip's limit that a PLL makes of 25 MHz.
SDRAM_MHZ = 131.25
# A loop mostly waits for its memory, so it can afford a clock that spans a whole chip's block RAM.
LOOP_MHZ = 125.0
BLOCK_WORTH = 110
# The share of the SDRAM's slots that move data while it is in demand.
MEMORY_EFFICIENCY = 0.94
MOST_LANES = 1 << 12
# A block has the filters that fill a memory word. A slice's steps leave its ring some slack.
_BLOCKS, _PIXELS, _OUTPUTS = (1, 2, 4), (1, 2, 3, 4, 7), (1, 2, 4, 8)
_SLICE_STEPS = 448, 896, 1792, 3584


@lru_cache(8)
def _shared(stretch: Stretch) -> tuple[Adder, Requantizer | None, Requantizer]:
    adder, layers = stretch.arithmetic(), stretch.layers
    branches = [layer.branch for layer in layers if layer.branch]
    highest = max(adder.results[-1], 2 * max(t.top_code for t in stretch.maps.values()))
    highest = max(highest, *(2 * norm.top for norm in branches), 0)
    span = range(min(adder.results[0], 0), highest + 1)
    last = shared_requantizer([layer.last for layer in layers if layer.last], span)
    return adder, shared_requantizer(branches, adder.results) if branches else None, last


def make_loop(stretch: Stretch, folding: Folding, slice_steps: int, fabric: Fabric) -> LoopSpec:
    """A slice has as many blocks of filters as take at most `slice_steps`, or else one."""
    (adder, branch, last), layers, lanes = _shared(stretch), stretch.layers, folding.outputs
    sweeps, slices = [], []
    for layer in layers:
        whole = Schedule(layer.adder.sweep, folding)
        slices.append(ceil_div(whole.blocks, max(1, slice_steps // whole.block_steps)))
        sweeps.append(
            replace(whole.sweep, filters=ceil_div(whole.blocks, slices[-1]) * folding.filters)
        )
    stage = StageSpec(sweeps, adder, None, folding, fabric, slices=slices)
    filters = np.array([sweep.out_channels for sweep in sweeps])
    numbers = {name: number for number, name in enumerate(stretch.maps)}
    seconds = [stretch.maps[layer.second].bits for layer in layers if layer.second]
    finish = FinishSpec(
        filters // lanes, np.array([s.out_height * s.out_width for s in sweeps]), np.array(slices),
        np.array([layer.second is not None for layer in layers]), lanes, adder.result_shape,
        max(seconds, default=1),
        _step(branch, [x.branch for x in layers], filters * slices, lanes) if branch else None,
        _step(last, [layer.last for layer in layers], filters * slices, lanes), fabric,
    )  # fmt: skip
    pool = None
    if any(layer.pool for layer in layers):
        pools, top = [*map(_pool_sweep, layers, sweeps)], (1 << finish.bits) - 1
        pool = StageSpec(
            pools, Maximum(top), None, Folding(lanes, lanes, 1, lanes), fabric, slices=slices
        )
    width = stored_bits(adder.input_bits)
    spec = LoopSpec(
        stage, finish, pool, _maps(stretch, stage, filters * slices, width),
        [numbers[layer.source] for layer in layers],
        [None if layer.second is None else numbers[layer.second] for layer in layers],
        _port(stretch.sources[0], width), _port(stretch.result, width),
    )  # fmt: skip
    ends = np.maximum(*layer_cycles(spec)).cumsum().round().astype(int).tolist()
    return replace(spec, cycles=ends[-1], holding_cycles=ends[spec.last_user])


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


def _maps(stretch: Stretch, stage: StageSpec, padded: np.ndarray, width: int) -> list[Map]:
    """They follow the weights, and none shares its place with another."""
    steps = sum(s.group_steps * n for s, n in zip(stage.schedules, stage.slices, strict=True))
    start, maps = steps * ceil_div(stage.weight_word_bits, WORD_BITS), list[Map]()
    for tensor, channels in zip(
        stretch.maps.values(), [stretch.sources[0].channels, *padded], strict=True
    ):
        own = max(width, stored_bits(tensor.bits))
        maps.append(Map(start, tensor.pixels, ceil_div(int(channels) * own, WORD_BITS), own))
        start += maps[-1].words
    return maps


def layer_words(spec: LoopSpec) -> list[int]:
    """The memory words that each layer reads and writes."""
    stage, jobs, seconds = spec.stage, spec.jobs, iter(spec.jobs.get("seconds", []))
    return [
        schedule.group_steps * slices * spec.step_words + jobs["maps"][n].words
        + jobs["results"][n].words + (0 if spec.seconds[n] is None else next(seconds).words)
        for n, (schedule, slices) in enumerate(zip(stage.schedules, stage.slices, strict=True))
    ]  # fmt: skip


def layer_cycles(spec: LoopSpec) -> tuple[list[float], list[float]]:
    """What each layer would take if only the array held it back, and if only the memory did."""
    computing, word = [], SLOT_CYCLES * LOOP_MHZ / SDRAM_MHZ / MEMORY_EFFICIENCY
    depth = buffer_depth(spec.stage.schedules)
    for s, slices in zip(spec.stage.schedules, spec.stage.slices, strict=True):
        row, first_rows = s.group_cycles * s.row_groups, s.sweep.reach[0] * s.row_words
        one = max(first_rows + row * s.sweep.out_height, s.rows * s.row_words + row)
        # What the buffer cannot hold beside this slice loads only after it.
        late = max(0, 2 * s.group_steps - depth) * spec.step_words * word
        computing.append(slices * (one + late + spec.stage.latency + 20))
    words = layer_words(spec)
    words[-1] += spec.maps[0].words + spec.maps[-1].words
    return computing, [n * word for n in words]


def _foldings(stretch: Stretch) -> Iterator[Folding]:
    taps = WORD_BITS // stored_bits(_shared(stretch)[0].input_bits)
    widest = max(stored_bits(tensor.bits) for tensor in stretch.maps.values())
    readings: tuple[Reading, ...] = ("copies", "shifted")
    for blocks, pixels, outputs, reading in product(_BLOCKS, _PIXELS, _OUTPUTS, readings):
        if outputs * widest <= WORD_BITS and blocks * taps * taps * pixels <= MOST_LANES:
            folding = Folding(blocks * taps, taps, pixels, outputs, reading)
            if all(layer.adder.sweep.allows(folding) for layer in stretch.layers):
                yield folding


@lru_cache(8)
def loops_for(stretch: Stretch, family: Portable) -> list[LoopSpec]:
    """Every loop worth trying."""
    fabric, loops = Fabric(family, BLOCK_WORTH), list[LoopSpec]()
    for folding, slice_steps in product(_foldings(stretch), _SLICE_STEPS):
        loops.append(make_loop(stretch, folding, slice_steps, fabric))
    used = min(loop.words for loop in loops)
    if used >> ADDRESS_BITS:
        weights = min(loop.maps[0].start for loop in loops)
        raise InputError(
            f"the model cannot fit: its weights take {_mebibytes(weights):.1f} MiB and its maps"
            f" {_mebibytes(used - weights):.1f} MiB,"
            f" and the SDRAM has {_mebibytes(1 << ADDRESS_BITS):.0f} MiB; shrink it"
        )
    fitting = (x for x in loops if not x.words >> ADDRESS_BITS)
    return [loop for loop in fitting if math.isfinite(loop.cost.lut)]


def _mebibytes(words: int) -> float:
    return words * WORD_BITS / 8 / (1 << 20)
