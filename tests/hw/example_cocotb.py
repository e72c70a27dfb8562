"""Sends the host's lines of docs/link.md to the simulated chip, which must answer the board's."""

import re
from pathlib import Path

import cocotb
from cocotb.triggers import Timer, with_timeout
from cocotbext.uart import UartSink, UartSource

PAGE = Path(__file__).parents[2] / "docs" / "link.md"
BAUD = 2_000_000


@cocotb.test()
async def the_board_says_what_the_page_says(bench):
    source, sink = UartSource(bench.rx, BAUD), UartSink(bench.tx, BAUD)
    await Timer(100, "us")
    lines = re.findall(r"^    (host|board) +((?:[0-9A-F]{2} ?)+)", PAGE.read_text(), re.M)
    assert len(lines) > 10
    for speaker, digits in lines:
        said = bytes.fromhex(digits)
        if speaker == "host":
            source.write_nowait(said)
        else:
            heard = b"".join([await with_timeout(sink.read(1), 20, "ms") for _ in said])
            assert heard.hex(" ") == said.hex(" ")
    await Timer(200, "us")
    assert sink.empty()
