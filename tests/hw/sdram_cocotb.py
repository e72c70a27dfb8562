"""Requests to the controller on the model of its chip. `test_sdram.py` runs this under cocotb."""

import json
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import FallingEdge

from hw.sdram.controller import ADDRESS_BITS, ANSWER, REQUEST


async def exchange(bench, requests, stall=0.0):
    """Checks every read against the writes before it. Returns the picoseconds taken."""
    rng, contents, expected, start = random.Random(0), {}, [], None
    waiting, taken = iter(requests), True
    while taken is not None or expected:
        await FallingEdge(bench.clk)
        if bench.answered.value:
            assert int(bench.answer.value) == expected.pop(0)
        if taken:
            bench.requests__valid.value = 0
            if rng.random() < stall:
                continue
            if (request := next(waiting, None)) is None:
                taken = None
                continue
            address, write = request
            tag, word = rng.getrandbits(2), rng.getrandbits(64)
            fields = {"address": address, "write": write, "tag": tag, "word": word}
            bench.requests__payload.value = REQUEST.const(fields).as_bits()
            bench.requests__valid.value = 1
            if write:
                contents[address] = word
            else:
                expected.append(ANSWER.const({"tag": tag, "word": contents[address]}).as_bits())
        if taken is not None:
            taken, start = bool(bench.requests__ready.value), start or get_sim_time("ps")
    return get_sim_time("ps") - start


@cocotb.test(timeout_time=20, timeout_unit="ms")
async def every_word_comes_back(bench):
    Clock(bench.clk, 6666, "ps").start()
    rng, top = random.Random(1), (1 << ADDRESS_BITS) - 1
    # Few rows and banks make every kind of conflict; single bits find a crossed address line.
    places = [
        row << 9 | bank << 7 | n for row in (0, 1, 8191) for bank in range(4) for n in (0, 127)
    ]
    places += [top, *(1 << bit for bit in range(ADDRESS_BITS))]
    for stall in (0, 0.9):
        mixed = [(rng.choice(places), rng.random() < 0.4) for _ in range(2500)]
        await exchange(bench, [*((place, True) for place in places), *mixed], stall)
    run = range(1000, 4000)
    picoseconds = await exchange(bench, [(n, write) for write in (True, False) for n in run])
    Path("rate.json").write_text(json.dumps(2 * len(run) / picoseconds))
