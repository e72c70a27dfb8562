"""The host's serial port on `pin_bench`, for a driver that runs inside the simulator."""

from pathlib import Path
from typing import Any

from cocotb.simtime import get_sim_time
from cocotb.task import resume
from cocotb.triggers import First, Timer

POWER_UP_SECONDS = 100e-6


def now() -> float:
    return get_sim_time("sec")


def pause(seconds: float) -> Timer:
    return Timer(max(1, round(seconds * 1e12)), "ps")


class PinPort:
    """A `sw.line.Port`. What the board says reaches the host up to `latency` seconds late."""

    def __init__(self, bench: Any, latency: float):
        self._bench, self._latency, self.queued, self._read = bench, latency, 0, 0
        self._to_chip, self._from_chip = Path("to_chip.bin"), Path("from_chip.hex")
        self._to_chip.write_bytes(b"")

    async def start(self, baud: float, slowdown: int) -> None:
        self._bench.slowdown.value = slowdown
        await pause(POWER_UP_SECONDS)
        self.set_baud(baud)

    def set_baud(self, baud: float) -> None:
        self._bench.bit_ps.value = round(1e12 / baud)

    @resume
    async def write(self, data: bytes) -> None:
        with self._to_chip.open("ab") as file:
            self.queued += file.write(data)
        self._bench.queued.value = self.queued

    @resume
    async def read(self, seconds: float) -> bytes:
        received = self._bench.received
        if int(received.value) == self._read:
            await First(received.value_change, pause(seconds))
        if int(received.value) == self._read:
            return b""
        await pause(self._latency)
        with self._from_chip.open() as file:
            file.seek(2 * self._read)
            self._read += len(data := bytes.fromhex(file.read()))
        return data
