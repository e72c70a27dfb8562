"""The real host driver against the simulated chip. `test_link.py` runs this in the simulator."""

from pathlib import Path

import cocotb
import numpy as np
import pytest
from cocotb.task import bridge, resume
from cocotb.triggers import Timer
from cocotbext.uart import UartSink, UartSource

from sw import host, protocol
from sw.errors import ToolError
from sw.model import load_model

BAUD = 3_000_000
QUIET_US = 600


class SimulatedPort:
    """`damage` may change the first chunk that the host writes."""

    def __init__(self, bench, damage=None):
        self._source, self._sink = UartSource(bench.rx, BAUD), UartSink(bench.tx, BAUD)
        self._source.log.setLevel("WARNING")
        self._sink.log.setLevel("WARNING")
        self._damage, self.reads = damage, []

    @resume
    async def write(self, data):
        data, self._damage = self._damage(data) if self._damage else data, None
        self._source.write_nowait(data)

    @resume
    async def read(self, size):
        quiet = 0
        while self._sink.count() < size and quiet < QUIET_US:
            await Timer(10, "us")
            quiet = quiet + 10 if self._source.idle() else 0
        self.reads.append(bytes(self._sink.read_nowait(min(size, self._sink.count()))))
        return self.reads[-1]


async def classify(bench, model="model.yaml", damage=None, count=1):
    await Timer(20, "us")
    port, loaded = SimulatedPort(bench, damage), load_model(Path(model))
    for frame, expected in zip(np.load("frames.npy")[:count], np.load("outputs.npy"), strict=False):
        assert np.array_equal(await bridge(host.classify)(loaded, port, frame), expected)
        assert int.from_bytes(port.reads[-1][-6:-4], "little") == expected.argmax()
    return port


@cocotb.test()
async def frames_are_classified_at_the_first_attempt(bench):
    port = await classify(bench, count=3)
    credits = len(protocol.request(load_model(Path("model.yaml")), np.load("frames.npy")[0]))
    assert len(port.reads) == 3 * (credits // protocol.CREDIT_BYTES + 1)


@cocotb.test()
@cocotb.parametrize(kind=["changed", "lost", "extra"])
async def the_link_recovers_from_a_bad_byte(bench, kind):
    def damage(data):
        middle = {"changed": bytes([data[5] ^ 4]), "lost": b"", "extra": data[5:6] * 2}[kind]
        return data[:5] + middle + data[6:]

    await classify(bench, damage=damage, count=2)


@cocotb.test()
async def another_models_board_is_refused(bench):
    with pytest.raises(ToolError, match="another model"):
        await classify(bench, "other.yaml")
