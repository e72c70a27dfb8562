"""The numbers that shape a link."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from amaranth.lib.crc import Algorithm

from hw.cost import Cost
from hw.families.portable import Portable
from hw.link.replay import ReplaySpec
from hw.memory import Fabric


@dataclass(frozen=True)
class Vocabulary:
    """The host's commands, the board's markers, and the format's sizes.

    A credit is `credit` plus a count of `credit_bits`, and a window is worth `credits` of them.
    """

    hello: int
    frame: int
    test: int
    weights: int
    result: int
    timed: int
    error: int
    credit: int
    credit_bits: int
    credits: int
    count_septets: int


@dataclass(frozen=True)
class LinkSpec:
    """`identity` is the whole answer to a hello, and both checksums start from `tag`.

    A frame may pause for `2**timeout_bits` cycles. A design whose weights must be loaded has an
    `unloaded_identity`, which it gives until they are, and perhaps `takes_weights` over the link.
    """

    replay: ReplaySpec
    vocabulary: Vocabulary
    identity: bytes
    tag: int
    window: int
    cycles_per_bit: Fraction
    timeout_bits: int
    unloaded_identity: bytes = b""
    takes_weights: bool = False


def checksum(previous: int) -> Any:
    """A circuit for zlib's `crc32(data, previous)`, a bit at a time."""
    start = int(f"{previous ^ 0xFFFFFFFF:032b}"[::-1], 2)
    algorithm = Algorithm(
        crc_width=32, polynomial=0x04C11DB7, initial_crc=start, reflect_input=True,
        reflect_output=True, xor_output=0xFFFFFFFF,
    )  # fmt: skip
    return algorithm(1).create()


def link_cost(word_bits: int, window: int, family: Portable) -> Cost:
    """Of everything around the core but the replay."""
    return Cost(lut=620, ff=260 + 2 * word_bits) + Fabric(family).cost(window, 8, True)
