"""The host's end of the link: sends frames to a board and checks its answers."""

from typing import Protocol

import numpy as np
import serial

from sw import protocol
from sw.errors import InputError, ToolError
from sw.model import Model

ATTEMPTS = 3
# Well past the time in which a board gives up on a broken frame.
QUIET_SECONDS = 4 * protocol.TIMEOUT_SECONDS
SLOWEST_OPERATIONS_PER_SECOND = 50e6


class Port(Protocol):
    def write(self, data: bytes, /) -> int | None: ...
    def read(self, size: int, /) -> bytes: ...


def open_port(model: Model, name: str, baud: int) -> serial.Serial:
    seconds = QUIET_SECONDS + model.graph.operations_per_frame / SLOWEST_OPERATIONS_PER_SECOND
    try:
        return serial.Serial(name, baud, timeout=seconds, write_timeout=seconds, exclusive=True)
    except (serial.SerialException, ValueError) as error:
        raise InputError(f"--on takes golden, sim or a serial port: {error}") from None


def classify(model: Model, port: Port, frame: np.ndarray) -> np.ndarray:
    """The board's CHW output for one frame of input integers."""
    sent = protocol.request(model, frame)
    for _ in range(ATTEMPTS):
        try:
            reply = _exchange(port, sent, protocol.reply_bytes(model))
        except serial.SerialException as error:
            raise ToolError(f"the serial port failed: {error}") from None
        if (output := protocol.parse_reply(model, sent, reply)) is not None:
            return output
        port.read(1 << 20)  # Waits out the time-out, and drops whatever else comes.
    if reply:
        raise ToolError(
            "the board's answers fail their check: it holds another model, or the line is bad"
        )
    raise ToolError("the board does not answer: load this model's bitstream, and check the port")


def _exchange(port: Port, sent: bytes, reply_bytes: int) -> bytes:
    port.write(sent[: protocol.WINDOW_BYTES])
    for credit in range(len(sent) // protocol.CREDIT_BYTES):
        if port.read(1) != bytes([protocol.CREDIT]):
            return b""
        start = protocol.WINDOW_BYTES + credit * protocol.CREDIT_BYTES
        port.write(sent[start : start + protocol.CREDIT_BYTES])
    return port.read(reply_bytes)
