"""Numba kernels of the adder layer, on padded NHWC maps. No unfolded map is ever held.

One kernel row of a window is a contiguous run of `kernel * channels` elements. The vectorized
axis (filters forward, the run backward) is padded to whole blocks, so no loop has a remainder.
"""

import numba
import numpy as np

from sw.nn.vectors import WIDE_LANES as LANES
from sw.nn.vectors import Vector, add, maximum, minimum, multiply, store, subtract
from sw.nn.vectors import load_wide as load
from sw.nn.vectors import spread_wide as spread

BLOCK = 2 * LANES

_inline = numba.njit(inline="always")
_kernel = numba.njit(parallel=True, cache=True)


@_inline
def _window(maps: np.ndarray, out: np.ndarray, stride: int, n: int, pixel: int) -> int:
    """The flat index in `maps` of the window behind one output pixel."""
    y, x = divmod(pixel, out.shape[2])
    return ((n * maps.shape[1] + y * stride) * maps.shape[2] + x * stride) * maps.shape[3]


@_inline
def _clip(x: Vector, bounds: tuple[Vector, Vector]) -> Vector:
    return maximum(minimum(x, bounds[1]), bounds[0])


@_inline
def _around(x: Vector, radius: Vector) -> tuple[Vector, Vector]:
    return subtract(x, radius), add(x, radius)


@_inline
def _add_block(
    out: np.ndarray, at: int, low: Vector, high: Vector, used: np.ndarray, tap: int
) -> None:
    store(out, at, add(load(out, at), multiply(low, load(used, tap))))
    store(out, at + LANES, add(load(out, at + LANES), multiply(high, load(used, tap + LANES))))


@numba.njit(fastmath=True, cache=True)
def _window_sums(
    image: np.ndarray, kernel: int, stride: int, width: int, pixels: int
) -> np.ndarray:
    by_pixel = _negated_sums(image.reshape(-1, image.shape[2])).reshape(image.shape[:2])
    sums = np.zeros(pixels, image.dtype)
    for pixel in range(pixels):
        top, left = pixel // width * stride, pixel % width * stride
        for y, x in np.ndindex(kernel, kernel):
            sums[pixel] -= by_pixel[top + y, left + x]
    return sums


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
        sums = _window_sums(maps[n], rows, stride, out.shape[2], pixels)
        for p in range(0, pixels, 4):
            group = p, min(p + 1, pixels - 1), min(p + 2, pixels - 1), min(p + 3, pixels - 1)
            a, b = _window(maps, out, stride, n, p), _window(maps, out, stride, n, group[1])
            c, d = _window(maps, out, stride, n, group[2]), _window(maps, out, stride, n, group[3])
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
                results = (a0, a1), (b0, b1), (c0, c1), (d0, d1)
                for k in range(4):
                    (low, high), total = results[k], spread(sums, group[k])
                    at = (n * pixels + group[k]) * filters + f
                    store(out, at, subtract(add(low, low), total))
                    store(out, at + LANES, subtract(add(high, high), total))


@numba.njit(fastmath=True, cache=True)
def _negated_sums(rows: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(rows), rows.dtype)
    for row in range(len(rows)):
        total = sums[row]
        for column in range(rows.shape[1]):
            total -= rows[row, column]
        sums[row] = total
    return sums


@_kernel
def input_gradients(
    maps: np.ndarray, weights: np.ndarray, grads: np.ndarray, stride: int, out: np.ndarray
) -> None:
    """Adds `grad * hardtanh(w - x)`, the paper's Eq. 4, to `out`, which is shaped as `maps`.

    Weights are (rows, blocks of a run, filters, BLOCK). A run's last block reaches past its end,
    so each map needs `BLOCK` spare elements after it.
    """
    rows, blocks, filters, _ = weights.shape
    pixels, pitch = grads.shape[1] * grads.shape[2], maps.shape[2] * maps.shape[3]
    used = np.zeros(blocks * BLOCK, maps.dtype)
    used[: rows * maps.shape[3]] = 1
    for n in numba.prange(len(grads)):
        one, totals = spread(used, 0), _negated_sums(grads[n].reshape(pixels, filters))
        for p in range(0, pixels, 2):
            q = min(p + 1, pixels - 1)
            a, b = _window(maps, grads, stride, n, p), _window(maps, grads, stride, n, q)
            gains_a, gains_b = (n * pixels + p) * filters, (n * pixels + q) * filters
            for block in range(rows * blocks):
                tap = block // blocks * pitch + block % blocks * BLOCK
                xa0, xa1 = load(maps, a + tap), load(maps, a + tap + LANES)
                xb0, xb1 = load(maps, b + tap), load(maps, b + tap + LANES)
                # hardtanh(w - x) is w clipped to within 1 of x, less x: one instruction fewer.
                a0, a1 = multiply(xa0, spread(totals, p)), multiply(xa1, spread(totals, p))
                b0, b1 = multiply(xb0, spread(totals, q)), multiply(xb1, spread(totals, q))
                near_a0, near_a1 = _around(xa0, one), _around(xa1, one)
                near_b0, near_b1 = _around(xb0, one), _around(xb1, one)
                for f in range(filters):
                    at = (block * filters + f) * BLOCK
                    w0, w1 = load(weights, at), load(weights, at + LANES)
                    g = spread(grads, gains_a + f)
                    a0 = add(a0, multiply(g, _clip(w0, near_a0)))
                    a1 = add(a1, multiply(g, _clip(w1, near_a1)))
                    g = spread(grads, gains_b + f)
                    b0 = add(b0, multiply(g, _clip(w0, near_b0)))
                    b1 = add(b1, multiply(g, _clip(w1, near_b1)))
                _add_block(out, a + tap, a0, a1, used, block % blocks * BLOCK)
                if q > p:
                    _add_block(out, b + tap, b0, b1, used, block % blocks * BLOCK)
