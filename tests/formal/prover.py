"""Unbounded proofs with ABC's property-directed reachability, inside Yosys."""

from amaranth import Cat, ClockDomain, Const, Module, Signal
from amaranth.back import rtlil

from gen.tools import run_tool

# YoWASP has ABC only as a mapper, so the proof rides along while it maps one gate.
_YOSYS = (
    "read_rtlil top.il; prep -flatten -top top; memory_map; techmap; setundef -undriven -zero;"
    " dffunmap; aigmap; opt_clean; write_aiger -zinit top.aig;"
    " design -reset; read_verilog gate.v; techmap; abc -script ./pdr.abc"
)
_ABC = """strash
&get -n
read_aiger top.aig
scorr
pdr -T 300
write_status verdict.txt
&put
map
"""


class Harness:
    """Signals from `free` take every value in every cycle. Rules are proved from power-up."""

    def __init__(self):
        self.m, self._inputs, self._broken = Module(), [], {}
        self.m.domains.sync = self.domain = ClockDomain(reset_less=True)

    def free(self, bits=1):
        self._inputs.append(Signal(bits, name=f"free{len(self._inputs)}"))
        return self._inputs[-1]

    def past(self, value):
        self.m.d.sync += (held := Signal.like(value, init=0)).eq(value)
        return held

    def always(self, name, rule):
        self._broken[name] = ~rule.bool()

    def within(self, name, cycles, waiting):
        """`waiting` never lasts for more than `cycles`."""
        waited = Signal(range(cycles + 2))
        self.m.d.sync += waited.eq((waited + 1) & waiting.replicate(len(waited)))
        self.always(name, waited <= cycles)

    def source(self, stream, enable=Const(1)):
        """Offers any words at any time, and holds each until it is taken."""
        with self.m.If(enable & (~stream.valid | stream.ready)):
            self.m.d.sync += [stream.valid.eq(self.free())]
            self.m.d.sync += [stream.payload.eq(self.free(len(stream.payload)))]
        return stream.valid & stream.ready & enable

    def sink(self, stream, enable=Const(1)):
        """Stalls at any time, and demands that a beat stands until it is taken."""
        self.m.d.comb += stream.ready.eq(self.free())
        stalled = self.past(stream.valid & ~(stream.ready & enable))
        same = stream.valid & (stream.payload == self.past(stream.payload))
        self.always(f"beat {len(self._broken)} is held", ~stalled | same)
        return stream.valid & stream.ready & enable

    def in_order(self, taken, word_in, given, word_out, room):
        """Nothing is lost, made up, changed or swapped. Returns the words inside.

        It follows one word, which can be any.
        """
        m, inside, ahead = self.m, Signal(range(room + 2)), Signal(range(room + 2))
        following, word = Signal(), Signal.like(word_in)
        m.d.sync += inside.eq(inside + taken - given)
        with m.If(~following & taken & self.free()):
            m.d.sync += [following.eq(1), word.eq(word_in), ahead.eq(inside - given)]
        with m.Elif(following & given):
            m.d.sync += [ahead.eq(ahead - 1), following.eq(ahead != 0)]
        name = f"stream {len(self._broken)}"
        self.always(f"{name} makes nothing up", ~given | (inside != 0))
        self.always(f"{name} does not overfill", inside <= room)
        self.always(
            f"{name} keeps its order", ~(following & given & (ahead == 0)) | (word_out == word)
        )
        return inside

    def broken_rule(self, folder):
        """The name of a rule that some run breaks; None if all hold for ever."""
        broken = Signal(len(self._broken), name="broken")
        self.m.d.comb += broken.eq(Cat(*self._broken.values()))
        ports = [self.domain.clk, *self._inputs, broken]
        (folder / "top.il").write_text(rtlil.convert(self.m, ports=ports))
        (folder / "pdr.abc").write_text(_ABC)
        (folder / "gate.v").write_text("module gate(input a, b, output c); and(c, a, b); endmodule")
        run_tool("yosys", ["-q", "-p", _YOSYS], folder)
        verdict, *details = (folder / "verdict.txt").read_text().split()
        assert verdict in ("snl_SAT", "snl_UNSAT"), "the prover ran out of time"
        return [*self._broken][int(details[2])] if verdict == "snl_SAT" else None
