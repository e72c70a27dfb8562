"""A stage: window buffer, weights, array, epilogue, outlet and tail, running a list of passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth import Const, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.cost import Cost
from hw.counters import follow, stopwatch
from hw.epilogue.base import Epilogue, Requantizer, epilogue_cost, epilogue_latency
from hw.memory import Fabric
from hw.outlet import Outlet, outlet_cost, outlet_depth
from hw.pe.array import Arithmetic
from hw.pipeline import fields, pulse
from hw.schedule import Folding, PassTable, Schedule, Sweep
from hw.streams import Gain, Port, beats, chain
from hw.tail import Tail, TailSpec
from hw.timetable import Timetable, outlet_slots, pooled_slots
from hw.weights import (
    WeightAddresser,
    WeightBuffer,
    WeightRom,
    step_counter_cost,
    weight_words,
    weights_cost,
)
from hw.window import Window, window_cost, window_lag, window_timing

# Longer than a word takes through an outlet and two tails.
LINGERING_CYCLES = 64


@dataclass(frozen=True)
class StageSpec:
    """One sweep for each pass. `weights` has each pass's codes, by (filter, y, x, channel);
    without them, an array that needs weights takes them through a port. Input codes are
    multiplied by `gain`, and `tail` follows the outlet of a single pass. With `slices`, a stage
    without weights or a requantizer of its own repeats each pass so many times.

    A carousel's stage has an outlet of `carousel_outlet` words, and its weights outside it.
    """

    sweeps: Sequence[Sweep]
    arithmetic: Arithmetic
    requantizer: Requantizer | None
    folding: Folding
    fabric: Fabric
    weights: Sequence[np.ndarray] | None = None
    tail: TailSpec | None = None
    gain: Gain | None = None
    slices: Sequence[int] = ()
    carousel_outlet: int = 0

    @cached_property
    def schedules(self) -> list[Schedule]:
        return [Schedule(sweep, self.folding) for sweep in self.sweeps]

    @property
    def inlets(self) -> list[Port]:
        bits = self.gain.bits if self.gain else self.arithmetic.input_bits
        return [Port(bits, self.sweeps[0].channels, self.schedules[0].lanes)]

    @property
    def output(self) -> Port:
        bits = self.tail.output_bits if self.tail else self.outlet_bits
        return Port(bits, self.sweeps[0].out_channels, self.folding.outputs)

    @property
    def input_pixels(self) -> int:
        return self.sweeps[0].height * self.sweeps[0].width

    @property
    def output_pixels(self) -> int:
        sweep = self.tail.pool if self.tail else self.sweeps[0]
        return sweep.out_height * sweep.out_width

    @property
    def outlet_bits(self) -> int:
        return self.requantizer.bits if self.requantizer else self.arithmetic.result_shape.width

    @property
    def weight_word_bits(self) -> int:
        return self.arithmetic.weight_word_bits(self.folding)

    @property
    def cycles(self) -> int:
        return sum(schedule.cycles for schedule in self.schedules)

    @cached_property
    def latency(self) -> int:
        """Cycles from a group's last step until the outlet has all of it."""
        if self.requantizer is None:
            return self._front_latency
        return self._front_latency + epilogue_latency(self.requantizer, self.schedules, self.fabric)

    @property
    def _front_latency(self) -> int:
        cycles = Window.latency + window_lag(self.folding)
        return cycles + self.arithmetic.latency(self.folding) + self.folding.drain

    @property
    def outlet_depth(self) -> int:
        return self.carousel_outlet or outlet_depth(self.schedules, self.latency)

    def timetable(self, period: int) -> Timetable:
        """Of a single pass."""
        (schedule,), bits = self.schedules, self.arithmetic.input_bits
        outlet = outlet_slots(schedule, self.outlet_depth, self.latency, period)
        if self.tail:
            outlet = pooled_slots(outlet, self.tail.pool, self.tail.latency(self.folding.outputs))
        return Timetable([window_timing(schedule, bits, self.fabric, period)], outlet)

    @cached_property
    def cost(self) -> Cost:
        cost = self._front_cost()
        if self.requantizer:
            cost += epilogue_cost(self.requantizer, self.schedules, self.fabric)
        if self.tail:
            cost += self.tail.cost(self.folding.outputs, self.fabric)
        return cost + self._outlet_cost()

    def _outlet_cost(self) -> Cost:
        return self._outlet_cost_for(self.schedules)

    def _outlet_cost_for(self, schedules: Sequence[Schedule]) -> Cost:
        word = self.outlet_bits * self.folding.outputs
        return outlet_cost(schedules, word, self.outlet_depth, self.fabric)

    def _front_cost(self) -> Cost:
        cost = window_cost(self.schedules, self.arithmetic.input_bits, self.fabric)
        if self.carousel_outlet:
            cost += step_counter_cost(self.schedules)
        elif bits := self.weight_word_bits:
            cost += weights_cost(self.schedules, bits, self.fabric, port=self.weights is None)
        return cost + self.arithmetic.cost(self.folding)

    def build(self) -> Stage:
        return Stage(self)


class Stage(Component):
    """Turns each pass's input map into its output map, one step of the array a cycle.

    With one pass, frames overlap and every number is a constant. With several, they run in turn,
    round and round: each takes its whole input map from `i`, and its weights from `w` if there
    is such a port. Until its first input no control register moves, so a clock that is still
    settling does no harm.

    In a carousel, `start` marks a pass's beginning, and a pass ends only once nothing has left the
    stage or been `busy` behind it for `LINGERING_CYCLES`.
    """

    def __init__(self, spec: StageSpec):
        self.spec, self.table = spec, PassTable(spec.schedules, spec.slices)
        if spec.slices and (spec.requantizer or spec.weights is not None):
            raise ValueError(f"slices {spec.slices} would all get the same constants")
        inputs = {f"i{n or ''}": In(beats(port.word)) for n, port in enumerate(spec.inlets)}
        ports = {**inputs, "o": Out(beats(spec.output.word))}
        if spec.weight_word_bits and spec.weights is None:
            if len(spec.sweeps) == 1:
                raise ValueError("a weight port needs at least 2 passes, not 1")
            ports["w"] = In(beats(spec.weight_word_bits))
        if spec.carousel_outlet:
            ports |= {"address": Out(range(sum(s.group_steps for s in spec.schedules)))}
            ports |= {"word": In(spec.weight_word_bits), "start": Out(1), "busy": In(1)}
        super().__init__(ports)
        self.inputs: list[stream.Interface] = [getattr(self, name) for name in inputs]

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self.spec
        m.submodules.outlet = outlet = self._outlet(spec.outlet_bits * spec.folding.outputs)
        source = outlet.o
        if spec.tail:
            source = chain(m, source, tail=Tail(spec.tail, spec.folding.outputs, spec.fabric))
        wiring.connect(m, source, wiring.flipped(self.o))
        valid, word = self._compute(m, outlet)
        if spec.requantizer:
            shape, lead = spec.arithmetic.result_shape, spec.arithmetic.lead
            epilogue = Epilogue(spec.requantizer, self.table, shape, lead, spec.fabric)
            m.submodules.epilogue = epilogue
            m.d.comb += [epilogue.valid.eq(valid), epilogue.values.eq(word)]
            valid, word = epilogue.done, epilogue.codes
        else:
            valid = pulse(m, valid, spec.arithmetic.lead)
        m.d.comb += [outlet.valid.eq(valid), outlet.word.eq(word)]
        return m

    def _outlet(self, bits: int) -> Outlet:
        return Outlet(self.table, bits, self.spec.outlet_depth, self.spec.fabric)

    def _compute(self, m: Module, outlet: Outlet) -> tuple[Value, Value]:
        """Returns the array's `valid` and results."""
        spec, bits = self.spec, self.spec.arithmetic.input_bits
        m.submodules.window = window = Window(self.table, bits, spec.fabric)
        array = spec.arithmetic.array(spec.folding, self.table, spec.fabric.family)
        m.submodules.array = array
        m.d.comb += [window.i.valid.eq(self.i.valid), self.i.ready.eq(window.i.ready)]
        codes = fields(self.i.payload, spec.inlets[0].bits)
        for code, lane in zip(codes, fields(window.i.payload, bits), strict=True):
            m.d.comb += lane.eq(spec.gain.of(code) if spec.gain else code)
        loaded: Value = Const(1)
        pass_end = Signal()
        if spec.weight_word_bits:
            m.submodules.weights = weights = self._weights(m)
            m.d.comb += [
                weights.step.eq(window.step),
                weights.pass_end.eq(pass_end),
                array.w.eq(weights.w),
            ]
            loaded = weights.loaded
        m.d.comb += [
            window.start.eq(self._sequence(m, loaded, outlet.done, window.filling, pass_end)),
            outlet.claim.eq(window.claim),
            window.room.eq(outlet.room),
            array.step.eq(pulse(m, window.step, window.latency)),
            array.last.eq(pulse(m, window.block_end, window.latency)),
            array.x.eq(window.x),
        ]
        if spec.carousel_outlet:
            m.d.comb += self.start.eq(window.start)
        return array.valid, array.results

    def _weights(self, m: Module) -> WeightRom | WeightBuffer | WeightAddresser:
        spec, bits = self.spec, self.spec.weight_word_bits
        if spec.carousel_outlet:
            outside = WeightAddresser(self.table, bits)
            m.d.comb += [self.address.eq(outside.address), outside.word.eq(self.word)]
            return outside
        if spec.weights is None:
            buffer = WeightBuffer(self.table, bits, spec.fabric)
            wiring.connect(m, wiring.flipped(self.w), buffer.i)
            return buffer
        words = [
            word
            for codes, schedule in zip(spec.weights, spec.schedules, strict=True)
            for word in weight_words(codes, schedule, spec.arithmetic.weight_bits)
        ]
        return WeightRom(self.table, words, bits, spec.fabric)

    def _sequence(
        self, m: Module, loaded: Value, written: Value, filling: Value, pass_end: Signal
    ) -> Value:
        """Returns the pulse that starts a pass; a single pass starts once and never ends."""
        due, ending = Signal(), Signal()
        m.d.sync += due.eq(self._woken(m) | pulse(m, pass_end) | (due & ~loaded))
        if self.spec.carousel_outlet:
            moving = pulse(m, ~ending | filling | self.o.valid | self.busy)
            filling = ~stopwatch(m, moving, Const(1), LINGERING_CYCLES.bit_length())[-1]
        if self.table.passes > 1:
            m.d.sync += [ending.eq(written | (ending & filling)), pass_end.eq(ending & ~filling)]
            follow(m, self.table, pass_end, self.table.slices)
        return pulse(m, due & loaded)

    def _woken(self, m: Module) -> Value:
        """High once, when the first beat is offered."""
        awake = Signal()
        m.d.sync += awake.eq(awake | self.i.valid)
        return awake & ~pulse(m, awake)
