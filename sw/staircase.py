"""Finds the integer operator that equals a step function of each channel's sums."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sw.operators import EvenRescale, Rescale, Scaling, SignPlus, Threshold

MOST_THRESHOLDS, MOST_CHEAP_THRESHOLDS = 255, 15
# A finer staircase is fitted at so many of its steps.
MOST_LEVELS = 1024
# The last fits a DSP. Fewer bits are tried first, for hardware that shifts and adds.
SCALE_BITS = 4, 8, 12, 17
_FAR = 1 << 59


def spare_bits(scales: np.ndarray, most: int) -> int:
    """The low bits that are 0 in every scale, up to `most`; a shift can drop them."""
    return next((bit for bit in range(most) if (scales >> bit & 1).any()), most)


@dataclass(frozen=True)
class Staircase:
    """A channel's code is at least `levels[k]` once `sign * x` reaches its `edges[k]`.

    Codes run from 0 to `top`, and `sign * x` between a channel's two `ends`.
    """

    top: int
    levels: np.ndarray
    edges: np.ndarray
    signs: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(
        cls, codes: Callable[[np.ndarray], np.ndarray], top: int, signs: np.ndarray, low: int,
        high: int, every_level: bool = False,
    ) -> Staircase:  # fmt: skip
        """Bisects `codes` itself, so that no rounding can put an edge one step off.

        It takes and gives a row for each channel, and never falls as `sign * x` rises.
        """
        levels = np.arange(1, top + 1)
        if top > MOST_LEVELS and not every_level:  # In pairs, since ties may go either way.
            firsts = np.linspace(1, top - 1, MOST_LEVELS // 2).astype(np.int64)
            levels = np.unique([firsts, firsts + 1])
        ends = np.where(signs[:, None] < 0, [-high, -low], [low, high])
        below = ends[:, :1].repeat(len(levels), 1) - 1
        reached = below + (high - low + 2)
        while (unsettled := reached - below > 1).any():
            middle = (below + reached) // 2
            enough = codes((signs[:, None] * middle).clip(low, high)) >= levels
            reached = np.where(unsettled & enough, middle, reached)
            below = np.where(unsettled & ~enough, middle, below)
        return cls(top, levels, reached, signs, ends)

    def thresholds(self, low: int) -> Threshold:
        return Threshold(thresholds=self.edges, signs=self.signs, low=low)

    def sign(self) -> SignPlus:
        """For two codes, which become -1 and 1."""
        edge = self.edges[:, 0]
        lower = np.where(self.signs < 0, 1 - edge, edge)
        return SignPlus(lower=lower, upper=0 * lower + (1 << 47), signs=self.signs, limit=None)

    def cheap_operator(
        self, slopes: np.ndarray, low: int, either_tie: bool = True
    ) -> Threshold | Scaling | None:
        """An exact one, if any is cheap. `slopes` are the codes that a unit of `x` is worth."""
        line, miss = self.line(slopes, low, either_tie)
        shifts_only = not (abs(line.scales) & abs(line.scales) - 1).any()
        if self.top <= MOST_CHEAP_THRESHOLDS and (miss or not shifts_only):
            return self.thresholds(low)
        return None if miss else line

    def line(self, slopes: np.ndarray, low: int, either_tie: bool = True) -> tuple[Scaling, float]:
        """The simplest exact scale, or else the nearest and how far it is off, in steps.

        With `either_tie`, its own `low` is one more if ties go to the odd values.
        """
        tries = [(bits, even) for bits in SCALE_BITS for even in (None, 0, 1)[: 2 + either_tie]]
        for bits, even in tries:
            line, miss, _ = self._line(abs(slopes), low + (even or 0), bits, even is not None)
            if not miss:
                return line, miss
        # A source's float errors scatter the ties of an average, but most still go to even.
        up, to_even = (self._line(abs(slopes), low, SCALE_BITS[-1], even) for even in (False, True))
        return (to_even if 2 * to_even[2] < up[2] and to_even[1] <= 2 * up[1] else up)[:2]

    def _line(
        self, slopes: np.ndarray, low: int, bits: int, even: bool
    ) -> tuple[Scaling, float, int]:
        """With its greatest miss, and the number of edges that it misses."""
        shift = min(max(bits - math.frexp(slopes.max() * (1 + 2.0**-bits))[1], even), 32)
        scales = np.rint(np.ldexp(slopes, shift)).astype(np.int64).clip(max=(1 << 20) - 1)
        spare = spare_bits(scales, shift - even)
        scales, shift = scales >> spare, shift - spare
        values = low + self.levels
        # The least offset with which each edge reaches its level. The sum before it must not.
        needed = (values << shift) + even * (values & 1) - scales[:, None] * self.edges
        least = np.where(self.edges <= self.ends[:, 1:], needed, -_FAR).max(1)
        most = np.where(self.edges > self.ends[:, :1], needed + scales[:, None] - 1, _FAR).min(1)
        least, most = np.where(least == -_FAR, most, least), np.where(most == _FAR, least, most)
        offsets = (least + most + 1) // 2
        if even:
            offsets = np.where(least > most, np.median(needed, 1).astype(np.int64), offsets)
        line = (EvenRescale if even else Rescale)(
            scales=scales * self.signs, offsets=offsets, shift=shift, low=low, high=low + self.top
        )
        inside = (self.edges > self.ends[:, :1]) & (self.edges <= self.ends[:, 1:])
        wrong = (needed > offsets[:, None]) | (needed + scales[:, None] <= offsets[:, None])
        miss = max(0, int((least - offsets).max()), int((offsets - most).max()))
        return line, miss / (1 << shift), int((wrong & inside).sum())
