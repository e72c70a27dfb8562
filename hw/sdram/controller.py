"""The SDRAM controller: a burst of four in each slot of four cycles, in the order of the requests.

A request moves through three slots. The first closes its bank if another row is open, the second
opens its row, and the third reads or writes. Each has its own cycle in a slot, so one bank is
prepared while another moves data, and at up to `FASTEST_MHZ` the slots alone keep every delay of
the MT48LC16M16A2-75's data sheet.
"""

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from hw.component import Component
from hw.pipeline import delay, pulse

FASTEST_MHZ = 133
SLOT_CYCLES, WORD_BITS, TAG_BITS = 4, 64, 2
COLUMN_BITS, BANK_BITS, ROW_BITS = 7, 2, 13
ADDRESS_BITS = COLUMN_BITS + BANK_BITS + ROW_BITS
POWER_UP_MICROSECONDS, REFRESH_MICROSECONDS, FIRST_REFRESHES = 200, 7.8, 8
# From a command on the pins until its first data is in their input register.
READ_CYCLES = 4

# RAS, CAS and WE, which are active low.
_NOP, _ACTIVATE, _READ, _WRITE, _PRECHARGE, _REFRESH, _SET_MODE = 7, 3, 5, 4, 2, 1, 0
_ALL_BANKS = 1 << 10
_MODE = 3 << 4 | 2  # A CAS latency of 3, and sequential bursts of 4.

REQUEST = data.StructLayout(
    {"address": ADDRESS_BITS, "write": 1, "tag": TAG_BITS, "word": WORD_BITS}
)
ANSWER = data.StructLayout({"tag": TAG_BITS, "word": WORD_BITS})
# As its user sees a memory. Each read is answered in turn, with its tag; answers cannot wait.
MEMORY = wiring.Signature({
    "requests": Out(stream.Signature(REQUEST)), "answered": In(1), "answer": In(ANSWER),
})  # fmt: skip
# Each passes one register in its pad. The chip's clock is the controller's, inverted.
PINS = wiring.Signature({
    "command": Out(3, init=_NOP), "bank": Out(BANK_BITS), "address": Out(ROW_BITS),
    "driving": Out(1), "written": Out(16), "read": In(16),
})  # fmt: skip


class _Slot:
    """A request on its way, or one of the controller's own `chores`."""

    def __init__(self) -> None:
        self.busy, self.chore = Signal(), Signal()
        self.request = REQUEST(Signal(REQUEST.size, reset_less=True))
        address = self.request.address
        self.column, self.row = address[:COLUMN_BITS], address[COLUMN_BITS + BANK_BITS :]
        self.bank = address[COLUMN_BITS:][:BANK_BITS]

    def take(self, m: Module, other: _Slot, when: Value) -> None:
        m.d.sync += [self.busy.eq(other.busy & when), self.chore.eq(other.chore & when)]
        m.d.sync += self.request.eq(other.request)


class Controller(Component):
    """Consecutive addresses run through a row, then through the banks.

    Nothing moves until the clock has `settled`.
    """

    def __init__(self, mhz: float):
        if mhz > FASTEST_MHZ:
            raise ValueError(f"the clock must be at most {FASTEST_MHZ} MHz, not {mhz}")
        self._mhz = mhz
        super().__init__({"settled": In(1), "memory": In(MEMORY), "pins": Out(PINS)})

    def elaborate(self, platform: object) -> Module:
        m, phase, requests = Module(), Signal(SLOT_CYCLES, init=1), self.memory.requests
        m.d.sync += phase.eq(Mux(self.settled, phase.rotate_left(1), 1))
        closing, opening, moving = _Slot(), _Slot(), _Slot()
        rows = Array(Signal(ROW_BITS, reset_less=True) for _ in range(1 << BANK_BITS))
        opened, resting, must_open = Signal(len(rows)), Signal(), Signal()
        awake, due, setting_mode = self._chores(m, phase[-1], opening.chore & phase[-1])

        # These settle in a slot's first two cycles.
        is_open = delay(m, opened.bit_select(closing.bank, 1))
        hit = delay(m, rows[closing.bank] == closing.row) & is_open
        in_use = Cat(s.busy & (closing.chore | (s.bank == closing.bank)) for s in (opening, moving))
        # The data pins need a slot to turn round.
        turning = closing.request.write & opening.busy & ~opening.request.write
        held = delay(m, (turning & closing.busy) | resting | opening.chore)
        must_close = closing.chore | (closing.busy & is_open & ~hit)
        going = delay(m, ~held & ~(must_close & delay(m, in_use.any())))

        command, bank, address = self.pins.command, self.pins.bank, self.pins.address

        def issue(code: Value | int, slot: _Slot, lines: Value) -> None:
            m.d.sync += [command.eq(code), bank.eq(Mux(slot.chore, 0, slot.bank))]
            m.d.sync += address.eq(lines)

        m.d.sync += command.eq(_NOP)
        with m.If(phase[0] & moving.busy):
            issue(Mux(moving.request.write, _WRITE, _READ), moving, Cat(0, 0, moving.column))
        with m.If(phase[1] & opening.chore):
            issue(Mux(setting_mode, _SET_MODE, _REFRESH), opening, Const(_MODE))
        with m.If(phase[1] & opening.busy & must_open):
            issue(_ACTIVATE, opening, opening.row)
        with m.If(phase[2] & going & must_close):
            issue(_PRECHARGE, closing, Mux(closing.chore, _ALL_BANKS, 0))

        free = delay(m, ~(closing.busy | closing.chore) | going)
        m.d.comb += requests.ready.eq(phase[-1] & free & ~due)
        with m.If(phase[-1]):
            moving.take(m, opening, Const(1))
            opening.take(m, closing, going)
            m.d.sync += [must_open.eq(~hit), resting.eq(opening.chore)]
            with m.If(going & closing.chore):
                m.d.sync += opened.eq(0)
            with m.If(going & closing.busy):
                m.d.sync += [opened.bit_select(closing.bank, 1).eq(1)]
                m.d.sync += rows[closing.bank].eq(closing.row)
            with m.If(free):
                m.d.sync += [closing.busy.eq(requests.valid & ~due)]
                m.d.sync += closing.chore.eq(due & ~closing.chore & ~opening.chore & awake)
                m.d.sync += closing.request.eq(requests.payload)
        self._move(m, phase[0] & moving.busy, moving.request)
        return m

    def _chores(self, m: Module, slot_end: Value, done: Value) -> tuple[Value, Value, Value]:
        """Whether the chip is awake, a chore is due, and that chore is the setting of the mode."""
        period = int(REFRESH_MICROSECONDS * self._mhz / SLOT_CYCLES)
        asleep = -int(-POWER_UP_MICROSECONDS * self._mhz // (period * SLOT_CYCLES))
        slots, periods = Signal(range(period)), Signal(range(asleep + 1))
        owed, mode_set = Signal(range(FIRST_REFRESHES + 4), init=FIRST_REFRESHES + 1), Signal()
        awake = delay(m, periods == asleep, reset=True)
        tick = slot_end & delay(m, slots == period - 1)
        with m.If(slot_end):
            m.d.sync += slots.eq(Mux(tick, 0, slots + 1))
        m.d.sync += periods.eq(periods + (tick & ~awake))
        m.d.sync += owed.eq(owed + pulse(m, tick & awake) - pulse(m, done))
        setting = delay(m, ~mode_set & (owed == 1))
        m.d.sync += mode_set.eq(mode_set | (setting & done))
        return awake, ~pulse(m, owed == 0), setting

    def _move(self, m: Module, start: Value, request: data.View) -> None:
        outgoing, beats = Signal(WORD_BITS, reset_less=True), Signal(SLOT_CYCLES)
        m.d.sync += [
            outgoing.eq(Mux(start, request.word, outgoing[16:])),
            beats.eq(Mux(start & request.write, -1, beats[1:])),
        ]
        answer, cycles = self.memory.answer, 2 + READ_CYCLES + SLOT_CYCLES
        m.d.sync += answer.word.eq(Cat(answer.word[16:], self.pins.read))
        m.d.comb += [
            self.pins.written.eq(outgoing),
            self.pins.driving.eq(beats[0]),
            self.memory.answered.eq(pulse(m, start & ~request.write, cycles)),
            answer.tag.eq(delay(m, request.tag, cycles)),
        ]
