"""The handshakes, FIFOs and credits, for every sequence of words and stalls, at small sizes."""

from functools import partial
from types import SimpleNamespace

import pytest
from amaranth import Cat, DomainRenamer, EnableInserter, Mux, Signal

from hw.branches import Fork
from hw.families.portable import Portable
from hw.fifo import FIFO_LATENCY, Fifo
from hw.link.crossing import Crossing
from hw.link.inbox import Inbox
from hw.memory import Fabric
from hw.outlet import Outlet
from hw.sdram.clock_fifo import ClockFifo
from hw.streams import Repack, SkidBuffer
from tests.formal.prover import Harness

IN_LUTS, IN_BLOCKS = Fabric(Portable(), float("inf")), Fabric(Portable(), 0)


def buffer_harness(dut, outputs, room, latency, least=1):
    h = Harness()
    h.m.submodules.dut = dut
    taken = h.source(dut.i)
    for number, output in enumerate(outputs):
        inside = h.in_order(taken, dut.i.payload, h.sink(output), output.payload, room)
        h.within(f"output {number} offers what is inside", latency, (inside != 0) & ~output.valid)
    if len(outputs) == 1:
        h.within("it takes words while it has room", 4, (inside < least) & ~dut.i.ready)
    return h


def test_the_skid_buffer(tmp_path):
    dut = SkidBuffer(2)
    assert buffer_harness(dut, [dut.o], room=2, latency=0, least=2).broken_rule(tmp_path) is None


def test_the_fork(tmp_path):
    dut = Fork(2, 3)
    h = buffer_harness(dut, dut.o, room=2, latency=0)
    h.always("it takes words when empty", dut.i.ready | Cat(o.valid for o in dut.o).any())
    assert h.broken_rule(tmp_path) is None


@pytest.mark.parametrize(
    "fabric",
    [IN_LUTS, pytest.param(IN_BLOCKS, marks=pytest.mark.slow)],
    ids=["in LUTs", "in blocks"],
)
def test_the_fifo_and_its_credits(tmp_path, fabric):
    dut = Fifo(1, 2, fabric)
    h = buffer_harness(dut, [dut.o], room=8, latency=FIFO_LATENCY, least=2)
    assert h.broken_rule(tmp_path) is None


def test_a_fifo_that_grants_too_much_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(Outlet, "unanswered", 0)
    dut = Fifo(1, 4, IN_LUTS)
    h = buffer_harness(dut, [dut.o], room=20, latency=FIFO_LATENCY)
    assert "keeps its order" in h.broken_rule(tmp_path)


def test_changing_the_lanes_there_and_back(tmp_path):
    h, wider, narrower = Harness(), Repack(1, 5, 1, 3), Repack(1, 5, 3, 1)
    h.m.submodules += wider, narrower
    h.m.d.comb += [narrower.i.valid.eq(wider.o.valid), narrower.i.payload.eq(wider.o.payload)]
    h.m.d.comb += wider.o.ready.eq(narrower.i.ready)
    taken, given = h.source(wider.i), h.sink(narrower.o)
    inside = h.in_order(taken, wider.i.payload, given, narrower.o.payload, room=6)
    h.within("a whole beat comes out", 2, (inside >= 3) & ~narrower.o.valid)
    assert h.broken_rule(tmp_path) is None


@pytest.mark.parametrize(
    ("build", "room"),
    [(partial(Crossing, 2), 1), (partial(ClockFifo, 1, depth_bits=2), 4)],
    ids=["the link's crossing", "the SDRAM's FIFO"],
)
def test_between_any_two_clocks(tmp_path, build, room):
    """Each clock ticks or not in each cycle of a third."""
    h, dut = Harness(), build("here", "there")
    here, there = h.free(), h.free()
    ticking = EnableInserter({"here": here, "there": there})(dut)
    h.m.submodules.dut = DomainRenamer({"here": "sync", "there": "sync"})(ticking)
    taken, given = h.source(dut.i, here), h.sink(dut.o, there)
    inside = h.in_order(taken, dut.i.payload, given, dut.o.payload, room)
    h.within("a word comes out", 3, here & there & (inside != 0) & ~dut.o.valid)
    h.within("a word is taken", 3, here & there & (inside < room) & ~dut.i.ready)
    assert h.broken_rule(tmp_path) is None


def link_credit_harness(surplus=0, window=4, credits=2, credit_bits=2):
    """A host that follows docs/link.md, over a line that delays credits, and loses any that
    another one overtakes."""
    h, unit = Harness(), window // credits
    h.m.submodules.dut = dut = Inbox(window, credits, credit_bits, IN_BLOCKS)
    host = SimpleNamespace(
        credit=Signal(credit_bits), room=Signal(range(4 * window), init=window + surplus)
    )
    line = SimpleNamespace(credit=Signal(credit_bits), busy=Signal())
    sending, hearing = h.free() & (host.room != 0), h.free() & line.busy
    gained = Mux(hearing, (line.credit - host.credit)[:credit_bits], 0)
    h.m.d.comb += [dut.arrived.eq(sending), dut.byte.eq(h.free(1)), dut.told.eq(h.free())]
    h.m.d.sync += host.room.eq(host.room + unit * gained - sending)
    with h.m.If(hearing):
        h.m.d.sync += [host.credit.eq(line.credit), line.busy.eq(0)]
    with h.m.If(dut.due & dut.told):
        h.m.d.sync += [line.credit.eq(dut.credit), line.busy.eq(1)]
    inside = h.in_order(sending, dut.byte, h.sink(dut.o), dut.o.payload, room=window)
    h.within("the inbox offers what is inside", 2, (inside != 0) & ~dut.o.valid)
    idle = (inside == 0) & ~dut.due & ~line.busy
    h.always("the host gets its window back", ~idle | (host.room > window - unit))
    return h


def test_the_links_credits_never_overfill_its_inbox_and_never_run_dry(tmp_path):
    assert link_credit_harness().broken_rule(tmp_path) is None


def test_a_host_that_sends_one_byte_too_many_is_caught(tmp_path):
    assert link_credit_harness(surplus=1).broken_rule(tmp_path) is not None
