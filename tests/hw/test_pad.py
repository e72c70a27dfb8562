from amaranth.sim import Simulator

from hw.pad import Pad
from hw.schedule import Folding, PassTable, Schedule, Sweep


def test_a_pass_is_busy_until_its_last_word_has_come():
    """No window reads the last row, so the results can be complete long before it."""
    sweep = Sweep(3, 2, 1, kernel=(2, 2), stride=2)
    pad, busy = Pad(PassTable([Schedule(sweep, Folding())] * 2), 4), []

    async def trickle(context):
        context.set(pad.room, 1)
        context.set(pad.start, 1)
        await context.tick()
        context.set(pad.start, 0)
        for _ in range(sweep.height * sweep.width):
            await context.tick().repeat(5)
            busy.append(context.get(pad.busy))
            context.set(pad.i.valid, 1)
            await context.tick().until(pad.i.ready)
            context.set(pad.i.valid, 0)
        busy.append(context.get(pad.busy))

    simulator = Simulator(pad)
    simulator.add_clock(1e-6)
    simulator.add_testbench(trickle)
    simulator.run()
    assert busy == [1] * 6 + [0]
