"""What each standalone processing element computes. `lutloom pe` copies one of these functions.

An input is a list of steps, each a list of the port's fields.
"""

Steps = list[list[int]]


def adder(x: Steps, w: Steps, shift: int = 0) -> list[int]:
    """Each filter's negated L1 distance, after one operand is shifted to the other's scale."""
    lanes, x_shift, w_shift = len(x[0]), max(shift, 0), max(-shift, 0)
    return [
        -sum(
            abs((a << x_shift) - (b << w_shift))
            for inputs, weights in zip(x, w, strict=True)
            for a, b in zip(inputs, weights[first : first + lanes], strict=True)
        )
        for first in range(0, len(w[0]), lanes)
    ]


def xnor(x: Steps, w: Steps) -> list[int]:
    """Each filter's dot product of signs: twice the popcount of the XNORs, less their number."""
    lanes = len(x[0])
    return [
        sum(
            1 if a == b else -1
            for inputs, weights in zip(x, w, strict=True)
            for a, b in zip(inputs, weights[first : first + lanes], strict=True)
        )
        for first in range(0, len(w[0]), lanes)
    ]


def sign_plus(x: Steps, lower: Steps, upper: Steps, sign: Steps) -> list[int]:
    """Each lane's `sign` if its input lies from `lower` to `upper`, and else the opposite."""
    lanes = zip(x[0], lower[0], upper[0], sign[0], strict=True)
    return [bit if least <= value <= most else 1 - bit for value, least, most, bit in lanes]


def depthwise(x: Steps, w: Steps) -> list[int]:
    """Each kernel's sum over its places. A channel's kernels are neighbours."""
    kernels = len(w[0]) // len(x[0])
    return [
        sum(
            inputs[number // kernels] * weights[number]
            for inputs, weights in zip(x, w, strict=True)
        )
        for number in range(len(w[0]))
    ]


def pointwise(x: Steps, w: Steps) -> list[int]:
    """Each filter's dot product over all the channels."""
    lanes = len(x[0])
    return [
        sum(
            a * b
            for inputs, weights in zip(x, w, strict=True)
            for a, b in zip(inputs, weights[first : first + lanes], strict=True)
        )
        for first in range(0, len(w[0]), lanes)
    ]
