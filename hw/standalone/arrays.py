"""The arrays as processing elements by themselves, each computing its paper's function.

In a core, whatever depends on the weights alone is a constant in the epilogue. Here the weights
arrive at run time, so each filter sums that part beside its lanes.
"""

from abc import abstractmethod

from amaranth import Cat, Const, Module, Value

from hw.counters import Odometer
from hw.families.portable import Portable
from hw.pe.adder import Adder, Operands
from hw.pe.array import Arithmetic
from hw.pe.depthwise import Depthwise
from hw.pe.pointwise import Pointwise
from hw.pe.products import raised
from hw.pe.sums import Sums, Term, tree_widths
from hw.pe.xnor import Xnor
from hw.pipeline import ceil_div, delay, fields
from hw.schedule import Folding, PassTable, Schedule, Sweep
from hw.standalone.pe import BIT, Bus, PeSize, StandalonePe, signed_range


class _ArrayPe(StandalonePe):
    """A core's array. Each result is corrected with a running sum of `terms` numbers of at most
    `top`, which come from its filter's weights."""

    def _prepare(
        self, arithmetic: Arithmetic, table: PassTable, family: Portable, terms: int, top: int
    ) -> None:
        self._arithmetic, self._table, self._family, self._top = arithmetic, table, family, top
        self.steps, self._terms = table.schedules[0].block_steps, terms
        # Both count from the registered operands.
        self._array_time = arithmetic.latency(table.folding)
        self._sum_time = tree_widths([(0, top)] * terms)[1] + 1
        self.latency = 1 + max(self._array_time, self._sum_time + 1) + 1

    @abstractmethod
    def _operands(self, m: Module) -> tuple[list[Value], list[Value]]:
        """The array's inputs and weights."""

    @abstractmethod
    def _weight_terms(self, weights: list[Value]) -> list[Value]:
        """Of one filter."""

    @abstractmethod
    def _surplus(self, m: Module, weight_sum: Value) -> Value: ...

    def _result(self, result: Value, surplus: Value) -> Value:
        return result - surplus

    def elaborate(self, platform: object) -> Module:
        m, arithmetic, folding = Module(), self._arithmetic, self._table.folding
        m.submodules.array = array = arithmetic.array(folding, self._table, self._family)
        last = Odometer(m, self.i_valid, [self.steps]).carry[-1]
        for port, operands in zip((array.x, array.w), self._operands(m), strict=True):
            parts = fields(port, len(port) // len(operands))
            m.d.sync += [part.eq(operand) for part, operand in zip(parts, operands, strict=True)]
        m.d.sync += [array.step.eq(self.i_valid), array.last.eq(last)]
        restart, end = delay(m, array.last | ~array.step, self._sum_time), self.latency - 2
        shape, results = arithmetic.result_shape, []
        rows = fields(array.w, len(array.w) // folding.filters)
        for row, result in zip(rows, fields(array.results, shape.width), strict=True):
            total = self._weight_sum(m, fields(row, arithmetic.weight_bits), restart)
            surplus = delay(m, self._surplus(m, total), end - self._sum_time)
            result = delay(
                m, result.as_signed() if shape.signed else result, end - self._array_time
            )
            results.append(self._result(result, surplus))
        self._give(m, last, results)
        return m

    def _weight_sum(self, m: Module, weights: list[Value], restart: Value) -> Value:
        sums = Sums(m, self._family)
        tree = sums.tree([Term([*term], self._top) for term in self._weight_terms(weights)])
        total = sums.accumulate(tree, self.steps * self._terms * self._top, restart)
        sums.build()
        return total


def _dense_table(size: PeSize, passes: int = 1) -> PassTable:
    folding = Folding(size.filters, size.lanes, 1, size.filters, dsp_taps=size.dsps * size.lanes)
    return PassTable([Schedule(Sweep(1, 1, size.taps, size.filters), folding)] * passes)


def _dense_inputs(size: PeSize, x: range, w: range, note: str = "") -> dict[str, Bus]:
    return {
        "x": Bus(size.lanes, x, f"Each lane's input{note}"),
        "w": Bus(size.filters * size.lanes, w, f"The weights, one filter after another{note}"),
    }


class AdderPe(_ArrayPe):
    """Both operands are raised by one amount, so that neither is negative."""

    def __init__(self, size: PeSize, family: Portable):
        xs, ws, reach = signed_range(size.bits), signed_range(size.weight_bits), size.max_shift
        self._raises, passes = [], []
        for shift in range(-reach, reach + 1):
            x_shift, w_shift = max(shift, 0), max(-shift, 0)
            rise = max(xs.stop << x_shift, ws.stop << w_shift)
            self._raises.append(rise >> w_shift)
            w_top, x_offset = self._raises[-1] + ws[-1], (rise >> x_shift) - xs.stop
            passes.append(
                Operands(
                    len(xs) - 1, w_top, size.taps, size.taps * w_top, x_shift, w_shift, x_offset
                )
            )
        self._passes, top = passes, max(p.w_top for p in passes)
        self._prepare(Adder(passes), _dense_table(size, len(passes)), family, size.lanes, top)
        farthest = max((xs.stop << p.x_shift) + (ws.stop << p.w_shift) for p in passes)
        shift_bus = Bus(1, range(-reach, reach + 1), "Shifts `x` left, or if negative `w`")
        super().__init__(
            _dense_inputs(size, xs, ws),
            Bus(size.filters, range(-size.taps * farthest, 1), "Each filter's negated L1 distance"),
            {"shift": shift_bus} if reach else {},
        )

    def _operands(self, m: Module) -> tuple[list[Value], list[Value]]:
        if self.settings:
            m.d.comb += self._table.index.eq(self._fields("shift")[0] + len(self._passes) // 2)
        rise = self._table.value(m, self._raises)
        return [*map(raised, self._fields("x"))], [w + rise for w in self._fields("w")]

    def _weight_terms(self, weights: list[Value]) -> list[Value]:
        return weights

    def _surplus(self, m: Module, weight_sum: Value) -> Value:
        shift = self._table.value(m, [p.w_shift for p in self._passes])
        offsets = self._table.value(m, [p.taps * p.x_offset << p.x_shift for p in self._passes])
        return (weight_sum << shift) + offsets


class XnorPe(_ArrayPe):
    def __init__(self, size: PeSize, family: Portable):
        pairs, self._taps = ceil_div(size.lanes, 2), size.taps
        xnor = Xnor(1, size.taps, size.steps * pairs, size.steps * pairs)
        self._prepare(xnor, _dense_table(size), family, pairs, 1)
        super().__init__(
            _dense_inputs(size, BIT, BIT, "; 1 is +1 and 0 is -1"),
            Bus(size.filters, range(-size.taps, size.taps + 1), "Each filter's dot product"),
        )

    def _operands(self, m: Module) -> tuple[list[Value], list[Value]]:
        return [self.x], [~self.w]

    def _weight_terms(self, weights: list[Value]) -> list[Value]:
        return [Cat(*weights[n : n + 2]).xor() for n in range(0, len(weights), 2)]

    def _surplus(self, m: Module, weight_sum: Value) -> Value:
        return (weight_sum << 1) + Const(self._taps)

    def _result(self, result: Value, surplus: Value) -> Value:
        return (result << 1) - surplus


class _ProductPe(_ArrayPe):
    """The array takes inputs that are raised by half their range."""

    def _prepare_products(
        self, kind: type[Pointwise], size: PeSize, table: PassTable, family: Portable, terms: int
    ) -> range:
        """Returns the range of the results."""
        xs, ws, self._size = signed_range(size.bits), signed_range(size.weight_bits), size
        taps, top = terms * size.steps, len(xs) - 1
        sums = range(taps * top * ws[0], taps * top * ws[-1] + 1)
        arithmetic = kind(size.bits, size.weight_bits, sums, family)
        self._prepare(arithmetic, table, family, terms, len(ws) - 1)
        return range(-taps * xs.stop * ws.stop, taps * xs.stop * ws.stop + 1)

    def _operands(self, m: Module) -> tuple[list[Value], list[Value]]:
        return [*map(raised, self._fields("x"))], [self.w]

    def _weight_terms(self, weights: list[Value]) -> list[Value]:
        return [*map(raised, weights)]

    def _surplus(self, m: Module, weight_sum: Value) -> Value:
        rises = self._terms * self.steps << self._size.weight_bits - 1
        return (weight_sum - rises).shift_left(self._size.bits - 1)


class PointwisePe(_ProductPe):
    def __init__(self, size: PeSize, family: Portable):
        sums = self._prepare_products(Pointwise, size, _dense_table(size), family, size.lanes)
        super().__init__(
            _dense_inputs(size, signed_range(size.bits), signed_range(size.weight_bits)),
            Bus(size.filters, sums, "Each filter's dot product"),
        )


class DepthwisePe(_ProductPe):
    """A lane is a channel with `filters` kernels of its own, and a step is one of their places."""

    def __init__(self, size: PeSize, family: Portable):
        count = size.lanes * size.filters
        sweep = Sweep(1, size.steps, size.lanes, kernel=(1, size.steps), multiplier=size.filters)
        folding = Folding(count, size.lanes, 1, count, dsp_taps=size.dsps * size.lanes)
        table = PassTable([Schedule(sweep, folding)])
        sums = self._prepare_products(Depthwise, size, table, family, 1)
        inputs = {
            "x": Bus(size.lanes, signed_range(size.bits), "Each channel's input"),
            "w": Bus(
                count, signed_range(size.weight_bits), "The weights, one channel after another"
            ),
        }
        super().__init__(inputs, Bus(count, sums, "Each kernel's sum, in the order of `w`"))
