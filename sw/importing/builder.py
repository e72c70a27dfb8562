"""Grows the integer graph, and turns a value's pending steps into its requantizing operators."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sw import operators as ops
from sw.errors import InputError
from sw.graph import INPUT, Graph, Node, within_limits
from sw.importing.grids import (
    MOST_LISTED_CODES,
    Grid,
    bare_end,
    ends_of,
    run_end,
    spacing_of,
    staircase_of,
    straightened,
)
from sw.importing.values import Unquantized, Value, in_order
from sw.operators import TensorType
from sw.staircase import MOST_THRESHOLDS, Staircase

# Values without a quantizer keep so many bits: enough to be exact, or else to lose nothing of note.
EXACT_BITS, FINE_BITS = 22, 18
GREATEST_MISS = 0.25
# The input is real. Its node's integers number the float32 values in their order, up to 2**30.
_LAST_FLOAT = int(np.float32(1 << 30).view(np.int32))


@dataclass(frozen=True)
class Checkpoint:
    """The source's quantized `tensor` must equal `value`, whose steps are `spacing` apart.

    A `clamped` one has only the part of the range that makes a difference later.
    """

    tensor: str
    value: Value
    spacing: np.ndarray
    clamped: bool = False


def _floats(numbers: np.ndarray) -> np.ndarray:
    return np.copysign(abs(numbers).astype(np.int32).view(np.float32), numbers.astype(np.float32))


class Builder:
    """It stays `exact` while the source's own arithmetic has no rounding errors."""

    def __init__(self, exact: bool):
        self.exact, self.checkpoints = exact, list[Checkpoint]()
        self.input_edges: np.ndarray | None = None
        self._types, self._nodes = dict[str, TensorType](), list[Node]()
        self._settled: dict[tuple, Value] = {}

    def graph(self, output: str) -> Graph:
        wanted, nodes = {output}, list[Node]()
        for node in reversed(self._nodes):
            if node.name in wanted:
                wanted.update(node.inputs)
                nodes.append(node)
        if not nodes:
            raise InputError("it has no layer for the hardware")
        return Graph(self._types[INPUT], nodes[::-1])

    @staticmethod
    def real_input(shape: tuple[int, int, int], places: np.ndarray) -> Value:
        ones = np.ones(shape[0])
        return Value("", TensorType(*shape, -_LAST_FLOAT, _LAST_FLOAT), ones, 0 * ones, places)

    def append(
        self, name: str, op: ops.Operator, inputs: list[Value], gain: np.ndarray | float,
        offset: np.ndarray | float = 0,
    ) -> Value:  # fmt: skip
        """Its value has the node's own shape, with a batch of 1."""
        name = "".join(c if c.isprintable() else "_" for c in name.strip("/"))[-120:] or "layer"
        names = (name + f"_{n}" * (n > 1) for n in range(1, len(self._types) + 3))
        name = next(n for n in names if n not in self._types and n != INPUT)
        self._types[name] = tensor = within_limits(op.output(*(x.type for x in inputs)))
        self._nodes.append(Node(name, op, tuple(x.node for x in inputs)))
        ones = np.ones(tensor.channels)
        return Value(name, tensor, gain * ones, offset * ones, in_order((1, *tensor.shape)))

    def note_factors(self, factors: np.ndarray) -> None:
        """Sums of integers times these are exact in float32 only if they have few bits."""
        self.exact &= not (np.frexp(factors)[0] * 256 % 1).any()

    def linear(self, x: Value) -> Value:
        """The same values without steps."""
        x = self.settled(x)
        if not x.node:
            raise Unquantized("the input has no quantizer")
        if any(step.role != "affine" for step in x.steps):
            return self.regridded(x)
        near = np.full((x.type.channels, 1), np.clip(0, x.type.low, x.type.high))
        offset = x.of(near)[:, 0] - x.slope * near[:, 0] if x.steps else x.offset
        return replace(x, gain=x.slope, offset=offset, steps=())

    def settled(self, x: Value) -> Value:
        """The same values, with a node for every quantizer and for the clamps right after it."""
        if not x.quantizers:
            return x
        for count in dict.fromkeys([run_end(x, x.quantizers[-1]), bare_end(x, x.quantizers[-1])]):
            try:
                head = self._quantized(x.through(count))
            except Unquantized:
                if count == bare_end(x, x.quantizers[-1]):
                    raise
            else:
                break
        return replace(head, steps=x.steps[count:], places=x.places, margin=x.margin)

    def _quantized(self, x: Value, private: bool = False) -> Value:
        """All its steps go into nodes. Nothing else reads a `private` node."""
        key = x.node, x.gain.tobytes(), x.offset.tobytes(), *(step.key for step in x.steps)
        if key not in self._settled:
            result = self._requantized(x, private) if x.node else self._input(x)
            self._settled[key] = replace(result, steps=(), places=x.steps[-1].places, gridded=True)
            self.checkpoints.append(
                Checkpoint(x.steps[-1].output, self._settled[key], spacing_of(x))
            )
        return self._settled[key]

    def _input(self, x: Value) -> Value:
        if self.input_edges is not None:
            raise InputError("the input must pass one quantizer before it branches")
        if (x.slope <= 0).any():
            raise InputError("the input must not be negated before its quantizer")
        ends = np.tile([x.type.low, x.type.high], (x.type.channels, 1))
        grid = Grid.around(x.after_steps(_floats(ends)), spacing_of(x))
        if (top := grid.high - grid.low) >> 16:
            raise Unquantized("the input has more than 16 bits")
        stairs = Staircase.of(
            lambda n: grid.codes(x.after_steps(_floats(n))), top, np.ones(len(ends), np.int64),
            x.type.low, x.type.high, every_level=True,
        )  # fmt: skip
        edges = np.where(stairs.edges > x.type.high, np.inf, _floats(stairs.edges))
        edges = np.where(stairs.edges > x.type.low, edges, -np.inf).astype(np.float32)
        self.input_edges = edges[:1] if (edges == edges[0]).all() else edges
        tensor, gain, offset = (
            replace(x.type, low=grid.low, high=grid.high),
            grid.spacing,
            grid.origin,
        )
        if grid.is_sign:
            tensor, gain, offset = replace(tensor, high=1, step=2), gain / 2, 0 * offset
        self._types[INPUT] = tensor
        return Value(INPUT, tensor, gain, offset, x.places)

    def _requantized(self, x: Value, private: bool) -> Value:
        if straight := straightened(x):
            return straight
        grid = Grid.around(ends_of(x), spacing_of(x))
        stairs, slopes = staircase_of(x, grid, checked=True)
        name = x.steps[x.quantizers[-1]].output
        if grid.is_sign:
            return self.append(name, stairs.sign(), [x], grid.spacing / 2)
        listed = stairs.top <= MOST_THRESHOLDS
        # Thresholds that all channels share become a table behind the scale before them.
        table = private and listed and (stairs.edges == stairs.edges[0]).all()
        op = stairs.thresholds(grid.low) if table else stairs.cheap_operator(slopes, grid.low)
        if op is None and len(x.quantizers) > 1:
            return self._in_two(x)
        return self._on_grid(name, op or self._fallback(stairs, slopes, grid), x, grid)

    def _fallback(self, stairs: Staircase, slopes: np.ndarray, grid: Grid) -> ops.Operator:
        line, miss = stairs.line(slopes, grid.low)
        if stairs.top <= MOST_THRESHOLDS and (self.exact or miss > GREATEST_MISS):
            return stairs.thresholds(grid.low)
        if miss > GREATEST_MISS:
            raise InputError(f"a curve or so fine a scale may have at most {MOST_THRESHOLDS} steps")
        self.exact = False
        return line

    def _on_grid(self, name: str, op: ops.Operator, x: Value, grid: Grid) -> Value:
        moved = op.output(x.type).low - grid.low
        return self.append(name, op, [x], grid.spacing, grid.origin - moved * grid.spacing)

    def _in_two(self, x: Value) -> Value:
        """The first quantizer by itself, clamped to the codes that the rest tells apart."""
        first = x.through(bare_end(x, x.quantizers[0]))
        grid, rest = Grid.around(ends_of(first), spacing_of(first)), x.steps[len(first.steps) :]
        if grid.high - grid.low < MOST_LISTED_CODES:
            numbers = np.tile(np.arange(grid.low, grid.high + 1), (x.type.channels, 1))
            later = replace(x, gain=grid.spacing, offset=grid.origin, steps=rest).of(numbers)
            if len(changes := np.flatnonzero(np.diff(later).any(0))):
                low, high = grid.low + int(changes[0]), grid.low + int(changes[-1]) + 1
                grid = replace(grid, low=low, high=high)
        stairs, slopes = staircase_of(first, grid, checked=True)
        op = stairs.cheap_operator(slopes, grid.low) or self._fallback(stairs, slopes, grid)
        head = self._on_grid(first.steps[x.quantizers[0]].output, op, x, grid)
        head = replace(head, places=first.steps[-1].places)
        self.checkpoints.append(Checkpoint(first.steps[-1].output, head, grid.spacing, True))
        return self._quantized(replace(head, steps=rest), isinstance(op, ops.Scaling))

    def regridded(self, x: Value) -> Value:
        """Values that the source leaves real, on one fine grid for all channels."""
        if any(step.role == "curve" for step in x.steps):
            raise Unquantized("no quantizer follows its curve")
        ends, near = ends_of(x), np.full((x.type.channels, 1), np.clip(0, x.type.low, x.type.high))
        unclamped = replace(x, steps=tuple(step for step in x.steps if step.role == "affine"))
        numbers = np.concatenate([x.slope, ends.ravel(), unclamped.of(near)[:, 0]])
        spacing = 2.0 ** (math.frexp(abs(ends).max())[1] - EXACT_BITS)
        if exact := not (numbers / spacing % 1).any():
            while numbers.any() and not (numbers / spacing % 2).any():
                spacing *= 2
        else:
            self.exact, spacing = False, spacing * 2 ** (EXACT_BITS - FINE_BITS)
        low, high = round(ends.min() / spacing), round(ends.max() / spacing)
        grid = Grid(np.full(len(ends), spacing), np.zeros(len(ends)), low, max(high, low + 1))
        stairs, slopes = staircase_of(x, grid, checked=False)
        name = x.steps[-1].output if x.steps else f"{x.node}_scaled"
        result = self._on_grid(name, stairs.line(slopes, low)[0], x, grid)
        return replace(result, places=x.places, margin=x.margin, gridded=exact and x.gridded)
