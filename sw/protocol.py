"""The numbers and byte layouts of the host link (docs/link.md)."""

import zlib
from dataclasses import astuple, dataclass
from itertools import pairwise

import numpy as np

from sw.model import Model
from sw.operators import TensorType

VERSION = 1
HELLO, FRAME, TEST, WEIGHTS = b"HFTW"
CREDIT, IDENTITY, UNLOADED, RESULT, TIMED, ERROR = 0x80, 0xC1, 0xD0, 0xC2, 0xC4, 0xC8
CREDIT_BITS, CREDITS_IN_WINDOW = 5, 8
CHECKSUM_BYTES, CHECKSUM_SEPTETS, COUNT_SEPTETS = 4, 5, 6
# A board gives up on a frame after a pause of at most this, and at least half of it.
TIMEOUT_SECONDS = 0.25
# A USB serial port answers within a few milliseconds; the window must last that long.
WINDOW_SECONDS, SMALLEST_WINDOW = 0.005, 512
_IDENTITY_SEPTETS = (5, 3, 4, 3, 5)
IDENTITY_BYTES = 2 + sum(_IDENTITY_SEPTETS) + CHECKSUM_SEPTETS


def model_tag(model: Model) -> int:
    return int.from_bytes(model.fingerprint()[:4], "little")


def window_bytes(baud: int) -> int:
    return max(SMALLEST_WINDOW, 1 << int(baud / 10 * WINDOW_SECONDS).bit_length())


def _septets(number: int, count: int) -> bytes:
    return bytes(number >> 7 * place & 0x7F for place in range(count))


def _numbers(septets: np.ndarray) -> np.ndarray:
    """Of the last axis."""
    return septets @ (1 << 7 * np.arange(septets.shape[-1]))


def _number(septets: bytes) -> int:
    return int(_numbers(np.frombuffer(septets, np.uint8)))


def checked(message: bytes, previous: int) -> int | None:
    """The checksum that the message ends with, if it is the right one."""
    checksum = zlib.crc32(message[:-CHECKSUM_SEPTETS], previous)
    return checksum if message.endswith(_septets(checksum, CHECKSUM_SEPTETS)) else None


@dataclass(frozen=True)
class Identity:
    """What a board says of itself. Its self-test repeats `kept_pixels` and times `timed_frames`."""

    tag: int
    window: int
    kept_pixels: int
    timed_frames: int
    clock_hz: int
    loaded: bool = True

    def message(self) -> bytes:
        fields = b"".join(map(_septets, astuple(self)[:-1], _IDENTITY_SEPTETS, strict=True))
        body = bytes([IDENTITY if self.loaded else UNLOADED, VERSION]) + fields
        return body + _septets(zlib.crc32(body), CHECKSUM_SEPTETS)

    @classmethod
    def parse(cls, message: bytes) -> Identity | None:
        known = bytes([IDENTITY, VERSION]), bytes([UNLOADED, VERSION])
        if message[:2] not in known or checked(message, 0) is None:
            return None
        ends = np.cumsum([2, *_IDENTITY_SEPTETS])
        tag, window, kept, timed, clock = (_number(message[a:b]) for a, b in pairwise(ends))
        return cls(tag, window, kept, timed, clock, message[0] == IDENTITY)


def pack_frame(tensor: TensorType, frame: np.ndarray) -> bytes:
    codes = tensor.codes(frame.transpose(1, 2, 0).ravel())
    bits = (codes[:, None] >> np.arange(tensor.bits, dtype=codes.dtype) & 1).astype(np.uint8)
    return np.packbits(bits, bitorder="little").tobytes()


def frame_bytes(tensor: TensorType) -> int:
    return -(-tensor.channels * tensor.pixels * tensor.bits // 8)


def field_septets(tensor: TensorType) -> tuple[int, int]:
    """Those of a score and of a label."""
    return -(-tensor.bits // 7), max(1, -(-(tensor.channels - 1).bit_length() // 7))


def result_bytes(tensor: TensorType, timed: bool = False) -> int:
    score, label = field_septets(tensor)
    body = tensor.pixels * (tensor.channels * score + label) + timed * 2 * COUNT_SEPTETS
    return 1 + body + CHECKSUM_SEPTETS


def parse_result(tensor: TensorType, message: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The CHW scores, and each pixel's label."""
    body = np.frombuffer(message[1 : result_bytes(tensor) - CHECKSUM_SEPTETS], np.uint8)
    pixels, label = body.reshape(tensor.height, tensor.width, -1), field_septets(tensor)[1]
    codes = _numbers(pixels[..., :-label].reshape(*pixels.shape[:2], tensor.channels, -1))
    return tensor.values(codes.transpose(2, 0, 1)), _numbers(pixels[..., -label:])


def parse_counts(message: bytes) -> tuple[int, int]:
    """A self-test's cycles of the core's clock and of the board's."""
    counts = message[:-CHECKSUM_SEPTETS][-2 * COUNT_SEPTETS :]
    return _number(counts[:COUNT_SEPTETS]), _number(counts[COUNT_SEPTETS:])


def link_fps(model: Model, baud: int) -> float:
    """With ten bit times a byte, both directions at once, and no delay in the host."""
    sent = 1 + frame_bytes(model.graph.input) + CHECKSUM_BYTES
    credits = sent * CREDITS_IN_WINDOW / window_bytes(baud)
    return baud / 10 / max(sent, result_bytes(model.graph.output) + credits)
