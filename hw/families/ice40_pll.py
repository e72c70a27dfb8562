"""The iCE40's PLL, kept inside the data sheet's limits."""

from dataclasses import dataclass
from typing import Any

from amaranth import Instance, Module, Value

VCO_MHZ = (533, 1066)
OUTPUT_MHZ = (16, 275)
# The loop filter's range goes up by one at each of these phase detector frequencies.
_FILTER_STEPS_MHZ = (17, 26, 44, 66, 101)


@dataclass(frozen=True)
class Ice40Pll:
    """It takes over the clock's pad, so it also hands the board's own clock on."""

    input_mhz: float
    multiplier: int
    halvings: int

    @classmethod
    def fastest(cls, input_mhz: float, limit_mhz: float) -> Ice40Pll:
        settings = [
            cls(input_mhz, multiplier, halvings)
            for multiplier in range(1, 129)
            if VCO_MHZ[0] <= input_mhz * multiplier <= VCO_MHZ[1]
            for halvings in range(1, 7)
        ]
        allowed = [
            pll for pll in settings if OUTPUT_MHZ[0] <= pll.mhz <= min(limit_mhz, OUTPUT_MHZ[1])
        ]
        if not allowed:
            raise ValueError(f"the PLL makes no clock of at most {limit_mhz} MHz")
        return max(allowed, key=lambda pll: pll.mhz)

    @property
    def mhz(self) -> float:
        return self.input_mhz * self.multiplier / 2**self.halvings

    def dividers(self) -> dict[str, int]:
        """The cell's parameters that depend on the frequency."""
        filter_range = 1 + sum(self.input_mhz >= step for step in _FILTER_STEPS_MHZ)
        return {
            "DIVR": 0, "DIVF": self.multiplier - 1, "DIVQ": self.halvings,
            "FILTER_RANGE": filter_range,
        }  # fmt: skip

    def attach(
        self, m: Module, pad: Value, board_clock: Value, clock: Value, locked: Value
    ) -> None:
        cell: dict[str, Any] = {f"p_{name}": value for name, value in self.dividers().items()}
        m.submodules.pll = Instance(
            "SB_PLL40_2_PAD", p_FEEDBACK_PATH="SIMPLE", p_PLLOUT_SELECT_PORTB="GENCLK",
            i_PACKAGEPIN=pad, i_RESETB=1, i_BYPASS=0,
            o_PLLOUTGLOBALA=board_clock, o_PLLOUTGLOBALB=clock, o_LOCK=locked, **cell,
        )  # fmt: skip
