"""Thresholds as a pipelined binary search."""

import numpy as np
from amaranth import Cat, Module, Shape, Value

from hw.cost import Cost
from hw.epilogue.base import Requantizer
from hw.memory import BLOCK_LATENCY, Fabric
from hw.pipeline import delay


class Thresholds(Requantizer):
    """The code counts the channel's rising `thresholds` that the value reaches.

    Where `negated`, it is minus the value that must reach them. Each level of the search stores
    only the distance from the threshold before it, which takes about half the bits.
    """

    def __init__(self, thresholds: np.ndarray, negated: np.ndarray, values: range):
        self.bits = max(1, thresholds.shape[1].bit_length())
        # The circuit inverts bits, and ~v is -v - 1. The last row is the channel that gives 0.
        self._negated = np.append(negated, False)
        low = np.where(self._negated, ~values[-1], values[0])[:, None]
        high = low + len(values)
        full = np.broadcast_to(high, (len(low), (1 << self.bits) - 1)).copy()
        full[:-1, : thresholds.shape[1]] = thresholds - negated[:, None]
        full = full.clip(low, high)
        self._steps, before = [], np.zeros((len(full), 1), np.int64)
        for level in range(self.bits):
            half = 1 << (self.bits - 1 - level)
            tested = full[:, half - 1 :: 2 * half]
            self._steps.append(before - tested)
            before = tested.repeat(2, axis=1)
        self._shapes = [Shape.cast(range(min(s.min(), -1), s.max() + 1)) for s in self._steps]
        self.uniform = bool((full[:-1] == full[0]).all()) and len(set(negated)) == 1
        self._rest = Shape.cast(range(-len(values), len(values)))

    def _fetches(self, words: int, fabric: Fabric) -> list[int]:
        """A block RAM can be far away, so it gets one more register on each side."""
        roms = [(words << n, shape.width, False) for n, shape in enumerate(self._shapes)]
        return [fabric.latency(*rom) + 2 * fabric.in_blocks(*rom) for rom in roms]

    def latency(self, words: int, fabric: Fabric) -> int:
        return int(self._negated.any()) + self.bits + sum(self._fetches(words, fabric)[1:])

    def cost(self, words: int, fabric: Fabric) -> Cost:
        width = self._rest.width
        cost = Cost(lut=(width + 4) * self.bits, ff=(width + 1) * self.latency(words, fabric))
        for level, shape in enumerate(self._shapes):
            cost += fabric.cost(words << level, shape.width, False)
        return cost + Cost(lut=width + words / 8) * int(self._negated.any())

    def lane(
        self, m: Module, value: Value, word: Value, channels: np.ndarray, fabric: Fabric
    ) -> Value:
        if self._negated.any():
            flags = [int(flag) for flag in self._negated[channels]]
            value = delay(m, value ^ -fabric.rom(m, flags, 1, word, BLOCK_LATENCY))
            word = delay(m, word)
        fetches = [BLOCK_LATENCY, *self._fetches(len(channels), fabric)[1:]]
        code: Value = Cat()
        for level, (shape, fetch) in enumerate(zip(self._shapes, fetches, strict=True)):
            steps = (self._steps[level][channels].ravel() % (1 << shape.width)).tolist()
            after = int(fetch > BLOCK_LATENCY)
            step = fabric.rom(m, steps, shape.width, Cat(code, word), fetch - after)
            step = delay(m, step, after).as_signed()
            if level:
                value = delay(m, value, fetch)
            rest = (value + step).as_signed()
            value = delay(m, rest[: self._rest.width].as_signed())
            code = Cat(~value[-1], delay(m, code, fetch + 1))
            word = delay(m, word, fetch + 1)
        return code
