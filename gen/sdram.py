"""What a plan with a loop needs of its board's memories: their contents, and their circuits."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from amaranth.back.rtlil import convert

from gen.loop_time import SDRAM_MHZ
from gen.passes import Stretch
from gen.plan import Plan
from gen.tools import write_verilog
from hw.families.ecp5_pll import Ecp5Pll
from hw.loop.loop import LoopSpec
from hw.sdram.controller import ADDRESS_BITS, WORD_BITS
from hw.sdram.loader import LoaderSpec
from hw.sdram.port import SdramPort
from hw.sdram.system import MemorySpec
from hw.weights import weight_rows

# Past the largest ECP5's bitstream.
FLASH_OFFSET = 4 << 20


def loader_spec(plan: Plan) -> LoaderSpec:
    """Its `image` is the file of weights."""
    assert plan.core.loop
    if not isinstance(plan.core.loop, LoopSpec):
        return plan.core.loop.loader
    spec = LoaderSpec.of(memory_contents(plan), WORD_BITS, FLASH_OFFSET)
    return replace(spec, address_bits=ADDRESS_BITS)


def memory_contents(plan: Plan) -> bytes:
    stretch = next(block for block in plan.blocks if isinstance(block, Stretch))
    return _weight_image(stretch, plan.core.sdram)


@lru_cache(1)
def _weight_image(stretch: Stretch, spec: LoopSpec) -> bytes:
    """What must lie at the start of the SDRAM, as little-endian words."""
    layers = [own.weights for own in stretch.adders] + [
        n.point.weights for n in stretch.bottlenecks
    ]
    bits, parts = spec.stage.arithmetic.weight_bits, []
    for weights, s, slices in zip(
        layers, spec.schedules(spec.stage), spec.finish.slices, strict=True
    ):
        spare = slices * s.sweep.out_channels - len(weights)
        shares = np.split(np.pad(weights, [(0, spare), (0, 0), (0, 0), (0, 0)]), slices)
        parts += [weight_rows(share, s, bits, spec.step_words * WORD_BITS) for share in shares]
    return np.concatenate(parts).tobytes()


def memory_spec(plan: Plan, preloaded: bool = False) -> MemorySpec | None:
    if plan.core.sdram is None:
        return None
    pll = Ecp5Pll.fastest(plan.board.clock_mhz, SDRAM_MHZ)
    return MemorySpec(pll, replace(loader_spec(plan), preloaded=preloaded))


def write_sdram_port(folder: Path) -> Path:
    rtlil = convert(SdramPort(SDRAM_MHZ), "sdram_port", emit_src=False)
    write_verilog(rtlil, path := folder / "sdram_port.v")
    return path
