"""Recovers the integers behind quantized weights, whatever nodes they passed on their way."""

import numpy as np

MOST_STEPS = (1 << 15) - 1
_TOLERANCE = 2.5e-7  # Two roundings to float32.
_PROBES = 16


def integer_weights(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The narrowest codes, and the scale of each filter's row; None if they are not quantized."""
    peaks, units = abs(rows).max(1), list[float]()
    for row in rows:
        if (unit := _unit(row)) is None:
            return None
        units.append(unit)
    if not peaks.any():
        return rows.astype(np.int64), np.ones(len(rows))
    scales = np.where(peaks > 0, units, min(filter(None, units)))
    steps = np.rint(peaks / scales).clip(1)
    shared, room = _unit(scales), (1 << int(steps.max()).bit_length()) - 1
    if shared and peaks.max() / shared < room + 0.5:
        scales = np.full(len(rows), shared)
    else:  # A filter of few values must not get a scale far from the others'.
        scales /= 2 ** np.floor(np.log2(room / steps)) ** (peaks > 0)
    return np.rint(rows / scales[:, None]).astype(np.int64), scales


def _unit(values: np.ndarray) -> float | None:
    """The largest number of which all are multiples."""
    sizes = np.unique(abs(values[values != 0]))
    if not len(sizes):
        return 0.0
    shares = sizes / sizes[-1]

    def whole(counts: np.ndarray, some: np.ndarray) -> np.ndarray:
        multiples = np.outer(counts, some)
        return (abs(multiples - np.rint(multiples)) <= _TOLERANCE * multiples).all(1)

    for counts in np.split(np.arange(1, MOST_STEPS + 1), [255]):
        for count in counts[whole(counts, shares[:: 1 + len(shares) // _PROBES])]:
            if whole(count[None], shares)[0]:
                return float(sizes[-1] / count)
    return None
