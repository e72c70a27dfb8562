"""What a stage asks of a requantizer, and the circuit that runs one in each output lane."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from amaranth import Cat, Module, Shape, Value
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import Odometer, odometer_cost
from hw.memory import BLOCK_LATENCY, Fabric
from hw.pipeline import delay, fields, pulse
from hw.schedule import PassTable, Schedule

# From a word's `valid` to its channel's first constants.
FETCH_LATENCY = 1 + BLOCK_LATENCY


class Requantizer(ABC):
    """Per-channel constants for every pass's channels in turn; codes have `bits` bits."""

    bits: int
    uniform: bool  # Every channel has the same constants.

    @abstractmethod
    def latency(self, words: int, fabric: Fabric) -> int:
        """Cycles from a value to its code, in a lane that serves `words` channels."""

    @abstractmethod
    def cost(self, words: int, fabric: Fabric) -> Cost:
        """Of one lane."""

    @abstractmethod
    def lane(
        self, m: Module, value: Value, word: Value, channels: np.ndarray, fabric: Fabric
    ) -> Value:
        """The code of `value`, whose channel is `channels[word]`; channel -1 gives code 0.

        `word` comes `BLOCK_LATENCY` cycles before `value`.
        """


class Epilogue(Component):
    """Requantizes one word of results a cycle. `valid` comes `lead` cycles before `values`."""

    def __init__(
        self, requantizer: Requantizer, table: PassTable, shape: Shape, lead: int, fabric: Fabric
    ):
        self._requantizer, self._table, self._fabric = requantizer, table, fabric
        self._shape, self._lead = shape, lead
        super().__init__({
            "valid": In(1), "values": In(shape.width * table.folding.outputs),
            "done": Out(1), "codes": Out(requantizer.bits * table.folding.outputs),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, table = Module(), self._table
        counts = table.each(lambda s: s.drained_words)
        index = Odometer(m, self.valid, [table.folding.pixels, counts], table).index[1]
        word = delay(m, index + table.value(m, counts.cumsum() - counts))
        channels, codes = self._channels(), []
        if _stored_words(self._requantizer, table.schedules) == 1:
            channels, word = channels[:1], Cat()
        values = delay(m, self.values, FETCH_LATENCY - self._lead)
        for lane, value in enumerate(fields(values, self._shape.width)):
            value = value.as_signed() if self._shape.signed else value
            codes.append(self._requantizer.lane(m, value, word, channels[:, lane], self._fabric))
        latency = epilogue_latency(self._requantizer, table.schedules, self._fabric)
        m.d.comb += [self.codes.eq(Cat(*codes)), self.done.eq(pulse(m, self.valid, latency))]
        return m

    def _channels(self) -> np.ndarray:
        rows, first = [], 0
        for schedule in self._table.schedules:
            count, lanes = schedule.sweep.out_channels, schedule.folding.outputs
            numbers = np.arange(schedule.drained_words * lanes)
            rows.append(np.where(numbers < count, first + numbers, -1).reshape(-1, lanes))
            first += count
        return np.concatenate(rows)


def _stored_words(requantizer: Requantizer, schedules: Sequence[Schedule]) -> int:
    full = all(s.sweep.out_channels % s.folding.filters == 0 for s in schedules)
    return 1 if requantizer.uniform and full else sum(s.drained_words for s in schedules)


def epilogue_latency(
    requantizer: Requantizer, schedules: Sequence[Schedule], fabric: Fabric
) -> int:
    return FETCH_LATENCY + requantizer.latency(_stored_words(requantizer, schedules), fabric)


def epilogue_cost(requantizer: Requantizer, schedules: Sequence[Schedule], fabric: Fabric) -> Cost:
    words, folding = _stored_words(requantizer, schedules), schedules[0].folding
    delays = Cost(ff=epilogue_latency(requantizer, schedules, fabric) * words.bit_length())
    lanes = requantizer.cost(words, fabric) * folding.outputs
    return odometer_cost([folding.pixels, words]) + delays + lanes
