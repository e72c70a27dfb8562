"""A conversation with a board: the hello, flow control and both checksums."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Protocol

from sw import protocol
from sw.protocol import Identity

_CREDITS = bytes(range(protocol.CREDIT, protocol.CREDIT + (1 << protocol.CREDIT_BITS)))
_OTHERS = bytes(sorted({*range(256)} - {*_CREDITS}))


class Port(Protocol):
    def write(self, data: bytes) -> None: ...

    def read(self, seconds: float) -> bytes:
        """Whatever has come; nothing only if the line stays silent that long."""
        ...


class LineFault(Exception):
    """The two ends no longer agree. A new `Line` starts afresh."""


def wait_for_silence(port: Port, seconds: float, most: int) -> None:
    while stale := port.read(seconds):
        if (most := most - len(stale)) < 0:
            raise LineFault("the port never falls silent")


class Line:
    """Begins with a hello. It skips at most `stale` bytes that were meant for an earlier host."""

    def __init__(self, port: Port, seconds: float, stale: int):
        self._port, self._inbox, self._outbox = port, bytearray(), bytearray()
        self._sent = self._credits = 0
        self.identity = self._greet(seconds, stale)
        self._our_checksum = self._their_checksum = self.identity.tag

    def _greet(self, seconds: float, stale: int) -> Identity:
        self._port.write(bytes([protocol.HELLO]))
        latest = b""
        while stale >= 0 and (more := self._port.read(seconds)):
            latest, stale = (latest + more)[-protocol.IDENTITY_BYTES :], stale - len(more)
            if identity := Identity.parse(latest):
                return identity
        raise LineFault("its answer makes no sense" if latest else "it does not answer")

    def frame(self, data: bytes) -> bytes:
        """The request for the next frame."""
        self._our_checksum = zlib.crc32(data, self._our_checksum)
        checksum = self._our_checksum.to_bytes(protocol.CHECKSUM_BYTES, "little")
        return bytes([protocol.FRAME]) + data + checksum

    def ask(
        self, requests: Iterable[bytes], marker: int, size: int, seconds: float
    ) -> Iterator[bytes]:
        """Yields each request's answer, and meanwhile sends as far ahead as the board allows."""
        return (self._checked(message, marker) for message in self._pump(requests, size, seconds))

    def load(self, weights: bytes, seconds: float) -> None:
        """Ends this conversation with a hello, whose answer tells that the weights are in."""
        request = bytes([protocol.WEIGHTS]) + weights + bytes([protocol.HELLO])
        (message,) = self._pump([request], protocol.IDENTITY_BYTES, seconds)
        if not ((identity := Identity.parse(message)) and identity.loaded):
            raise LineFault("the weights arrive damaged")

    def _pump(self, requests: Iterable[bytes], size: int, seconds: float) -> Iterator[bytes]:
        waiting, owed, window = iter(requests), 0, self.identity.window
        while True:
            room = window + self._credits * self._credit_bytes - self._sent
            while len(self._outbox) <= room and (request := next(waiting, None)):
                self._outbox += request
                owed += 1
            if not owed:
                return
            if chunk := bytes(self._outbox[:room]):
                self._port.write(chunk)
                self._sent += len(chunk)
                del self._outbox[:room]
            self._receive(seconds)
            while owed and len(self._inbox) >= size:
                yield bytes(self._inbox[:size])
                del self._inbox[:size]
                owed -= 1
            if protocol.ERROR in self._inbox:
                raise LineFault("it gets damaged bytes")

    @property
    def _credit_bytes(self) -> int:
        return self.identity.window // protocol.CREDITS_IN_WINDOW

    def _receive(self, seconds: float) -> None:
        if not (data := self._port.read(seconds)):
            raise LineFault("it stopped answering")
        self._inbox += data.translate(None, _CREDITS)
        for credit in data.translate(None, _OTHERS):
            gained = (credit - protocol.CREDIT - self._credits) % len(_CREDITS)
            self._credits += gained
            if not gained or self._credits * self._credit_bytes > self._sent:
                raise LineFault("its answers arrive damaged")

    def _checked(self, message: bytes, marker: int) -> bytes:
        checksum = protocol.checked(message, self._their_checksum)
        if checksum is None or message[0] != marker:
            damaged = "it gets damaged bytes" if protocol.ERROR in message else None
            raise LineFault(damaged or "its answers arrive damaged")
        self._their_checksum = checksum
        return message
