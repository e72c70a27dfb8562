import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hw.argmax import ArgMax
from hw.streams import Repack, common_lanes
from sim.beats import Layout
from sw.operators import TensorType
from tests.graphs import random_frames
from tests.hw.driver import exchange, words_of

lanes = st.integers(1, 9)


@settings(max_examples=80)
@given(st.integers(1, 13), lanes, lanes, st.sampled_from([0, 0.4]))
def test_repack_keeps_every_channel_and_its_rate(channels, source, sink, stall):
    if source == sink:
        sink += 1
    tensor = TensorType(channels, 3, 4, 0, 7)
    frames = random_frames(np.random.default_rng(0), tensor, 1)
    fed, expected = (words_of(Layout("", tensor, n), frames) for n in (source, sink))
    got, cycles = exchange(Repack(3, channels, source, sink), len(expected), stall, i=fed)
    assert got == expected
    assert stall or cycles[-1] <= 12 * -(-channels // common_lanes(channels, source, sink)) + 2


@given(st.lists(st.lists(st.integers(0, 3), min_size=5, max_size=5), min_size=1, max_size=4))
def test_argmax_gives_ties_to_the_lowest_class(pixels):
    scores = [score for pixel in pixels for score in pixel]
    got, _ = exchange(ArgMax(2, 5), len(scores), 0.3, i=scores)
    assert [word & 3 for word in got] == scores
    assert [word >> 2 for word in got[4::5]] == [pixel.index(max(pixel)) for pixel in pixels]


def test_argmax_is_on_time():
    _, cycles = exchange(ArgMax(4, 3), 6, i=[1, 2, 3, 3, 2, 1])
    assert cycles == [ArgMax.latency + n for n in range(6)]
