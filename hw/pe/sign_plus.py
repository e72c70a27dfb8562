"""The comparator PE of N+Half: HardTanh, PReLU, norm and sign, fused into two comparisons."""

import numpy as np
from amaranth import Cat, Module, Value

from hw.cost import Cost
from hw.epilogue.base import Requantizer
from hw.memory import BLOCK_LATENCY, Fabric
from hw.pipeline import delay


def not_negative(m: Module, difference: Value, width: int) -> Value:
    """The comparator: the sign of a difference that fits `width` bits, a cycle later."""
    return ~delay(m, difference.shift_right(width - 1)[0])


class SignPlus(Requantizer):
    """Sign-plus tests `value >= lower` and sign-minus `value <= upper`.

    The code is 0 below both, 1 between them and 2 above, so it never falls as the value rises
    and a max-pool may follow. `signs` then gives each code's sign bit. If no channel needs both
    tests, there is one comparator and the code has one bit.
    """

    def __init__(self, lower: np.ndarray, upper: np.ndarray, positive: np.ndarray, values: range):
        edges = np.stack([lower, upper + 1], 1).clip(values[0], values.stop)
        self.signs = (np.array([False, True, False]) == positive[:, None]).astype(np.int64)
        passed = edges[:, 0] == values[0]  # Such a channel needs only sign-minus.
        edges[passed] = np.stack([edges[passed, 1], np.full(passed.sum(), values.stop)], 1)
        self.signs[passed] = self.signs[passed][:, [1, 2, 2]]
        self.bits = 1 + int((edges[:, 1] < values.stop).any())
        self.signs = self.signs[:, : self.bits + 1]
        self.uniform = bool((edges == edges[0]).all())
        self.edges = edges[:, : self.bits]  # The least value of each code above 0.
        self._never, self._width = values.stop, len(values).bit_length()

    def latency(self, words: int, fabric: Fabric) -> int:
        return self.bits

    def cost(self, words: int, fabric: Fabric) -> Cost:
        return (fabric.cost(words, self._width + 1, False) + Cost(self._width + 5, 2)) * self.bits

    def lane(
        self, m: Module, value: Value, word: Value, channels: np.ndarray, fabric: Fabric
    ) -> Value:
        width, reached = self._width + 1, []
        for edges in np.where(channels < 0, self._never, self.edges[channels].T):
            negated = (-edges % (1 << width)).tolist()
            rest = value + fabric.rom(m, negated, width, word, BLOCK_LATENCY).as_signed()
            reached.append(not_negative(m, rest, width))
        if self.bits == 1:
            return reached[0]
        return delay(m, Cat(reached[0] & ~reached[1], reached[1]))
