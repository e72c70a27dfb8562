"""The core with typed streams, and the same behind AXI-Stream ports."""

from amaranth import Cat, ClockDomain, ClockSignal, Module, Mux, ResetSignal, Shape
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from hw.argmax import label_bits
from hw.component import Component
from hw.core import Core, CoreSpec
from hw.counters import Odometer
from hw.pipeline import fields, power_of_two
from hw.streams import Gain, SkidBuffer


class Accelerator(Component):
    """`i` takes frames back to back: pixels in raster order, their channels' codes `lanes` a beat.

    `o` gives a `score` a beat, one of `values`, with the `label` of its pixel's best so far; `last`
    marks a frame's end, as `frame_end` does for `i`. A reset must last `reset_cycles`.
    """

    reset_cycles = 16

    def __init__(self, spec: CoreSpec, values: range):
        self.spec, self._values, self.lanes = spec, values, spec.inlet.lanes
        score = Shape.cast(range(min(values[0], -1), values[-1] + 1))
        labels = label_bits(spec.stages[-1].output.channels)
        result = data.StructLayout({"score": score, "label": labels, "last": 1})
        super().__init__({
            "i": In(stream.Signature(data.ArrayLayout(spec.inlet.bits, self.lanes))),
            "o": Out(stream.Signature(result)),
            "frame_end": Out(1),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m, inlet, last = Module(), self.spec.inlet, self.spec.stages[-1]
        m.submodules.core = core = Core(self.spec)
        taken = self.i.valid & self.i.ready
        place = Odometer(m, taken, [inlet.words, self.spec.stages[0].input_pixels])
        used = inlet.channels - (inlet.words - 1) * inlet.lanes
        codes = [Mux(place.last[0] & (n >= used), 0, code) for n, code in enumerate(self.i.payload)]
        m.d.comb += [
            core.i.payload.eq(Cat(*(code[: inlet.bits] for code in codes))),
            core.i.valid.eq(self.i.valid),
            self.i.ready.eq(core.i.ready),
            self.frame_end.eq(place.last[0] & place.last[1]),
        ]

        m.submodules.outlet = outlet = SkidBuffer(len(self.o.payload.as_value()))
        result, bits = data.View(self.o.payload.shape(), outlet.i.payload), last.output.bits
        given = Odometer(
            m, core.o.valid & core.o.ready, [last.output.channels * last.output_pixels]
        )
        m.d.comb += [
            result.score.eq(
                Gain(self._values.step, bits).of(core.o.payload[:bits]) + self._values[0]
            ),
            result.label.eq(core.o.payload[bits:]),
            result.last.eq(given.last[0]),
            outlet.i.valid.eq(core.o.valid),
            core.o.ready.eq(outlet.i.ready),
        ]
        wiring.connect(m, outlet.o, wiring.flipped(self.o))
        return m


def _whole_bytes(bits: int) -> int:
    return max(8, power_of_two(bits))


class AxiAccelerator(Component):
    """An `Accelerator` whose codes and scores take 1, 2, 4 or 8 bytes, with the label as TUSER."""

    reset_cycles = Accelerator.reset_cycles

    def __init__(self, inner: Accelerator):
        self._inner, self.lanes = inner, inner.lanes
        self.lane_bits, result = _whole_bytes(inner.spec.inlet.bits), inner.o.payload
        super().__init__({
            "aclk": In(1), "aresetn": In(1), "misframed": Out(1),
            "s_axis_tvalid": In(1), "s_axis_tready": Out(1), "s_axis_tlast": In(1),
            "s_axis_tdata": In(self.lanes * self.lane_bits),
            "m_axis_tvalid": Out(1), "m_axis_tready": In(1), "m_axis_tlast": Out(1),
            "m_axis_tdata": Out(_whole_bytes(len(result.score))),
            "m_axis_tuser": Out(len(result.label)),
        })  # fmt: skip

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = ClockDomain()
        m.submodules.accelerator = inner = self._inner
        lanes = zip(inner.i.payload, fields(self.s_axis_tdata, self.lane_bits), strict=True)
        m.d.comb += [code.eq(lane) for code, lane in lanes]
        m.d.comb += [
            ClockSignal().eq(self.aclk),
            ResetSignal().eq(~self.aresetn),
            inner.i.valid.eq(self.s_axis_tvalid),
            self.s_axis_tready.eq(inner.i.ready),
            self.m_axis_tvalid.eq(inner.o.valid),
            inner.o.ready.eq(self.m_axis_tready),
            self.m_axis_tdata.eq(inner.o.payload.score),
            self.m_axis_tuser.eq(inner.o.payload.label),
            self.m_axis_tlast.eq(inner.o.payload.last),
        ]
        with m.If(inner.i.valid & inner.i.ready & (self.s_axis_tlast != inner.frame_end)):
            m.d.sync += self.misframed.eq(1)
        return m
