"""Drives any component's streams in Amaranth's simulator."""

import random

from amaranth.sim import Simulator

from hw.families.ice40 import Ice40


class PlainIce40(Ice40):
    """Amaranth cannot simulate an instantiated ROM; `test_ice40.py` checks those under cocotb."""

    def _rom(self, m, ports, words):
        return self.logic_ram(m, ports, len(words), words, {})


def words_of(layout, frames):
    return [int.from_bytes(row.tobytes(), "little") for row in layout.pack(frames)]


def exchange(dut, count, stall=0.0, patience=5000, **inputs):
    """Feeds each named stream its words, and returns `count` words from `o` with their cycles."""
    rng, got, cycles = random.Random(1), [], []

    def feeder(port, words):
        async def feed(ctx):
            for word in words:
                while rng.random() < stall:
                    ctx.set(port.payload, rng.getrandbits(len(port.payload)))
                    await ctx.tick()
                ctx.set(port.payload, word)
                ctx.set(port.valid, 1)
                while not (await ctx.tick().sample(port.ready))[-1]:
                    pass
                ctx.set(port.valid, 0)

        return feed

    async def take(ctx):
        cycle, offered = 0, None
        while len(got) < count:
            # The long pauses let every buffer fill.
            ready = not stall or (rng.random() >= stall and cycle % 600 < 400)
            ctx.set(dut.o.ready, ready)
            _, _, valid, word = await ctx.tick().sample(dut.o.valid, dut.o.payload)
            assert offered is None or (valid, word) == (1, offered), "a beat was withdrawn"
            offered = word if valid and not ready else None
            if valid and ready:
                got.append(word)
                cycles.append(cycle)
            cycle += 1
            assert cycle - (cycles or [0])[-1] < patience, f"stuck after {len(got)} of {count}"

    simulator = Simulator(dut)
    simulator.add_clock(1e-6)
    for name, words in inputs.items():
        simulator.add_testbench(feeder(getattr(dut, name), words), background=True)
    simulator.add_testbench(take)
    simulator.run()
    return got, cycles
