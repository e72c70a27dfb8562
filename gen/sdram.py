"""What a plan with a loop needs of its board's memories: their contents, and their circuits."""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np
from amaranth.back.rtlil import convert

from gen.loops import SDRAM_MHZ
from gen.passes import Stretch
from gen.plan import Plan
from gen.tools import write_verilog
from hw.families.ecp5_pll import Ecp5Pll
from hw.loop.loop import LoopSpec
from hw.sdram.controller import WORD_BITS
from hw.sdram.loader import LoaderSpec
from hw.sdram.port import SdramPort
from hw.sdram.system import MemorySpec
from hw.weights import weight_steps

# Past the largest ECP5's bitstream.
FLASH_OFFSET = 4 << 20


def weight_file(plan: Plan) -> bytes:
    """A word that tells this file from any other, then the words for the start of the SDRAM."""
    weights = memory_contents(plan)
    return hashlib.sha256(weights).digest()[:8] + weights


def memory_contents(plan: Plan) -> bytes:
    stretch = next(block for block in plan.blocks if isinstance(block, Stretch))
    return _weight_image(stretch, plan.core.loop)


@lru_cache(1)
def _weight_image(stretch: Stretch, spec: LoopSpec) -> bytes:
    """What must lie at the start of the memory, as little-endian words."""
    stage, parts = spec.stage, []
    bits, width = (
        np.arange(stage.arithmetic.weight_bits, dtype=np.uint16),
        spec.step_words * WORD_BITS,
    )
    for layer, schedule, slices in zip(stretch.layers, stage.schedules, stage.slices, strict=True):
        weights = layer.adder.weights.astype(np.uint16)
        spare = slices * schedule.sweep.out_channels - len(weights)
        for share in np.split(np.pad(weights, [(0, spare), (0, 0), (0, 0), (0, 0)]), slices):
            steps = weight_steps(share, schedule)
            rows = (steps[..., None] >> bits & 1).astype(np.uint8).reshape(len(steps), -1)
            parts.append(
                np.packbits(np.pad(rows, [(0, 0), (0, width - rows.shape[1])]), bitorder="little")
            )
    return np.concatenate(parts).tobytes()


def memory_spec(plan: Plan, preloaded: bool = False) -> MemorySpec | None:
    if plan.core.loop is None:
        return None
    pll = Ecp5Pll.fastest(plan.board.clock_mhz, SDRAM_MHZ)
    return MemorySpec(pll, LoaderSpec(weight_file(plan), FLASH_OFFSET, preloaded))


def write_sdram_port(folder: Path) -> Path:
    rtlil = convert(SdramPort(SDRAM_MHZ), "sdram_port", emit_src=False)
    write_verilog(rtlil, path := folder / "sdram_port.v")
    return path
