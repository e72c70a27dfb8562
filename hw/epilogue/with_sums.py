"""For a stage of several passes whose last layer gives its sums as they are."""

import numpy as np
from amaranth import Module, Mux, Value

from hw.cost import Cost
from hw.epilogue.base import Requantizer
from hw.memory import BLOCK_LATENCY, Fabric
from hw.pipeline import delay, power_of_two


class WithSums(Requantizer):
    """The first `channels` are `inner`'s. Each further one gives its value plus its offset."""

    uniform = False

    def __init__(self, inner: Requantizer, channels: int, offsets: np.ndarray, bits: int):
        self._inner, self._channels, self._offsets = inner, channels, offsets
        self.bits = max(bits, inner.bits)

    def latency(self, words: int, fabric: Fabric) -> int:
        return self._inner.latency(words, fabric) + 1

    def cost(self, words: int, fabric: Fabric) -> Cost:
        own = Cost(2 * self.bits + 10, self.bits * self.latency(words, fabric))
        return (
            own
            + self._inner.cost(words, fabric)
            + fabric.cost(len(self._offsets), self.bits, False)
        )

    def lane(
        self, m: Module, value: Value, word: Value, channels: np.ndarray, fabric: Fabric
    ) -> Value:
        own, latency = channels >= self._channels, self._inner.latency(len(channels), fabric)
        code = self._inner.lane(m, value, word, np.where(own, -1, channels), fabric)
        if not own.any():
            return delay(m, code)
        # The low bits of their words tell them apart.
        words = np.flatnonzero(own)
        offsets = np.zeros(power_of_two(len(words)), np.int64)
        offsets[words % len(offsets)] = self._offsets[channels[own] - self._channels]
        offset = fabric.rom(
            m, (offsets % (1 << self.bits)).tolist(), self.bits, word, BLOCK_LATENCY
        )
        plain = delay(
            m, (word >= int(words[0])) & (word <= int(words[-1])), BLOCK_LATENCY + latency
        )
        return delay(m, Mux(plain, delay(m, (value + offset)[: self.bits], latency), code))
