"""The integer operators: their parameters, and the shape and value range of what they give.

`sw.golden` holds their arithmetic.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field

from sw.errors import InputError
from sw.files import Schema

MAX_KERNEL = 16


@dataclass(frozen=True)
class TensorType:
    """One frame's shape, and bounds that hold on every input."""

    channels: int
    height: int
    width: int
    low: int
    high: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def bits(self) -> int:
        return max(1, (self.high - self.low).bit_length())


def _integers(dimensions: int, bits: int) -> AfterValidator:
    def check(array: np.ndarray) -> np.ndarray:
        if array.ndim != dimensions or array.dtype.kind not in "iu" or array.size == 0:
            raise ValueError(f"must be {dimensions}-D integers, not {array.dtype}{array.shape}")
        if max(-int(array.min()), int(array.max())) >> bits:
            raise ValueError(f"must lie within 2**{bits} of zero")
        return array.astype(np.int64)

    return AfterValidator(check)


Extent = Annotated[int, Field(ge=1, le=MAX_KERNEL)]
Margin = Annotated[int, Field(ge=0, lt=MAX_KERNEL)]
Padding = tuple[Margin, Margin, Margin, Margin]  # Top, left, bottom, right.
Code = Annotated[int, Field(ge=-(1 << 23), le=1 << 23)]


class _Operator(Schema):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    def _expect_channels(self, x: TensorType, **arrays: int) -> None:
        for name, count in arrays.items():
            if count != x.channels:
                raise InputError(f"its {name} are for {count} channels, but it gets {x.channels}")


def _windowed(x: TensorType, kernel: int, stride: int, padding: Padding) -> TensorType:
    height, width = x.height + sum(padding[::2]), x.width + sum(padding[1::2])
    if kernel > min(height, width):
        raise InputError(f"its {kernel}x{kernel} kernel is larger than its {height}x{width} input")
    return replace(x, height=(height - kernel) // stride + 1, width=(width - kernel) // stride + 1)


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
            _windowed(x, kernel, self.stride, self.padding),
            channels=filters, low=-int(farthest.sum(1).max()), high=-int(nearest.sum(1).min()),
        )  # fmt: skip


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
        return replace(x, low=self.low, high=self.low + count)


class Rescale(_Operator):
    """`(x * scale + offset) >> shift`, clamped. The shift rounds down; offsets hold the half."""

    op: Literal["rescale"] = "rescale"
    scales: Annotated[np.ndarray, _integers(1, 20)]
    offsets: Annotated[np.ndarray, _integers(1, 60)]
    shift: int = Field(ge=0, le=32)
    low: Code
    high: Code

    def output(self, x: TensorType) -> TensorType:
        self._expect_channels(x, scales=len(self.scales), offsets=len(self.offsets))
        if self.low >= self.high:
            raise InputError(f"low must be below high, not {self.low} and {self.high}")
        return replace(x, low=self.low, high=self.high)


class MaxPool(_Operator):
    """The largest value in each window. Padding never wins."""

    op: Literal["max_pool"] = "max_pool"
    kernel: Extent
    stride: Extent
    padding: Padding = (0, 0, 0, 0)

    def output(self, x: TensorType) -> TensorType:
        if max(self.padding) >= self.kernel:
            raise InputError(f"its padding must be less than its kernel, not {self.padding}")
        return _windowed(x, self.kernel, self.stride, self.padding)


class GlobalPool(_Operator):
    """Each channel's sum or maximum. An average is a sum, then a requantization."""

    op: Literal["global_pool"] = "global_pool"
    mode: Literal["sum", "max"]

    def output(self, x: TensorType) -> TensorType:
        count = x.pixels if self.mode == "sum" else 1
        return TensorType(x.channels, 1, 1, x.low * count, x.high * count)


Operator = Adder | Threshold | Rescale | MaxPool | GlobalPool
