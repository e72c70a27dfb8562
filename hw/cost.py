"""Estimated chip resources."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Cost:
    lut: float = 0
    ff: float = 0
    bram: int = 0
    dsp: int = 0

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.lut + other.lut, self.ff + other.ff, self.bram + other.bram, self.dsp + other.dsp
        )

    def __mul__(self, copies: int) -> Cost:
        return Cost(self.lut * copies, self.ff * copies, self.bram * copies, self.dsp * copies)

    def within(self, other: Cost) -> bool:
        mine, theirs = ((c.lut, c.ff, c.bram, c.dsp) for c in (self, other))
        return all(a <= b for a, b in zip(mine, theirs, strict=True))

    def counts(self) -> dict[str, int]:
        return {"lut": round(self.lut), "ff": round(self.ff), "bram": self.bram, "dsp": self.dsp}
