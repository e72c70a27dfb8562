from fractions import Fraction

import pytest
from amaranth import Module
from amaranth.sim import Simulator

from gen.boards import load_board
from hw.link.uart import Receiver, Transmitter


@pytest.mark.parametrize("error", [0.975, 1, 1.025])
@pytest.mark.parametrize("board", ["ulx3s-25f", "icebreaker", "ecpix5-85f"])
def test_the_receiver_bears_a_baud_rate_that_is_off(board, error):
    cycles_per_bit = Fraction(load_board(board).clock_hz, load_board(board).baud)
    m, got, sent = Module(), [], [0, 255, 0x55, 0xAA, 1, 128, *range(7, 256, 13)]
    m.submodules.tx = tx = Transmitter(cycles_per_bit * max(1, Fraction(error)))
    m.submodules.rx = rx = Receiver(cycles_per_bit / min(1, Fraction(error)))
    m.d.comb += rx.line.eq(tx.line)

    async def bench(ctx):
        waiting = list(sent)
        for _ in range(90 * len(sent) + 100):
            ctx.set(tx.i.valid, bool(waiting))
            ctx.set(tx.i.payload, waiting[0] if waiting else 0)
            _, _, ready, valid, byte = await ctx.tick().sample(tx.i.ready, rx.valid, rx.byte)
            waiting = waiting[ready:]
            got.extend([byte] * valid)

    simulator = Simulator(m)
    simulator.add_clock(4e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert got == sent
