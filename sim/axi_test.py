"""The cocotb test of the AXI-Stream core, with cocotbext-axi at both ends.

It runs inside the simulator, in a folder that `sim.axi` has prepared.
"""

import itertools
import json
import random
from pathlib import Path
from typing import Any

import cocotb
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, Timer, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

CYCLE_PS = 3
STALL = 0.3
STALLED_FRAMES = 2


class Ends:
    def __init__(self, bench: Any):
        self.bench, self.job = bench, json.loads(Path("job.json").read_text())
        self.source, self.sink = (
            end(AxiStreamBus.from_prefix(bench, side), bench.bus_clock, bench.reset, byte_lanes=1)
            for end, side in ((AxiStreamSource, "s"), (AxiStreamSink, "m"))
        )
        for end in (self.source, self.sink):
            end.log.setLevel("ERROR")

    async def reset(self) -> None:
        self.bench.reset.value = 1
        await ClockCycles(self.bench.bus_clock, self.job["reset_cycles"])
        self.source.clear()
        self.sink.clear()
        self.bench.reset.value = 0

    async def check(self, numbers: list[int]) -> list[int]:
        """Returns the cycle in which each frame's result ended."""
        ends, start = [], get_sim_time("ps")
        for number in numbers:
            self.source.send_nowait(self.job["beats"][number])
        for number in numbers:
            got = await with_timeout(self.sink.recv(False), CYCLE_PS * self.job["patience"], "ps")
            assert [*got.tdata] == self.job["scores"][number], f"the scores of frame {number}"
            assert got.tuser == self.job["labels"][number], f"the labels of frame {number}"
            ends.append(round((got.sim_time_end - start) / CYCLE_PS))
        await self.source.wait()
        assert not self.bench.misframed.value
        return ends


@cocotb.test()
async def frames_give_the_golden_scores(bench: Any) -> None:
    ends, rng = Ends(bench), random.Random(1)
    await ends.reset()
    cycles = await ends.check(ends.job["order"])
    Path("cycles.json").write_text(json.dumps(cycles))

    # A frame that is a beat too long is noticed, and a reset clears a core full of it.
    for beats in (ends.job["beats"][0] + [0], ends.job["beats"][-1]):
        ends.source.send_nowait(beats)
    await with_timeout(bench.misframed.rising_edge, CYCLE_PS * ends.job["patience"], "ps")
    await Timer(CYCLE_PS * rng.randrange(1, cycles[0]), "ps")
    await ends.reset()

    for end in (ends.source, ends.sink):
        end.set_pause_generator(rng.random() < STALL for _ in itertools.count())
    await ends.check(ends.job["order"][:STALLED_FRAMES])
