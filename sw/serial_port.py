"""A real serial port, and finding the baud rate at which a board answers on it."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import product

import serial

from sw.errors import InputError, ToolError
from sw.line import Line, LineFault
from sw.protocol import TIMEOUT_SECONDS, Identity

# Those of the bundled boards.
USUAL_BAUDS = (3_000_000, 2_000_000, 12_000_000, 115_200)
WRITE_SECONDS = 5
# A board that finds its weights in flash answers only once it has read them.
LONGEST_HELLO_SECONDS = 15
PERMISSION_ADVICE = "join the port's group (`sudo usermod -aG dialout $USER`) and log in again"
_STALE_BYTES = 1 << 12


class SerialPort:
    def __init__(self, name: str):
        try:
            self._serial = serial.Serial(name, write_timeout=WRITE_SECONDS, exclusive=True)
        except (serial.SerialException, ValueError) as error:
            code = getattr(error, "errno", None)
            if code == errno.EACCES:
                raise ToolError(f"you may not use {name}: {PERMISSION_ADVICE}") from None
            if code in (errno.EBUSY, errno.EAGAIN):
                raise ToolError(f"another program is using {name}; close it") from None
            raise InputError(
                f"{name} is no serial port ({error}); `lutloom doctor` lists the ports"
            ) from None
        # An FTDI chip otherwise keeps each credit for 16 ms. Only Linux has this call.
        with suppress(ValueError, NotImplementedError, AttributeError):
            self._serial.set_low_latency_mode(True)

    @property
    def baud(self) -> int:
        return self._serial.baudrate

    def write(self, data: bytes) -> None:
        with self._failing():
            self._serial.write(data)

    def read(self, seconds: float) -> bytes:
        with self._failing():
            if self._serial.timeout != seconds:
                self._serial.timeout = seconds
            return self._serial.read(self._serial.in_waiting or 1)

    def close(self) -> None:
        self._serial.close()

    def find_board(self, bauds: Sequence[int], seconds: float = 2 * TIMEOUT_SECONDS) -> Identity:
        """Leaves the port at the first of `bauds` that gets an answer."""
        # A board that is still busy with an earlier host's frames misses the quick first round.
        waits = 2 * TIMEOUT_SECONDS, min(seconds, LONGEST_HELLO_SECONDS)
        for wait, baud in product(waits, bauds):
            try:
                self._serial.baudrate = baud
            except OSError, ValueError:
                continue
            with suppress(LineFault):
                return Line(self, wait, _STALE_BYTES).identity
        raise ToolError(
            f"no board answers on {self._serial.name} at {' or '.join(f'{n:,}' for n in bauds)}"
            " baud: load its bitstream with `lutloom flash`, check the port with `lutloom doctor`,"
            " and give --board if your board file sets another rate"
        )

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ToolError(f"the serial port {self._serial.name} failed: {error}") from None
