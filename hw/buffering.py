"""Finds the FIFOs that let stages keep to their timetables.

Each stage is placed as early as its inputs allow, and a stream gets room for every pixel that must
leave its source before its sink can take it. That gives one way for the core to run at its period.
Since a stage that runs early never delays another, the real core is no slower, and cannot deadlock.
"""

from collections.abc import Sequence

import numpy as np

from hw.fifo import FIFO_LATENCY
from hw.timetable import Slots, evenly, no_earlier, no_later

TOLERANCE = 0.5  # Times are sums of fractions of a cycle.
SPARE_PIXELS = 2


class Branch:
    """A reader of a stream, with its `slots`, behind a width converter that takes `pace` a pixel.

    `before` and `after` are the pixels that FIFOs on each side of the converter must hold. A
    `rushed` reader needs each pixel sooner than the converter could make it.
    """

    def __init__(self, sink: int, slots: Slots, pace: int, period: int, rushed: bool = False):
        self.sink, self.pace, self.before, self.after = sink, max(slots.pace, pace), 0, 0
        if rushed or (self.pace + slots.idle).sum() > period + TOLERANCE:
            # The converter has no time to stand still while the reader does something else.
            last = evenly(len(slots.last), period)
            last += (slots.last - FIFO_LATENCY - last).min()
            first = last - SPARE_PIXELS * period / len(last)
            taken = no_earlier(np.maximum(last + FIFO_LATENCY, slots.first), slots.gaps, period)
            self.after, slots = _most_waiting(first, taken, period), Slots(first, last, self.pace)
        self.slots, self.gaps = slots, self.pace + slots.idle


def size_fifos(sources: Sequence[Slots], readers: Sequence[Sequence[Branch]], period: int) -> None:
    """`readers[n]` take the stream `sources[n]`, which comes after the streams that it needs.

    A branch's `sink` is the number of the source that it feeds, or one past the last.
    """
    growing = True
    while growing:  # A FIFO delays its branch, which may call for one elsewhere.
        offsets = np.full(len(sources) + 1, -np.inf)
        offsets[0] = 0
        streams = [_Stream(*pair, period) for pair in zip(sources, readers, strict=True)]
        for number, stream in enumerate(streams):
            stream.place_sinks(offsets[number], offsets)
        growing = sum(stream.size(offsets - offsets[n]) for n, stream in enumerate(streams)) > 0


class _Stream:
    """Branches without a FIFO move in step with the source, at the pace of the slowest."""

    def __init__(self, source: Slots, branches: Sequence[Branch], period: int):
        self._source, self._branches, self._period = source, branches, period
        while True:
            direct = [branch for branch in branches if not branch.before]
            self._pace = max([source.pace, *(branch.pace for branch in direct)])
            self._gaps = self._pace + np.max([source.idle, *(b.slots.idle for b in direct)], axis=0)
            self._ready = self._slowed(source, self._pace, self._gaps)
            late = (self._ready > source.last + TOLERANCE).any()
            slowing = [b for b in direct if (b.gaps > source.pace + TOLERANCE).any()]
            if not slowing or not (late or self._gaps.sum() > period + TOLERANCE):
                return
            max(slowing, key=lambda branch: branch.gaps.sum()).before = 1

    def _slowed(self, slots: Slots, pace: float, gaps: np.ndarray) -> np.ndarray:
        return no_earlier(slots.first + (pace - slots.pace), gaps, self._period)

    def _deadlines(self, branch: Branch) -> np.ndarray:
        """For leaving the source, by the sink's clock."""
        lag = FIFO_LATENCY + max(0, branch.pace - self._pace) if branch.before else 0
        return no_later(branch.slots.last, branch.gaps, self._period) - lag

    def place_sinks(self, own: float, offsets: np.ndarray) -> None:
        for branch in self._branches:
            late = (own + self._ready - self._deadlines(branch)).max()
            offsets[branch.sink] = max(offsets[branch.sink], late)

    def size(self, offsets: np.ndarray) -> int:
        """Returns the number of branches that turn out to need a FIFO."""
        period, added = self._period, 0
        deadlines = [offsets[branch.sink] + self._deadlines(branch) for branch in self._branches]
        leaving = no_later(np.min([self._source.last, *deadlines], axis=0), self._gaps, period)
        leaving = np.maximum(leaving, self._ready)
        for branch in self._branches:
            rate = (branch.pace, branch.gaps) if branch.before else (self._pace, self._gaps)
            entering = offsets[branch.sink] + self._slowed(branch.slots, *rate)
            if branch.before:
                taken = no_earlier(np.maximum(leaving + FIFO_LATENCY, entering), rate[1], period)
                branch.before = _most_waiting(leaving, taken, period)
            elif (entering > leaving + TOLERANCE).any():
                branch.before, added = 1, added + 1
        return added


def _most_waiting(arrivals: np.ndarray, departures: np.ndarray, period: int) -> int:
    """With one more, which may be on its way in."""
    frames, rest = np.divmod(arrivals - departures[0], period)
    gone = frames * len(departures) + np.searchsorted(departures - departures[0], rest, "right")
    return int((np.arange(1, len(arrivals) + 1) - gone).max()) + 1
