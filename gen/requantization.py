"""From the graph's requantizing operators to the circuits that compute them in a stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from hw.epilogue.base import Requantizer
from hw.epilogue.dsp_rescale import DspRescale
from hw.epilogue.rescale import Rescale
from hw.epilogue.scaling import Leak
from hw.epilogue.thresholds import Thresholds
from hw.families.portable import Portable
from hw.pe.sign_plus import SignPlus
from sw import operators as ops

Requantizing = ops.Stepwise | ops.Scaling


@dataclass(frozen=True)
class Results:
    """An array's result `r`, which lies in `span`, stands for `r * step + bias[channel]`."""

    span: range
    bias: np.ndarray
    step: int = 1

    def least_reaching(self, values: np.ndarray) -> np.ndarray:
        """The least result that stands for at least each of a channel's `values`."""
        return -((self.bias[:, None] - values) // self.step)


@dataclass(frozen=True)
class Norm:
    """`op`, of values that are `bias` above the numbers that the hardware has."""

    op: ops.Threshold | ops.Scaling
    bias: np.ndarray
    top: int

    @property
    def uniform(self) -> bool:
        arrays = [self.bias, *(value for _, value in self.op if isinstance(value, np.ndarray))]
        return all((array == array[0]).all() for array in arrays)


def as_codes(tensor: ops.TensorType, results: Results) -> Requantizer:
    """The values themselves, as codes of `tensor`."""
    scales = np.full_like(results.bias, results.step // tensor.step)
    return Rescale(scales, tensor.codes(results.bias), 0, tensor.top_code, results.span)


def lower_requantization(
    op: Requantizing, results: Results, *, rising: bool = False, dsps: Portable | None = None
) -> tuple[Requantizer, np.ndarray | None]:
    """A circuit, and each channel's table from its codes to those of `op`, if they differ.

    With `rising`, the circuit's code for a stepwise `op` never falls as the result rises. A scale
    goes into the DSPs of the family `dsps`, or else into shifts and adds.
    """
    if isinstance(op, ops.Scaling):
        return lower_scalings([op], results, dsps), None
    if isinstance(op, ops.SignPlus):
        lower, upper = op.unlimited()
        lower, beyond = results.least_reaching(np.stack([lower, upper + 1], 1)).T
        comparator = SignPlus(lower, beyond - 1, op.signs > 0, results.span)
        return comparator, _unless_plain(comparator.signs)
    falling = op.signs[:, None] < 0
    # Minus a value reaches t until the value reaches 1 - t.
    edges = results.least_reaching(np.where(falling, 1 - op.thresholds, op.thresholds))
    if not rising:
        return Thresholds(np.where(falling, 1 - edges, edges), falling[:, 0], results.span), None
    codes = np.arange(edges.shape[1] + 1)
    search = Thresholds(np.sort(edges), np.zeros(len(edges), bool), results.span)
    return search, _unless_plain(np.where(falling, codes[::-1], codes))


def lower_scalings(
    scalings: Sequence[ops.Scaling], results: Results, dsps: Portable | None
) -> Requantizer:
    """One circuit for the channels of each in turn. They must have one span of codes, and the
    leaky ones one slope and one lowest value."""
    sizes = [len(op.scales) for op in scalings]
    straight, leak = [not isinstance(op, ops.LeakyRescale) for op in scalings], None
    if leaky := next((op for op in scalings if isinstance(op, ops.LeakyRescale)), None):
        leak = Leak(Fraction(leaky.slope, ops.SLOPE_UNIT), leaky.low, np.repeat(straight, sizes))
    scales = np.concatenate([op.scales for op in scalings])
    offsets = np.concatenate(
        [op.offsets + ((leak.low if leak else 0) - op.low << op.shift) for op in scalings]
    )
    shifts = np.repeat(_common_shifts(scalings, results.step, dsps), sizes)
    raised = shifts - np.repeat([op.shift for op in scalings], sizes)
    ties = scalings[0].low % 2 if isinstance(scalings[0], ops.EvenRescale) else None
    line = (
        scales * results.step << raised, offsets + scales * results.bias << raised, shifts,
        scalings[0].high - scalings[0].low, results.span, leak, ties,
    )  # fmt: skip
    return DspRescale(*line, family=dsps) if dsps else Rescale(*line)


def table_after(scaling: ops.Operator, op: ops.Operator) -> np.ndarray | None:
    """`op`'s code for each of `scaling`'s, if one small table serves all channels."""
    if not (isinstance(scaling, ops.Scaling) and isinstance(op, ops.Threshold)):
        return None
    if scaling.high - scaling.low > 255 or np.ptp(op.thresholds, 0).any() or np.ptp(op.signs):
        return None
    values = op.signs[0] * np.arange(scaling.low, scaling.high + 1)
    table = np.searchsorted(op.thresholds[0], values, "right")
    return table if table.max() == op.thresholds.shape[1] else None


def spare_dsp_bits(op: ops.Scaling, step: int, family: Portable) -> int:
    """Negative if its scales, for inputs of that `step`, are too wide for a DSP."""
    return family.multiplier_bits - 1 - (int(abs(op.scales).max()) * step).bit_length()


def _common_shifts(scalings: Sequence[ops.Scaling], step: int, dsps: Portable | None) -> list[int]:
    """Each takes on a larger shift than its own, for as long as its scales still fit."""
    shifts, common = [op.shift for op in scalings], max(op.shift for op in scalings)
    for number in np.argsort(shifts)[::-1]:
        op = scalings[number]
        if dsps and common - op.shift > spare_dsp_bits(op, step, dsps):
            common = op.shift
        shifts[number] = common
    return shifts


def can_share(norms: Sequence[Norm]) -> bool:
    leaks = {(n.op.slope, n.op.low) for n in norms if isinstance(n.op, ops.LeakyRescale)}
    searches = any(isinstance(norm.op, ops.Threshold) for norm in norms)
    even = any(isinstance(norm.op, ops.EvenRescale) for norm in norms)
    return not even and len({norm.top for norm in norms}) <= 1 and len(leaks) + searches <= 1


def shared_requantizer(norms: Sequence[Norm], span: range, dsps: Portable | None) -> Requantizer:
    """Its channels are those of each of `norms` in turn, and its codes count from 0."""
    results = Results(span, np.concatenate([norm.bias for norm in norms]))
    scalings = [norm.op for norm in norms if isinstance(norm.op, ops.Scaling)]
    if len(scalings) == len(norms):
        fitting = dsps and all(spare_dsp_bits(op, 1, dsps) >= 0 for op in scalings)
        return lower_scalings(scalings, results, dsps if fitting else None)
    thresholds, signs = map(np.concatenate, zip(*(_thresholds(n.op) for n in norms), strict=True))
    op = ops.Threshold.model_construct(thresholds=thresholds, signs=signs)
    return lower_requantization(op, results)[0]


def _thresholds(op: ops.Threshold | ops.Scaling) -> tuple[np.ndarray, np.ndarray]:
    """A scale reaches each of its codes at some value, or always, or never."""
    if isinstance(op, ops.Threshold):
        return op.thresholds, op.signs
    needed = (np.arange(op.low + 1, op.high + 1) << op.shift) - op.offsets[:, None]
    least = -(-needed // np.maximum(abs(op.scales), 1)[:, None])
    far = np.where(needed > 0, 1 << 47, -(1 << 47))
    return np.where(op.scales[:, None] == 0, far, least), np.where(op.scales < 0, -1, 1)


def _unless_plain(tables: np.ndarray) -> np.ndarray | None:
    return None if (tables == np.arange(tables.shape[1])).all() else tables
