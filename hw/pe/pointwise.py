"""The pointwise PE: integer multiply-adds, in DSPs and in LUTs.

It also serves dense layers and k x k convolutions, whose windows only take more steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil

from amaranth import Module, Signal, Value

from hw.component import Component
from hw.cost import Cost
from hw.counters import odometer_cost
from hw.families.portable import Bits, Portable
from hw.pe.array import Arithmetic
from hw.pe.products import Dsps, Input, Terms, best_packing, dsp_time, in_luts
from hw.pe.sums import FILTERS_PER_CONTROL, DrySums, Sums, Term, chain_luts, drain, draining
from hw.pipeline import delay, fields, pulse
from hw.schedule import Folding, PassTable


@dataclass(frozen=True)
class Bank:
    """`filters` sums of the same `taps` inputs. The first `dsp_taps` are multiplied in DSPs."""

    taps: int
    filters: int
    dsp_taps: int


class Pointwise(Arithmetic):
    """Gives `sum(x * w)` for weights in two's complement; `results` bounds that sum."""

    lead = 3

    def __init__(self, input_bits: int, weight_bits: int, results: range, family: Portable):
        self.input_bits, self.weight_bits, self.results = input_bits, weight_bits, results
        self.family = family

    @property
    def fits_dsps(self) -> bool:
        widest = max(self.input_bits, self.weight_bits)
        return self.weight_bits > 0 and widest <= self.family.multiplier_bits

    def banks(self, folding: Folding) -> list[Bank]:
        """Those of one pixel: each takes the next inputs, and gives the next filters."""
        return [Bank(folding.taps, folding.filters, folding.dsp_taps)]

    def _shapes(self, folding: Folding) -> list[_Shape]:
        widths = self.input_bits, self.weight_bits
        return [_shape(self.family, *widths, bank) for bank in self.banks(folding)]

    def sum_time(self, folding: Folding) -> int:
        """Cycles from the operands to the accumulators' input."""
        return 1 + max(shape.time for shape in self._shapes(folding))

    def latency(self, folding: Folding) -> int:
        return self.sum_time(folding) + 2

    def cost(self, folding: Folding) -> Cost:
        shapes, width = self._shapes(folding), self.result_shape.width
        total = Cost(lut=chain_luts([width]) + width, ff=2 * width + 2 / FILTERS_PER_CONTROL)
        pixel = sum((shape.cost for shape in shapes), total * folding.filters)
        dsps = ceil(folding.pixels * sum(shape.dsps for shape in shapes))
        registers = self.weight_word_bits(folding) + 2 * self.latency(folding)
        # The last sum of each drain has nothing behind it to choose.
        rest = Cost(lut=4 - width * folding.outputs, ff=registers, dsp=dsps)
        return pixel * folding.pixels + odometer_cost([folding.drain]) + rest

    def array(self, folding: Folding, table: PassTable, family: Portable) -> ProductArray:
        return ProductArray(self, folding, table)


@dataclass(frozen=True)
class _Shape:
    time: int
    cost: Cost
    dsps: float


@cache
def _shape(family: Portable, x_bits: int, w_bits: int, bank: Bank) -> _Shape:
    """Found by building one filter's sum, and what all filters share, without any circuit."""
    own, shared, soft = DrySums(), DrySums(), bank.taps - bank.dsp_taps
    x, cost = Input([DrySums.BIT] * x_bits, [DrySums.BIT] * x_bits), Cost(ff=x_bits * bank.taps)
    packing, terms = best_packing(family, x_bits, w_bits, bank.dsp_taps, bank.filters), list[Term]()
    if bank.dsp_taps:
        time, tops = dsp_time(family), packing.tops(bank.dsp_taps)
        terms += packing.shared(shared, [x] * bank.dsp_taps, time)[0]
        terms += [Term([DrySums.BIT] * top.bit_length(), top, time) for top in tops]
        # Each weight or each product has its sign flipped, and each product is registered.
        cost += Cost(bank.dsp_taps, sum(top.bit_length() for top in tops)) * bank.filters
    if w_bits == 0:
        terms = [own.at(Term(x.plain, x.top), 1)]
    elif soft:
        terms += in_luts(own, [x] * soft, [[DrySums.BIT] * w_bits] * soft)[0]
    inverted = x_bits * bool(w_bits) * (soft + bank.dsp_taps * packing.packed)
    time, cost = own.tree(terms).time, cost + Cost(inverted, inverted) + shared.cost
    return _Shape(time, cost + own.cost * bank.filters, packing.dsps(bank.dsp_taps, bank.filters))


class ProductArray(Component):
    """A sum for each filter and pixel. Without weight bits, it sums the inputs themselves."""

    def __init__(self, arithmetic: Pointwise, folding: Folding, table: PassTable):
        if folding.dsp_taps and not arithmetic.fits_dsps:
            raise ValueError(f"these operands suit no DSP, so dsp_taps must be 0, not {folding}")
        self._arithmetic, self._folding, self._table = arithmetic, folding, table
        self.latency = arithmetic.latency(folding)
        super().__init__(arithmetic.ports(folding))

    def elaborate(self, platform: object) -> Module:
        m, arithmetic, folding = Module(), self._arithmetic, self._folding
        family, banks, x_bits = arithmetic.family, arithmetic.banks(folding), arithmetic.input_bits
        packing = best_packing(
            family, x_bits, arithmetic.weight_bits, banks[0].dsp_taps, banks[0].filters
        )
        dsps, time = Dsps(m, family, packing), arithmetic.sum_time(folding)
        weights = self._weights(m, banks, dsps)
        # Each is a cycle early, for the copies that spread it over the array.
        restart, load = delay(m, self.last | ~self.step, time), pulse(m, self.last, time)
        inputs, totals = iter(fields(self.x, x_bits)), {}
        for pixel in range(folding.pixels):
            filters: list[tuple[Sums, Terms]] = []
            for bank, rows in zip(banks, weights, strict=True):
                xs = [Input.of(m, next(inputs)) for _ in range(bank.taps)]
                filters += self._terms(m, bank, xs, rows, dsps)
            for number, (sums, (terms, excess)) in enumerate(filters):
                if number % FILTERS_PER_CONTROL == 0:
                    restarts, loads = family.copy(m, restart), family.copy(m, load)
                term = sums.at(sums.tree(terms), time - 1)
                totals[number, pixel] = self._accumulate(m, sums, term, excess, restarts), loads
        dsps.build()
        for lane, result in enumerate(fields(self.results, arithmetic.result_shape.width)):
            order = range(lane, folding.filters, folding.outputs)
            own = [totals[f, p] for f in order for p in range(folding.pixels)]
            m.d.comb += result.eq(drain(m, own))
        early = pulse(m, self.last, self.latency - arithmetic.lead - 1)
        draining(m, self.valid, early, folding.drain)
        return m

    def _weights(self, m: Module, banks: Sequence[Bank], dsps: Dsps) -> list[list[list[Bits]]]:
        """Registered, by bank, filter and tap."""
        if not (bits := self._arithmetic.weight_bits):
            return [[[]] for _ in banks]
        words = iter(fields(self.w, bits))

        def row(bank: Bank) -> list[Bits]:
            hard = [dsps.weight(next(words)) for _ in range(bank.dsp_taps)]
            return hard + [[*delay(m, next(words))] for _ in range(bank.taps - bank.dsp_taps)]

        return [[row(bank) for _ in range(bank.filters)] for bank in banks]

    def _terms(
        self, m: Module, bank: Bank, xs: list[Input], rows: list[list[Bits]], dsps: Dsps
    ) -> list[tuple[Sums, Terms]]:
        family, hard = self._arithmetic.family, bank.dsp_taps
        if not self._arithmetic.weight_bits:
            return [(Sums(m, family), ([Term(x.plain, x.top) for x in xs], 0))]
        shared, filters = Sums(m, family), []
        in_dsps = dsps.terms(shared, xs[:hard], [row[:hard] for row in rows]) if hard else None
        shared.build()
        for number, row in enumerate(rows):
            sums = Sums(m, family)
            terms, excess = in_dsps[number] if in_dsps else ([], 0)
            more, extra = in_luts(sums, xs[hard:], row[hard:]) if hard < bank.taps else ([], 0)
            filters.append((sums, (terms + more, excess + extra)))
        return filters

    def _accumulate(self, m: Module, sums: Sums, term: Term, excess: int, restart: Value) -> Signal:
        """The sum may wrap round on its way: only its end need fit."""
        top = (1 << self._arithmetic.result_shape.width) - 1
        start = self._table.value(m, [-s.block_steps * excess & top for s in self._table.schedules])
        total = sums.accumulate(term, top, restart, start=start)
        sums.build()
        return total
