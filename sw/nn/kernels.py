"""Numba kernels of the adder layer, on padded NHWC maps. No unfolded map is ever held.

One kernel row of a window is a contiguous run of `kernel * channels` elements. The vectorized
axis (filters forward, channels backward) is padded to whole blocks, so no loop has a remainder.
"""

import numba
import numpy as np

from sw.nn.vectors import (
    LANES,
    Vector,
    add,
    load,
    maximum,
    minimum,
    multiply,
    spread,
    store,
    subtract,
)

BLOCK = 2 * LANES

_inline = numba.njit(inline="always")
_kernel = numba.njit(parallel=True, cache=True)


@_inline
def _window(maps: np.ndarray, out: np.ndarray, stride: int, n: int, pixel: int) -> int:
    """The flat index in `maps` of the window behind one output pixel."""
    y, x = divmod(pixel, out.shape[2])
    return ((n * maps.shape[1] + y * stride) * maps.shape[2] + x * stride) * maps.shape[3]


@_inline
def _clip(x: Vector, low: Vector, high: Vector) -> Vector:
    return maximum(minimum(x, high), low)


@_inline
def _add_block(out: np.ndarray, at: int, low: Vector, high: Vector) -> None:
    store(out, at, add(load(out, at), low))
    store(out, at + LANES, add(load(out, at + LANES), high))


@_kernel
def distances(maps: np.ndarray, weights: np.ndarray, stride: int, out: np.ndarray) -> None:
    """Fills `out` (N, H, W, filters) with `-sum |x - w|`; weights are (rows, run, filters)."""
    rows, run, filters = weights.shape
    pixels, pitch = out.shape[1] * out.shape[2], maps.shape[2] * maps.shape[3]
    # 2 min(x, w) - x - w takes two instructions a tap, where |x - w| takes three.
    start = np.zeros(filters, weights.dtype)
    for tap in range(rows * run):
        for f in range(filters):
            start[f] -= weights[tap // run, tap % run, f] / 2
    for n in numba.prange(len(out)):
        zeros = np.zeros(LANES, maps.dtype)
        for p in range(0, pixels, 4):
            group = p, min(p + 1, pixels - 1), min(p + 2, pixels - 1), min(p + 3, pixels - 1)
            a, b = _window(maps, out, stride, n, p), _window(maps, out, stride, n, group[1])
            c, d = _window(maps, out, stride, n, group[2]), _window(maps, out, stride, n, group[3])
            sum_a = sum_b = sum_c = sum_d = load(zeros, 0)
            for y in range(rows):
                for tap in range(y * pitch, y * pitch + run):
                    sum_a, sum_b = (
                        add(sum_a, spread(maps, a + tap)),
                        add(sum_b, spread(maps, b + tap)),
                    )
                    sum_c, sum_d = (
                        add(sum_c, spread(maps, c + tap)),
                        add(sum_d, spread(maps, d + tap)),
                    )
            for f in range(0, filters, BLOCK):
                a0 = b0 = c0 = d0 = load(start, f)
                a1 = b1 = c1 = d1 = load(start, f + LANES)
                at = f
                for y in range(rows):
                    for tap in range(y * pitch, y * pitch + run):
                        w0, w1 = load(weights, at), load(weights, at + LANES)
                        at += filters
                        x = spread(maps, a + tap)
                        a0, a1 = add(a0, minimum(x, w0)), add(a1, minimum(x, w1))
                        x = spread(maps, b + tap)
                        b0, b1 = add(b0, minimum(x, w0)), add(b1, minimum(x, w1))
                        x = spread(maps, c + tap)
                        c0, c1 = add(c0, minimum(x, w0)), add(c1, minimum(x, w1))
                        x = spread(maps, d + tap)
                        d0, d1 = add(d0, minimum(x, w0)), add(d1, minimum(x, w1))
                results = (a0, a1, sum_a), (b0, b1, sum_b), (c0, c1, sum_c), (d0, d1, sum_d)
                for k in range(4):
                    low, high, total = results[k]
                    at = (n * pixels + group[k]) * filters + f
                    store(out, at, subtract(add(low, low), total))
                    store(out, at + LANES, subtract(add(high, high), total))


@_kernel
def input_gradients(
    maps: np.ndarray, weights: np.ndarray, grads: np.ndarray, stride: int, out: np.ndarray
) -> None:
    """Adds `grad * hardtanh(w - x)`, the paper's Eq. 4, to `out`, which is shaped as `maps`.

    Channels are padded to whole blocks; weights are (rows, blocks of a run, filters, BLOCK).
    """
    rows, blocks, filters, _ = weights.shape
    pixels, pitch = grads.shape[1] * grads.shape[2], maps.shape[2] * maps.shape[3]
    for n in numba.prange(len(grads)):
        constants = np.array((0, 1, -1), maps.dtype)
        zero, one, minus_one = spread(constants, 0), spread(constants, 1), spread(constants, 2)
        for p in range(0, pixels, 2):
            q = min(p + 1, pixels - 1)
            a, b = _window(maps, grads, stride, n, p), _window(maps, grads, stride, n, q)
            gains_a, gains_b = (n * pixels + p) * filters, (n * pixels + q) * filters
            for block in range(rows * blocks):
                tap = block // blocks * pitch + block % blocks * BLOCK
                xa0, xa1 = load(maps, a + tap), load(maps, a + tap + LANES)
                xb0, xb1 = load(maps, b + tap), load(maps, b + tap + LANES)
                a0 = a1 = b0 = b1 = zero
                for f in range(filters):
                    at = (block * filters + f) * BLOCK
                    w0, w1 = load(weights, at), load(weights, at + LANES)
                    g = spread(grads, gains_a + f)
                    a0 = add(a0, multiply(g, _clip(subtract(w0, xa0), minus_one, one)))
                    a1 = add(a1, multiply(g, _clip(subtract(w1, xa1), minus_one, one)))
                    g = spread(grads, gains_b + f)
                    b0 = add(b0, multiply(g, _clip(subtract(w0, xb0), minus_one, one)))
                    b1 = add(b1, multiply(g, _clip(subtract(w1, xb1), minus_one, one)))
                _add_block(out, a + tap, a0, a1)
                if q > p:
                    _add_block(out, b + tap, b0, b1)
