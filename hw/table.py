"""The pass table: numbers that are constants with one pass, and looked up with several."""

from collections.abc import Sequence

import numpy as np
from amaranth import Array, Const, Module, Shape, Signal, Value

from hw.cost import Cost
from hw.pipeline import delay

Numbers = int | np.ndarray


class Table:
    """`index` names the running pass; values follow it one cycle later."""

    def __init__(self, passes: int = 1):
        self.passes = passes
        self.index = Signal(range(passes))

    def value(self, m: Module, numbers: Numbers | Sequence[int]) -> Value:
        """One number for all passes, or one for each."""
        column = [int(number) for number in np.ravel(np.array(numbers, object))]
        if len(set(column)) == 1:
            return Const(column[0])
        negative = min(column) < 0
        shape = Shape(max(max(column), ~min(column)).bit_length() + negative, negative)
        return delay(m, Array(Const(number, shape) for number in column)[self.index])


def table_cost(passes: int, bits: int) -> Cost:
    """For so many bits that differ between the passes; synthesis merges the columns that match."""
    columns = min(bits, 1 << min(passes, 16)) * (passes > 1)
    return Cost(lut=columns * (1 if passes <= 16 else passes / 9), ff=columns)


FIXED = Table()
