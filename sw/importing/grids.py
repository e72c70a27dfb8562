"""The grid that a value's quantizers put it on, and the staircase that leads there."""

from dataclasses import dataclass, replace

import numpy as np

from sw.importing.values import Unquantized, Value, is_uniform
from sw.staircase import Staircase

MOST_LISTED_CODES = 1 << 10


@dataclass(frozen=True)
class Grid:
    """Each channel's `origin + n * spacing`, for `low <= n <= high`."""

    spacing: np.ndarray
    origin: np.ndarray
    low: int
    high: int

    @classmethod
    def around(cls, ends: np.ndarray, spacing: np.ndarray) -> Grid:
        """From each channel's first and last value. If it can, a real 0 is the integer 0."""
        least = ends.min(1)
        origin = least - spacing * np.rint(least / spacing - 0.25)
        origin *= abs(origin) > 1e-3 * spacing + 2e-7 * abs(least)
        if np.ptp(origin) < 1e-3 * spacing.min():
            origin[:] = origin[0]
        numbers = np.rint((ends - origin[:, None]) / spacing[:, None])
        if abs(numbers).max() >= 1 << 23:
            raise Unquantized("its values need more than 24 bits")
        return cls(spacing, origin, int(numbers.min()), int(max(numbers.max(), numbers.min() + 1)))

    def codes(self, reals: np.ndarray, checked: bool = True) -> np.ndarray:
        numbers = (reals - self.origin[:, None]) / self.spacing[:, None]
        if checked and (abs(numbers - np.rint(numbers)) > 0.01 + 3e-7 * abs(numbers)).any():
            raise Unquantized("its values are not evenly spaced")
        return np.rint(numbers).astype(np.int64) - self.low

    @property
    def is_sign(self) -> bool:
        return (self.low, self.high) == (-1, 0) and np.allclose(2 * self.origin, self.spacing)


def bare_end(x: Value, quantizer: int) -> int:
    """After a quantizer; one that gives integers ends with the node that makes them real again."""
    if x.steps[quantizer].kind != "QuantizeLinear":
        return quantizer + 1
    later = (n for n in range(quantizer, len(x.steps)) if x.steps[n].kind == "DequantizeLinear")
    return next(later, len(x.steps) - 1) + 1


def run_end(x: Value, quantizer: int) -> int:
    """After the last clamp that follows it without a curve between them."""
    end = bare_end(x, quantizer)
    for number in range(end, len(x.steps)):
        if x.steps[number].role == "curve":
            break
        end = number + 1 if x.steps[number].role == "bend" else end
    return end


def spacing_of(x: Value) -> np.ndarray:
    last, *later = x.steps[x.quantizers[-1] :]
    assert last.spacing is not None
    spacing = abs(np.prod([last.spacing, *(step.slope for step in later)], 0))
    return np.where(spacing > 0, spacing, 1)


def ends_of(x: Value) -> np.ndarray:
    return x.of(np.tile([x.type.low, x.type.high], (x.type.channels, 1)))


def staircase_of(x: Value, grid: Grid, checked: bool) -> tuple[Staircase, np.ndarray]:
    """With its slopes. Values that are `checked` must lie on the grid."""
    signs, top = np.where(x.slope < 0, -1, 1), grid.high - grid.low
    stairs = Staircase.of(
        lambda n: grid.codes(x.of(n), checked), top, signs, x.type.low, x.type.high
    )
    return stairs, x.slope / grid.spacing


def straightened(x: Value) -> Value | None:
    """The same node, if the steps change none of its few values but by a gain and an offset."""
    if x.type.top_code >= MOST_LISTED_CODES or not x.type.top_code:
        return None
    integers = x.type.values(np.arange(x.type.top_code + 1))
    reals, spacing = x.of(np.tile(integers, (x.type.channels, 1))), spacing_of(x)
    rises = np.rint(np.diff(reals) / spacing[:, None])
    even = np.allclose(np.diff(reals), rises * spacing[:, None], 0, 1e-3 * spacing.min())
    if not even or np.ptp(rises, 1).any() or not rises.all():
        return None
    gain = rises[:, 0] * spacing / x.type.step
    offset = reals[:, 0] - gain * integers[0]
    offset *= abs(offset) > 1e-3 * spacing
    if abs(rises).max() > 1 and offset.any():
        return None  # It might skip the code of 0, which padding needs.
    return replace(x, gain=gain, offset=0 * gain + offset[0] if is_uniform(offset) else offset)
