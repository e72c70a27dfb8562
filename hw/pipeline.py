"""Small helpers for pipelines that never stall."""

from collections.abc import Iterable, Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ValueLike


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def delay(m: Module, value: ValueLike, cycles: int = 1, *, reset: bool = False) -> Value:
    """`value`, `cycles` later. Data needs no reset, and packs more densely without one."""
    value = Value.cast(value)
    for _ in range(0 if isinstance(value, Const) else cycles):
        register = Signal(value.shape(), reset_less=not reset, name="held")
        m.d.sync += register.eq(value)
        value = register
    return value


def pulse(m: Module, value: ValueLike, cycles: int = 1) -> Value:
    """A control bit, `cycles` later; a reset clears those in flight."""
    return delay(m, value, cycles, reset=True)


def pulse_while(m: Module, value: Value, enable: Value, cycles: int) -> Value:
    """A control bit, after `cycles` cycles in which `enable` is high."""
    for _ in range(cycles):
        later = Signal()
        with m.If(enable):
            m.d.sync += later.eq(value)
        value = later
    return value


def every(flags: Iterable[ValueLike]) -> Value:
    return Cat(*flags).all()


def chosen(one_hot: Value, words: Sequence[Value]) -> Value:
    """A tree of gates: a chain of multiplexers would stay a chain in synthesis."""
    if len(words) == 1:
        return Mux(one_hot[0], words[0], 0)
    half = len(words) // 2
    return chosen(one_hot[:half], words[:half]) | chosen(one_hot[half:], words[half:])


def fields(word: Value, bits: int) -> list[Value]:
    return [word[start : start + bits] for start in range(0, len(word), bits)]


def widened(value: Value, bits: int) -> Value:
    """With its sign, if it has one, in the new bits."""
    filler = value[-1] if value.shape().signed else Const(0)
    return Cat(value, *[filler] * (bits - len(value)))


def pack(codes: Sequence[int], bits: int) -> int:
    """The word whose `fields` are `codes`, in two's complement."""
    return sum((int(code) % (1 << bits)) << (bits * lane) for lane, code in enumerate(codes))


def less(a: Value, b: Value) -> Value:
    """Unsigned `a < b` as gates: on a few bits, Yosys's carry chain takes three times the LUTs."""
    result: Value = Const(0)
    for bit in range(max(len(a), len(b))):
        x, y = (v[bit] if bit < len(v) else Const(0) for v in (a, b))
        result = (~x & y) | (~(x ^ y) & result)
    return result
