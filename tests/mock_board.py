"""A board on a pseudo-terminal, written from docs/link.md, for tests of the serial port."""

import os
import pty
import select
import threading
import tty
import zlib
from contextlib import contextmanager, suppress

import numpy as np

from sw import golden, protocol

WINDOW, CLOCK_HZ, TIMED_FRAMES, CYCLES = 512, 25_000_000, 4, 6000


def septets(number, count):
    return bytes(int(number) >> 7 * n & 127 for n in range(count))


class _Board:
    def __init__(self, model, line, deaf_bytes, weights):
        self.weights = weights
        self.model, self.line, self.deaf_bytes, self.stopped = model, line, deaf_bytes, False
        self.tag, self.taken = protocol.model_tag(model), 0

    def take(self, count):
        data = b""
        while len(data) < count:
            if self.stopped:
                raise EOFError
            if select.select([self.line], [], [], 0.01)[0]:
                data += os.read(self.line, 1)
                self.taken += 1
                if self.taken % (WINDOW // 8) == 0:
                    os.write(self.line, bytes([0x80 + self.taken // (WINDOW // 8) % 32]))
        return data

    def answer(self, marker, frame, more=b""):
        tensor, scores = self.model.graph.output, golden.run(self.model.graph, frame[None])[0]
        body = bytes([marker])
        for pixel in scores.reshape(len(scores), -1).T:
            body += b"".join(septets(code, -(-tensor.bits // 7)) for code in tensor.codes(pixel))
            body += septets(pixel.argmax(), 1)
        self.sent = zlib.crc32(body + more, self.sent)
        os.write(self.line, body + more + septets(self.sent, 5))

    def serve(self):
        tensor = self.model.graph.input
        size = tensor.channels * tensor.pixels * tensor.bits
        with suppress(EOFError):
            self.take(self.deaf_bytes)
            while True:
                if (command := self.take(1)) == b"H":
                    self.taken, self.heard, self.sent = 0, self.tag, self.tag
                    timing = tensor.pixels, TIMED_FRAMES, CLOCK_HZ
                    own = protocol.Identity(self.tag, WINDOW, *timing, not self.weights)
                    os.write(self.line, own.message())
                elif command == b"F":
                    self.heard = zlib.crc32(data := self.take(-(-size // 8)), self.heard)
                    assert self.take(4) == self.heard.to_bytes(4, "little")
                    number = int.from_bytes(data, "little")
                    codes = [
                        number >> n & (1 << tensor.bits) - 1 for n in range(0, size, tensor.bits)
                    ]
                    shape = tensor.height, tensor.width, tensor.channels
                    self.answer(
                        0xC2, frame := tensor.values(np.reshape(codes, shape).transpose(2, 0, 1))
                    )
                elif command == b"W" and self.take(len(self.weights)) == self.weights:
                    self.weights = b""
                elif command == b"T":
                    cycles = TIMED_FRAMES * CYCLES
                    self.answer(0xC4, frame, septets(cycles, 6) + septets(cycles // 6, 6))


@contextmanager
def mock_board(model, deaf_bytes=0, weights=b""):
    """Yields its port's name. It ignores its first bytes, as it would those at a wrong rate."""
    line, port = pty.openpty()
    tty.setraw(port)
    board = _Board(model, line, deaf_bytes, weights)
    (thread := threading.Thread(target=board.serve)).start()
    try:
        yield os.ttyname(port)
    finally:
        board.stopped = True
        thread.join()
        os.close(line)
        os.close(port)
