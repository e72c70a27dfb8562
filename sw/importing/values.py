"""What stands for an ONNX tensor while a file is translated."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sw.errors import InputError
from sw.importing.source import Call
from sw.operators import TensorType

MARGIN = -1
Role = Literal["affine", "bend", "curve", "quantizer"]


class Unquantized(InputError):
    """Real values stand where integers are needed."""


class UnquantizedWeights(Unquantized):
    pass


@dataclass(frozen=True, eq=False)
class Step:
    """An elementwise node, which gives the tensor `output` whose values lie at `places`.

    `call` takes a row of values for each channel, and is monotonic. Away from any clamp, they grow
    by `slope`; a quantizer's lie `spacing` apart. A `bend` is a clamp, and a `curve` is any other
    function. Steps that compute the same have one `key`.
    """

    call: Call
    kind: str
    role: Role
    slope: np.ndarray
    spacing: np.ndarray | None
    key: bytes
    output: str
    places: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                return self.call(np.ascontiguousarray(rows[None]))[0][0]
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise InputError(f"the node that gives {self.output!r} fails: {error}") from None


@dataclass(frozen=True, eq=False)
class Value:
    """The graph's `node` times each channel's `gain` plus its `offset`, and then the `steps`.

    `places` has the tensor's shape, and each element's place among the node's CHW values; in a
    `MARGIN`, a channel has its `margin`. It is `gridded` if a quantizer made the node.
    """

    node: str
    type: TensorType
    gain: np.ndarray
    offset: np.ndarray
    places: np.ndarray
    steps: tuple[Step, ...] = ()
    margin: np.ndarray | None = None
    gridded: bool = False

    @property
    def slope(self) -> np.ndarray:
        return np.prod([self.gain, *(step.slope for step in self.steps)], 0)

    @property
    def quantizers(self) -> list[int]:
        """Their places among the steps."""
        return [n for n, step in enumerate(self.steps) if step.role == "quantizer"]

    @property
    def sample(self) -> np.ndarray:
        """A value of each channel, in the type that the source has here."""
        return self._stepped(np.zeros((self.type.channels, 1)))

    def through(self, count: int) -> Value:
        return replace(self, steps=self.steps[:count])

    def then(self, step: Step) -> Value:
        margin = None if self.margin is None else step(self.margin)
        return replace(self, steps=(*self.steps, step), places=step.places, margin=margin)

    def of(self, integers: np.ndarray) -> np.ndarray:
        """As the source computes them, for a row of the node's values in each channel."""
        return self.after_steps(self.gain[:, None] * integers + self.offset[:, None])

    def after_steps(self, reals: np.ndarray) -> np.ndarray:
        return self._stepped(reals).astype(np.float64)

    def _stepped(self, reals: np.ndarray) -> np.ndarray:
        rows = reals.astype(np.float32)
        for step in self.steps:
            rows = step(rows)
        return rows

    def by_channel(self, constant: np.ndarray) -> np.ndarray:
        """That of each channel, out of one that is broadcast over the tensor."""
        inside = self.places != MARGIN
        channels = self.places[inside] // self.type.pixels
        spread = np.broadcast_to(constant, self.places.shape)[inside]
        own = np.zeros(self.type.channels, constant.dtype)
        own[channels] = spread
        if not np.array_equal(own[channels], spread):
            raise InputError("its constants must be the same all over a channel")
        return own


def in_order(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(np.prod(shape)).reshape(shape)


def is_uniform(array: np.ndarray) -> bool:
    return bool(np.ptp(array) <= 1e-6 * abs(array).max())
