"""When a stage takes and gives each pixel, if it works evenly through a frame of a given period.

Times are in cycles from the stage's own start of the frame, and repeat with the period.
"""

from dataclasses import dataclass

import numpy as np

from hw.schedule import Schedule, Sweep

# Cycles from a word's arrival to a step that reads it, from its last read to its being free, from
# a result to its beat, and from that beat to a step that counts on its room.
INLET_DELAY, FREEING_DELAY, OUTLET_DELAY, CLAIM_DELAY = 5, 5, 6, 4


@dataclass(frozen=True)
class Slots:
    """Each pixel of a stream must have passed between `first` and `last`, and takes `pace`.

    Before each, the port is `closed` for some cycles, while padding or unwanted pixels pass inside.
    """

    first: np.ndarray
    last: np.ndarray
    pace: float
    closed: np.ndarray | float = 0

    @property
    def idle(self) -> np.ndarray:
        return np.broadcast_to(self.closed, self.first.shape)

    @property
    def gaps(self) -> np.ndarray:
        return self.pace + self.idle


@dataclass(frozen=True)
class Timetable:
    inlets: list[Slots]
    outlet: Slots


def evenly(count: int, period: int) -> np.ndarray:
    """The ends of `count` equal shares of the period."""
    return np.arange(1, count + 1) * (period / count)


def unhurried(entering: int, leaving: int, period: int) -> Timetable:
    """For a part with so many pixels in and out, whose neighbours simply wait for it."""
    taken, given = evenly(entering, period), evenly(leaving, period)
    return Timetable(
        [Slots(taken - period, taken + period, 1)], Slots(given + 2 * period, given + np.inf, 1)
    )


def no_later(times: np.ndarray, gaps: np.ndarray | float, period: int) -> np.ndarray:
    """The latest times, up to `times`, that each come at least their gap after the one before."""
    places = np.broadcast_to(gaps, times.shape).cumsum()
    spare = times - places
    next_frame = spare.min() + period - places[-1]
    return np.minimum(np.minimum.accumulate(spare[::-1])[::-1], next_frame) + places


def no_earlier(times: np.ndarray, gaps: np.ndarray | float, period: int) -> np.ndarray:
    places = np.broadcast_to(gaps, times.shape).cumsum()
    spare = times - places
    return np.maximum(np.maximum.accumulate(spare), spare.max() - period + places[-1]) + places


def _reached(wanted: np.ndarray, counts: np.ndarray, times: np.ndarray, period: int) -> np.ndarray:
    """When a count reaches `wanted`, if it rises to `counts` at `times` in every frame."""
    frames, rest = np.divmod(wanted - 1, counts[-1])
    return times[np.searchsorted(counts, rest + 1)] + frames * period


def _skipped(chosen: np.ndarray, count: int) -> np.ndarray:
    """How many of a frame's `count` places lie before each chosen one, since the last."""
    return np.diff(chosen, prepend=chosen[-1] - count) - 1


def window_slots(s: Schedule, room: int, period: int) -> Slots:
    """Those of the input of a ring that holds `room` words."""
    sweep, (top, left, _, _), slides = s.sweep, s.sweep.padding, s.one_row
    starts = evenly(sweep.out_height * s.row_groups, period).reshape(-1, s.row_groups)
    starts -= starts[0, 0]
    row, column = np.divmod(np.arange(s.rows * s.columns), s.columns)
    hop, out_row = s.folding.pixels * sweep.stride, (row - sweep.reach[0]) // sweep.stride + 1
    group = ((column - s.group_columns) // hop + 1).clip(0, s.row_groups - 1)
    needed = starts[out_row.clip(0, sweep.out_height - 1), group if slides else 0] - INLET_DELAY
    last = no_later(np.where(row < s.used_rows, needed, np.inf), s.pixel_words, period)

    in_row = group + 1 if s.folding.reading == "strips" else (column + 1) * s.pixel_words
    written = np.minimum(row * s.row_words + in_row, s.used_rows * s.row_words + 1)
    ends = (starts[0] if slides else starts[:, -1]) + s.group_cycles + FREEING_DELAY
    freed = np.arange(1, len(ends) + 1) * s.line_words
    freed[-1] = s.used_rows * s.row_words
    first = no_earlier(_reached(written - room, freed, ends, period), s.pixel_words, period)
    inside = (row >= top) & (row < top + sweep.height)
    inside &= (column >= left) & (column < left + sweep.width)
    closed = _skipped(np.flatnonzero(inside), len(inside)) * s.pixel_words
    return Slots(np.minimum(first, last)[inside], last[inside], s.pixel_words, closed)


def outlet_slots(s: Schedule, depth: int, latency: int, period: int) -> Slots:
    """Those of the output of an outlet that holds `depth` words."""
    sweep, pixels = s.sweep, s.folding.pixels
    nexts = evenly(sweep.out_height * s.row_groups, period)
    row, column = np.divmod(np.arange(sweep.out_height * sweep.out_width), sweep.out_width)
    group = row * s.row_groups + column // pixels
    made = nexts[group] - nexts[0] + s.group_cycles + latency + OUTLET_DELAY + s.out_words - 1
    claimed = np.cumsum(np.bincount(group)) * s.out_words
    crowding = np.arange(len(group)) * s.out_words + 1 + depth - s.group_words - s.surplus_words
    due = _reached(crowding, claimed, nexts, period) - CLAIM_DELAY
    pace = s.out_words
    return Slots(no_earlier(made, pace, period), no_later(due, pace, period), pace)


def pooled_slots(slots: Slots, pool: Sweep, latency: int) -> Slots:
    """A pool on a stream gives a pixel as the last one of its window passes."""
    rows, columns = (
        np.arange(count) * pool.stride + side - 1
        for count, side in zip((pool.out_height, pool.out_width), pool.kernel, strict=True)
    )
    chosen = (rows[:, None] * pool.width + columns).ravel()
    closed = _skipped(chosen, len(slots.first)) * slots.pace
    return Slots(slots.first[chosen] + latency, slots.last[chosen] + latency, slots.pace, closed)
