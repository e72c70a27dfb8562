"""The ECP5's PLL, kept inside the data sheet's limits."""

from dataclasses import dataclass
from typing import Any

from amaranth import Instance, Module, Signal, Value

LEAST_PHASE_DETECTOR_MHZ = 10
VCO_MHZ = (400, 800)


@dataclass(frozen=True)
class Ecp5Pll:
    """CLKOP closes the loop and CLKOS is the output, which allows finer steps than CLKOP alone."""

    input_mhz: float
    input_divider: int
    feedback_divider: int
    output_divider: int

    @classmethod
    def fastest(cls, input_mhz: float, limit_mhz: float) -> Ecp5Pll:
        settings = [
            cls(input_mhz, divider, feedback, output)
            for divider in range(1, int(input_mhz // LEAST_PHASE_DETECTOR_MHZ) + 1)
            for feedback in range(1, 129)
            if VCO_MHZ[0] <= input_mhz / divider * feedback <= VCO_MHZ[1]
            for output in range(1, 129)
        ]
        allowed = [pll for pll in settings if pll.mhz <= limit_mhz]
        if not allowed:
            raise ValueError(f"the PLL makes no clock of at most {limit_mhz} MHz")
        return max(allowed, key=lambda pll: pll.mhz)

    @property
    def mhz(self) -> float:
        return self.input_mhz / self.input_divider * self.feedback_divider / self.output_divider

    def dividers(self) -> dict[str, int]:
        """The cell's parameters that depend on the frequency."""
        return {
            "CLKI_DIV": self.input_divider,
            "CLKFB_DIV": 1,
            "CLKOP_DIV": self.feedback_divider,
            "CLKOP_CPHASE": self.feedback_divider - 1,
            "CLKOS_DIV": self.output_divider,
            "CLKOS_CPHASE": self.output_divider - 1,
        }

    def retuned(self, layout: str, mhz: float) -> str | None:
        """nextpnr's configuration with this PLL set to the `fastest` clock of at most `mhz`.

        None if the chip has another PLL that cannot be told from this one.
        """
        parts, old = layout.split("\n\n"), self._words()
        own = [n for n, part in enumerate(parts) if set(old) <= set(part.splitlines())]
        if len(own) != 1:
            return None
        for before, after in zip(old, self.fastest(self.input_mhz, mhz)._words(), strict=True):
            parts[own[0]] = parts[own[0]].replace(before, after)
        return "\n\n".join(parts)

    def _words(self) -> list[str]:
        """The chip counts its dividers from 0."""
        return [f"word: {k} {n - k.endswith('_DIV'):07b}" for k, n in self.dividers().items()]

    def attach(
        self, m: Module, pad: Value, board_clock: Value, clock: Value, locked: Value
    ) -> None:
        m.d.comb += board_clock.eq(pad)
        feedback = Signal()
        cell: dict[str, Any] = {f"p_{name}": value for name, value in self.dividers().items()}
        cell |= {f"i_{pin}": 0 for pin in ("RST", "STDBY", "PHASESEL0", "PHASESEL1", "PLLWAKESYNC")}
        cell |= {f"i_{pin}": 1 for pin in ("PHASEDIR", "PHASESTEP", "PHASELOADREG")}
        m.submodules.pll = Instance(
            "EHXPLLL",
            # The loop filter that Project Trellis's ecppll uses at every frequency.
            a_ICP_CURRENT="12", a_LPF_RESISTOR="8", a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_FEEDBK_PATH="CLKOP", p_CLKOP_ENABLE="ENABLED", p_CLKOS_ENABLE="ENABLED",
            i_CLKI=pad, i_CLKFB=feedback, i_ENCLKOP=0, i_ENCLKOS=0,
            o_CLKOP=feedback, o_CLKOS=clock, o_LOCK=locked, **cell,
        )  # fmt: skip
