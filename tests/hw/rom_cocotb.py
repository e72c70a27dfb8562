"""Reads every word of the ROMs that `test_ice40.py` has built."""

import json
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge


@cocotb.test()
async def every_word_is_there(dut):
    roms = json.loads(Path("roms.json").read_text())
    Clock(dut.clk, 10, "ns").start()
    dut.rst.value = 0
    for address in range(max(map(len, roms.values()))):
        dut.address.value = address
        for _ in range(3):
            await FallingEdge(dut.clk)
        for name, words in roms.items():
            assert address >= len(words) or dut[name].value == words[address], (name, address)
