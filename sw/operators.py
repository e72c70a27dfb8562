"""The integer operators: their parameters, and the shape and value range of what they give.

`sw.golden` holds their arithmetic.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field

from sw.errors import InputError
from sw.files import Schema

MAX_KERNEL = 16
MAX_REACH = 256
SLOPE_BITS = 8
SLOPE_UNIT = 1 << SLOPE_BITS


@dataclass(frozen=True)
class TensorType:
    """One frame's shape, and bounds that hold on every input.

    Values are `step` apart, as those of a +1/-1 map are 2 apart. A value's code is its number of
    steps above `low`.
    """

    channels: int
    height: int
    width: int
    low: int
    high: int
    step: int = field(default=1, repr=False)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def top_code(self) -> int:
        return (self.high - self.low) // self.step

    @property
    def bits(self) -> int:
        return max(1, self.top_code.bit_length())

    def codes(self, values: np.ndarray) -> np.ndarray:
        return (values - self.low) // self.step

    def values(self, codes: np.ndarray) -> np.ndarray:
        return codes * self.step + self.low


def _integers(dimensions: int, bits: int) -> AfterValidator:
    def check(array: np.ndarray) -> np.ndarray:
        if array.ndim != dimensions or array.dtype.kind not in "iu" or array.size == 0:
            raise ValueError(f"must be {dimensions}-D integers, not {array.dtype}{array.shape}")
        if max(-int(array.min()), int(array.max())) >> bits:
            raise ValueError(f"must lie within 2**{bits} of zero")
        return array.astype(np.int64)

    return AfterValidator(check)


Extent = Annotated[int, Field(ge=1, le=MAX_KERNEL)]
Factor = Annotated[int, Field(ge=1, le=1024)]
Margin = Annotated[int, Field(ge=0, lt=MAX_REACH)]
Padding = tuple[Margin, Margin, Margin, Margin]  # Top, left, bottom, right.
Code = Annotated[int, Field(ge=-(1 << 23), le=1 << 23)]


class _Operator(Schema):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    def _expect_channels(self, x: TensorType, **arrays: int) -> None:
        for name, count in arrays.items():
            if count != x.channels:
                raise InputError(f"its {name} are for {count} channels, but it gets {x.channels}")


def windowed(
    x: TensorType, kernel: tuple[int, int], stride: int, padding: Padding = (0, 0, 0, 0)
) -> TensorType:
    """`x` with a pixel for each place of the kernel."""
    (rows, columns), (top, left, bottom, right) = kernel, padding
    height, width = x.height + top + bottom, x.width + left + right
    if rows > height or columns > width:
        raise InputError(f"its {rows}x{columns} kernel is larger than its {height}x{width} input")
    return replace(x, height=(height - rows) // stride + 1, width=(width - columns) // stride + 1)


class Adder(_Operator):
    """`-sum |(x << input_shift) - (w << weight_shift)|` over each window, padded with zeros."""

    op: Literal["adder"] = "adder"
    weights: Annotated[np.ndarray, _integers(4, 10)]  # Filter, channel, y, x.
    weight_bits: int = Field(ge=2, le=10)
    stride: Extent = 1
    padding: Padding = (0, 0, 0, 0)
    input_shift: int = Field(0, ge=0, le=16)
    weight_shift: int = Field(0, ge=0, le=16)

    def output(self, x: TensorType) -> TensorType:
        filters, channels, kernel, kernel_width = self.weights.shape
        self._expect_channels(x, weights=channels)
        if kernel != kernel_width or kernel > MAX_KERNEL:
            raise InputError(f"its kernel must be square, up to {MAX_KERNEL}: {self.weights.shape}")
        if np.ptp(self.weights) >> self.weight_bits:
            span = f"{self.weights.min()} to {self.weights.max()}"
            raise InputError(f"its weights span {span}, which is more than {self.weight_bits} bits")
        if self.input_shift and self.weight_shift:
            raise InputError("only one of input_shift and weight_shift may be above 0")
        if any(self.padding) and not x.low <= 0 <= x.high:
            raise InputError(f"it pads with 0, outside its input's range {x.low} to {x.high}")
        w = self.weights.reshape(filters, -1) << self.weight_shift
        low, high = x.low << self.input_shift, x.high << self.input_shift
        farthest, nearest = np.maximum(w - low, high - w), abs(w - w.clip(low, high))
        return replace(
            windowed(x, (kernel, kernel), self.stride, self.padding), step=1,
            channels=filters, low=-int(farthest.sum(1).max()), high=-int(nearest.sum(1).min()),
        )  # fmt: skip


class _Products(_Operator):
    """`sum x * w` over each window. The margins hold `pad_value`."""

    weights: np.ndarray  # Filter, channel, y, x.
    stride: Extent = 1
    padding: Padding = (0, 0, 0, 0)
    pad_value: Code = 0

    def padded(self, x: TensorType) -> TensorType:
        """`x` with steps fine enough to hold the margins too."""
        if not any(self.padding):
            return x
        if not x.low <= self.pad_value <= x.high:
            raise InputError(
                f"it pads with {self.pad_value}, outside its input's range {x.low} to {x.high}"
            )
        return replace(x, step=math.gcd(x.step, self.pad_value - x.low))

    def _sums(self, x: TensorType, dilation: int = 1) -> TensorType:
        filters, _, rows, columns = self.weights.shape
        dense = (rows, columns) == x.shape[1:] and not any(self.padding)
        if max(rows, columns) > (MAX_REACH if dense else MAX_KERNEL):
            raise InputError(f"its kernel may be up to {MAX_KERNEL} a side: {self.weights.shape}")
        x, reach = self.padded(x), ((rows - 1) * dilation + 1, (columns - 1) * dilation + 1)
        sums, sizes = (w.sum((1, 2, 3)).astype(object) for w in (self.weights, abs(self.weights)))
        least = sums * x.low - (sizes - sums) // 2 * (x.high - x.low)
        return replace(
            windowed(x, reach, self.stride, self.padding), channels=filters,
            low=least.min(), high=(least + sizes * (x.high - x.low)).max(),
            step=math.gcd(x.step, *np.diff(least)),
        )  # fmt: skip


class Xnor(_Products):
    """A convolution with weights of 1 and -1."""

    op: Literal["xnor"] = "xnor"
    weights: Annotated[np.ndarray, _integers(4, 1)]

    @property
    def weight_bits(self) -> int:
        return 1

    def output(self, x: TensorType) -> TensorType:
        self._expect_channels(x, weights=self.weights.shape[1])
        if not self.weights.all():
            raise InputError("its weights must be 1 or -1, but one is 0")
        return self._sums(x)


class _IntegerProducts(_Products):
    weights: Annotated[np.ndarray, _integers(4, 16)]
    weight_bits: int = Field(ge=2, le=16)
    dilation: Extent = 1

    def output(self, x: TensorType) -> TensorType:
        if max(~self.weights.min(), self.weights.max()) >> self.weight_bits - 1:
            span = f"{self.weights.min()} to {self.weights.max()}"
            raise InputError(f"its weights span {span}, past {self.weight_bits} signed bits")
        return self._sums(x, self.dilation)


class Multiply(_IntegerProducts):
    """A convolution with signed weights. With a kernel as large as its input, a dense layer."""

    op: Literal["multiply"] = "multiply"

    def output(self, x: TensorType) -> TensorType:
        self._expect_channels(x, weights=self.weights.shape[1])
        return super().output(x)


class Depthwise(_IntegerProducts):
    """Each channel has the same number of filters, which lie together and see it alone."""

    op: Literal["depthwise"] = "depthwise"

    def output(self, x: TensorType) -> TensorType:
        if self.weights.shape[1] != 1 or len(self.weights) % x.channels:
            raise InputError(
                f"its weights must be (a multiple of {x.channels}, 1, y, x),"
                f" not {self.weights.shape}"
            )
        return super().output(x)


class SignPlus(_Operator):
    """The channel's sign where `lower <= x <= upper`, and its opposite elsewhere.

    `x` is first clamped to `-limit` and `limit`, so that a limit of 31 needs 6-bit thresholds.
    """

    op: Literal["sign_plus"] = "sign_plus"
    lower: Annotated[np.ndarray, _integers(1, 48)]
    upper: Annotated[np.ndarray, _integers(1, 48)]
    signs: Annotated[np.ndarray, _integers(1, 1)]
    limit: int | None = Field(None, ge=1, le=1 << 23)

    def output(self, x: TensorType) -> TensorType:
        self._expect_channels(
            x, lower_thresholds=len(self.lower), upper_thresholds=len(self.upper),
            signs=len(self.signs),
        )  # fmt: skip
        if (self.lower > self.upper).any() or not self.signs.all():
            raise InputError("lower must never be above upper, and its signs must be 1 or -1")
        if self.limit and max(-self.lower.min(), self.upper.max()) > self.limit:
            raise InputError(f"its thresholds must lie within its limit of {self.limit}")
        return replace(x, low=-1, high=1, step=2)

    def unlimited(self) -> tuple[np.ndarray, np.ndarray]:
        """`lower` and `upper` for an `x` that is not clamped."""
        far = 1 << 47
        limit = self.limit or far
        lower, upper = self.lower, self.upper
        return np.where(lower > -limit, lower, -far), np.where(upper < limit, upper, far)


class Threshold(_Operator):
    """`low`, plus the number of the channel's thresholds that `sign * x` reaches or passes."""

    op: Literal["threshold"] = "threshold"
    thresholds: Annotated[np.ndarray, _integers(2, 48)]
    signs: Annotated[np.ndarray, _integers(1, 1)]
    low: Code = 0

    def output(self, x: TensorType) -> TensorType:
        self._expect_channels(x, thresholds=len(self.thresholds), signs=len(self.signs))
        if (np.diff(self.thresholds) < 0).any() or not self.signs.all():
            raise InputError("its thresholds must never fall, and its signs must be 1 or -1")
        if (count := self.thresholds.shape[1]) > 255:
            raise InputError(f"it has {count} thresholds a channel; the limit is 255")
        return replace(x, low=self.low, high=self.low + count, step=1)


class _Scaling(_Operator):
    scales: Annotated[np.ndarray, _integers(1, 20)]
    offsets: Annotated[np.ndarray, _integers(1, 60)]
    shift: int = Field(ge=0, le=32)
    low: Code
    high: Code

    def output(self, x: TensorType) -> TensorType:
        self._expect_channels(x, scales=len(self.scales), offsets=len(self.offsets))
        if self.low >= self.high:
            raise InputError(f"low must be below high, not {self.low} and {self.high}")
        return replace(x, low=self.low, high=self.high, step=1)


class Rescale(_Scaling):
    """`(x * scale + offset) >> shift`, clamped. The shift rounds down; offsets hold the half."""

    op: Literal["rescale"] = "rescale"


class EvenRescale(_Scaling):
    """The same, but an odd result of a shift that drops only zeros becomes one less.

    With the half in the offsets, that rounds ties to even.
    """

    op: Literal["even_rescale"] = "even_rescale"
    shift: int = Field(ge=1, le=32)


class LeakyRescale(_Scaling):
    """A rescale, but before the clamp a negative result is multiplied by `slope / SLOPE_UNIT`.

    That product is rounded to the nearest integer, and ties go up.
    """

    op: Literal["leaky_rescale"] = "leaky_rescale"
    slope: int = Field(ge=1, lt=SLOPE_UNIT)


class _Pool(_Operator):
    kernel: Extent | tuple[Extent, Extent]  # A square's side, or a height and a width.
    stride: Extent
    padding: Padding = (0, 0, 0, 0)

    @property
    def window(self) -> tuple[int, int]:
        return (self.kernel, self.kernel) if isinstance(self.kernel, int) else self.kernel

    def output(self, x: TensorType) -> TensorType:
        if any(margin >= side for margin, side in zip(self.padding, self.window * 2, strict=True)):
            raise InputError(f"its padding must be less than its kernel, not {self.padding}")
        return windowed(x, self.window, self.stride, self.padding)


class MaxPool(_Pool):
    """The largest value in each window. Padding never wins."""

    op: Literal["max_pool"] = "max_pool"


class SumPool(_Pool):
    """Each window's sum, padded with zeros. An average is a sum, then a requantization."""

    op: Literal["sum_pool"] = "sum_pool"

    def as_depthwise(self, channels: int) -> Depthwise:
        ones = np.ones((channels, 1, *self.window), np.int64)
        return Depthwise(weights=ones, weight_bits=2, stride=self.stride, padding=self.padding)

    def output(self, x: TensorType) -> TensorType:
        super().output(x)
        return self.as_depthwise(x.channels).output(x)


class Flatten(_Operator):
    """A map's rows end to end, as one row with the same channels."""

    op: Literal["flatten"] = "flatten"

    def output(self, x: TensorType) -> TensorType:
        return replace(x, height=1, width=x.pixels)


class Upsample(_Operator):
    """Each pixel repeated so many times down, and so many across."""

    op: Literal["upsample"] = "upsample"
    factors: tuple[Factor, Factor]

    def output(self, x: TensorType) -> TensorType:
        return replace(x, height=x.height * self.factors[0], width=x.width * self.factors[1])


class ArgMax(_Operator):
    """One channel, with the number of each pixel's largest. Ties go to the lowest."""

    op: Literal["arg_max"] = "arg_max"

    def output(self, x: TensorType) -> TensorType:
        if x.channels < 2:
            raise InputError("its input needs at least 2 channels")
        return TensorType(1, x.height, x.width, 0, x.channels - 1)


class GlobalPool(_Operator):
    """Each channel's sum or maximum. An average is a sum, then a requantization."""

    op: Literal["global_pool"] = "global_pool"
    mode: Literal["sum", "max"]

    def output(self, x: TensorType) -> TensorType:
        count = x.pixels if self.mode == "sum" else 1
        return TensorType(x.channels, 1, 1, x.low * count, x.high * count, x.step)


class Add(_Operator):
    """The sum of two inputs of one shape, whose integers are on one scale."""

    op: Literal["add"] = "add"

    def output(self, *xs: TensorType) -> TensorType:
        if len(xs) != 2 or xs[0].shape != xs[1].shape:
            raise InputError(f"it needs two inputs of one shape, not {[x.shape for x in xs]}")
        a, b = xs
        return replace(a, low=a.low + b.low, high=a.high + b.high, step=math.gcd(a.step, b.step))


class Concat(_Operator):
    """The channels of its inputs in turn, which are of one size and on one scale."""

    op: Literal["concat"] = "concat"

    def output(self, *xs: TensorType) -> TensorType:
        if len(xs) < 2 or len({x.shape[1:] for x in xs}) > 1:
            raise InputError(
                f"it needs two or more inputs of one size, not {[x.shape for x in xs]}"
            )
        low = min(x.low for x in xs)
        return replace(
            xs[0], channels=sum(x.channels for x in xs), low=low, high=max(x.high for x in xs),
            step=math.gcd(*(x.step for x in xs), *(x.low - low for x in xs)),
        )  # fmt: skip


Weighted = Adder | Xnor | Multiply | Depthwise
Stepwise = SignPlus | Threshold
Scaling = Rescale | EvenRescale | LeakyRescale
Join = Add | Concat
Pool = MaxPool | SumPool | GlobalPool
Operator = Weighted | Stepwise | Scaling | Join | Pool | Flatten | Upsample | ArgMax
