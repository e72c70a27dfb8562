"""The driver on a real serial device. `tests/hw/test_link.py` has it against the hardware."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sw import golden, protocol, zoo
from sw.errors import InputError, ToolError
from sw.host import Driver, Patience
from sw.model import Model, load_model
from sw.serial_port import SerialPort
from tests.graphs import random_frames, tiny_classifier
from tests.mock_board import mock_board

MODEL = Model(tiny_classifier())
FRAMES = random_frames(np.random.default_rng(0), MODEL.graph.input, 30)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(protocol, "TIMEOUT_SECONDS", 0.15)


def test_the_driver_finds_the_baud_rate_and_classifies():
    with mock_board(MODEL, deaf_bytes=1) as port, Driver.open(MODEL, port) as driver:
        assert driver._port.baud == 2_000_000
        assert np.array_equal(driver.classify(FRAMES), golden.run(MODEL.graph, FRAMES))
        assert driver.classify(FRAMES[:0]).shape == (0, 3, 1, 1)
        test = driver.self_test(FRAMES[3])
    assert np.array_equal(test.output, golden.run(MODEL.graph, FRAMES[3:4])[0])
    assert (test.cycles / test.frames, test.cycles / test.seconds) == pytest.approx((6000, 150e6))


def test_another_model_is_refused_by_its_name():
    with (
        mock_board(load_model(zoo.find_model("q_a2nn_4bit"))) as port,
        pytest.raises(ToolError, match=r"another model, q_a2nn_4bit \(tag d2513af2\)"),
        Driver.open(MODEL, port),
    ):
        pass


def test_a_silent_port_and_a_busy_one_are_told_apart():
    with mock_board(MODEL, deaf_bytes=100) as port:
        with pytest.raises(ToolError, match=r"no board answers .* at 115,200 baud.*flash"):
            Driver.open(MODEL, port, [115_200]).__enter__()
        other = SerialPort(port)
        with pytest.raises(ToolError, match="another program"):
            SerialPort(port)
        other.close()


@pytest.mark.parametrize("chatter", [b"$GPGGA,123519\r\n" * 40, b"\x81" * 500])
def test_a_port_that_never_stops_talking_is_given_up(chatter):
    class Talker:
        def write(self, data): ...
        def read(self, seconds):
            return chatter

    with pytest.raises(ToolError, match="5 times in a row: the port never falls silent"):
        Driver(MODEL, Talker(), Patience(0, 0)).classify(FRAMES)


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (FRAMES[0], "shape"),
        (FRAMES * 1.0, "integers"),
        (FRAMES + 500, "from -96 to 159"),
        (FRAMES.astype(np.int64) + (1 << 32), "from -96 to 159"),
    ],
)
def test_frames_that_the_link_would_mangle_are_refused(frames, cause):
    with pytest.raises(InputError, match=cause):
        Driver(MODEL, None).classify(frames)


@given(
    st.builds(protocol.Identity, *(st.integers(0, (1 << n) - 1) for n in (32, 21, 28, 21, 35))),
    st.data(),
)
def test_an_identity_is_read_back_unless_a_bit_is_flipped(identity, data):
    message = bytearray(identity.message())
    assert protocol.Identity.parse(bytes(message)) == identity
    message[data.draw(st.integers(0, len(message) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    assert protocol.Identity.parse(bytes(message)) is None
