"""How long a loop's layers take: for each, the slowest of the arrays and the two memories."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hw.loop.loop import LoopSpec
from hw.loop.transfers import SERVING_CYCLES
from hw.schedule import Schedule
from hw.sdram.controller import SLOT_CYCLES
from hw.weights import buffer_depth

# The fastest below the chip's limit that a PLL makes of 25 MHz.
SDRAM_MHZ = 131.25
# An adder loop that uses each weight for few pixels waits for its memory, and can afford less.
LOOP_MHZ, WAITING_MHZ, FEW_PIXELS = 125.0, 112.5, 400
# The share of the SDRAM's slots that move data while it is in demand.
MEMORY_EFFICIENCY = 0.94


def loop_mhz(spec: LoopSpec) -> float:
    sweeps = [schedule.sweep for schedule in spec.schedules(spec.stage)]
    operations = spec.finish.slices * [sweep.operations for sweep in sweeps]
    weights = operations / [sweep.out_height * sweep.out_width for sweep in sweeps]
    waits = len(spec.stages) == 1 and operations.sum() < FEW_PIXELS * weights.sum()
    return WAITING_MHZ if waits else LOOP_MHZ


def timed(spec: LoopSpec) -> LoopSpec:
    ends = np.maximum(*layer_cycles(spec)).cumsum().round().astype(int).tolist()
    return replace(spec, cycles=ends[-1], holding_cycles=ends[spec.last_user])


def layer_cycles(spec: LoopSpec) -> tuple[np.ndarray, np.ndarray]:
    """What each layer would take if only the chip held it back, and if only the SDRAM did."""
    slices, schedules = spec.finish.slices, spec.schedules(spec.stage)
    steps = np.array([schedule.group_steps for schedule in schedules])
    word_cycles = SLOT_CYCLES * loop_mhz(spec) / SDRAM_MHZ / MEMORY_EFFICIENCY
    words = np.zeros((2, len(slices)))  # In the SDRAM, and on the chip.
    words[0] = steps * slices * spec.step_words
    words[0, -1] += spec.maps[0].words + spec.maps[-1].words
    for layer, second in enumerate(spec.seconds):
        source, result = spec.maps[spec.sources[layer]], spec.maps[layer + 1]
        words[int(source.on_chip), layer] += source.whole(slices[layer]).words
        for own in (result, *([] if second is None else [spec.maps[second]])):
            words[int(own.on_chip), layer] += own.words

    passes = np.array([[*map(_pass_cycles, spec.schedules(stage))] for stage in spec.stages])
    # What the buffer cannot hold beside this slice loads only after it.
    late = (2 * steps - buffer_depth(schedules)).clip(0) * spec.step_words * word_cycles
    passes[spec.stages.index(spec.stage)] += late.round().astype(int)
    # The slowest of fused stages waits for two rows of each other one, at a layer's start or end.
    rows = np.array([s.sweep.out_height for s in spec.schedules(spec.stages[-1])])
    computing = slices * (passes.max(0) + spec.stage.latency + 20)
    computing = computing + 2 * (passes.sum(0) - passes.max(0)) / rows.clip(2)
    return np.maximum(computing, words[1] * SERVING_CYCLES), words[0] * word_cycles


@lru_cache(1 << 14)
def _pass_cycles(s: Schedule) -> int:
    line = s.group_cycles * (1 if s.one_row else s.row_groups)
    computing = s.group_cycles * s.row_groups * s.sweep.out_height
    return max(s.first_words + computing, s.rows * s.row_words + line)
