"""The SDRAM's pins on an ECP5, with registers in the pads themselves, and the flash's pins."""

from typing import Any

from amaranth import Cat, ClockSignal, Const, Instance, Module, Signal, Value
from amaranth.hdl import IOBufferInstance, IOPort


def _drive(m: Module, name: str, value: Value) -> None:
    m.submodules += IOBufferInstance(IOPort(len(value), name=name), o=value)


def _registered(m: Module, cell: str, value: Value) -> Value:
    """A cell whose name has a B starts high."""
    held = Signal(len(value))
    for before, after in zip(value, held, strict=True):
        pins: dict[str, Any] = {"i_PD" if "B" in cell else "i_CD": 0, "i_D": before, "o_Q": after}
        m.submodules += Instance(cell, a_keep=1, i_SCLK=ClockSignal("sdram"), i_SP=1, **pins)
    return held


def attach_sdram(m: Module, pins: Any) -> None:
    """The chip is always selected, and no byte is ever masked."""
    inverted, data, read = (
        Signal(),
        IOPort(len(pins.read), name="sdram_data"),
        Signal(len(pins.read)),
    )
    m.submodules += Instance(
        "ODDRX1F", i_SCLK=ClockSignal("sdram"), i_RST=0, i_D0=0, i_D1=1, o_Q=inverted
    )
    _drive(m, "sdram_clock", inverted)
    _drive(m, "sdram_command", _registered(m, "OFS1P3BX", pins.command))
    _drive(m, "sdram_bank", _registered(m, "OFS1P3DX", pins.bank))
    _drive(m, "sdram_address", _registered(m, "OFS1P3DX", pins.address))
    _drive(m, "sdram_enable", Const(1, 1))
    _drive(m, "sdram_low", Const(0, 3))
    written = _registered(m, "OFS1P3DX", pins.written)
    released = _registered(m, "OFS1P3BX", (~pins.driving).replicate(len(read)))
    for n in range(len(read)):
        m.submodules += Instance("BB", i_I=written[n], i_T=released[n], o_O=read[n], io_B=data[n])
    m.d.comb += pins.read.eq(_registered(m, "IFS1P3DX", read))


def attach_flash(m: Module, pins: Any, ecp5: bool) -> None:
    """On an ECP5 its clock is a configuration pin, which only one cell reaches."""
    if ecp5:
        cell: dict[str, Any] = {"i_USRMCLKI": pins.clock, "i_USRMCLKTS": ~pins.selected}
        m.submodules += Instance("USRMCLK", a_keep=1, **cell)
    else:
        _drive(m, "flash_clock", pins.clock)
    _drive(m, "flash_out", Cat(~pins.selected, pins.to_flash, Const(3, 2)))
    m.submodules += IOBufferInstance(IOPort(1, name="flash_in"), i=pins.from_flash)
