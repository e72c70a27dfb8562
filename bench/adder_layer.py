"""Time and memory of one adder layer, forward and backward: `python -m bench.adder_layer`.

Each case runs in a process of its own, on one thread. Memory is the rise in peak resident size
over a small warm-up batch; reading it needs Linux.
"""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch
import torch.nn.functional as F
from tabulate import tabulate
from torch import Tensor

from sw.nn.functional import adder2d
from sw.training.memory import keep_freed_memory

BATCH, REPEATS = 64, 5
# Channels, filters and side of 3x3 layers: two of the bundled model's, then a wide and an odd one.
SHAPES = ((16, 32, 32), (64, 64, 8), (128, 128, 14), (21, 50, 19))


def on_cdist(x: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
    windows = F.unfold(x, weight.shape[2], padding=padding, stride=stride).transpose(1, 2)
    return -torch.cdist(windows.flatten(0, 1), weight.flatten(1), p=1)


LAYERS = {
    "adder2d": adder2d,
    "cdist": on_cdist,
    "conv2d": lambda x, w, s, p: F.conv2d(x, w, None, s, p),
}


def peak_mebibytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(name: str, channels: int, filters: int, side: int) -> tuple[float, float]:
    """Milliseconds and MiB."""
    torch.set_num_threads(1)
    weight = torch.randn(filters, channels, 3, 3, requires_grad=True)

    def step(batch: int) -> float:
        x = torch.randn(batch, side, side, channels).permute(0, 3, 1, 2).requires_grad_()
        start = time.perf_counter()
        y = LAYERS[name](x, weight, 1, 1)
        y.backward(y.detach())
        return time.perf_counter() - start

    step(1)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = peak_mebibytes()
    seconds = step(BATCH)
    mebibytes = peak_mebibytes() - before
    keep_freed_memory()  # As in training.
    return 1000 * min(seconds, *(step(BATCH) for _ in range(REPEATS - 1))), mebibytes


def main() -> None:
    rows = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for shape in SHAPES:
            results = {name: pool.submit(measure, name, *shape).result() for name in LAYERS}
            row: dict[str, object] = {
                "layer": "{} to {}, {side}x{side}".format(*shape, side=shape[2])
            }
            row |= {f"{name} ms": ms for name, (ms, _) in results.items()}
            row["cdist / adder2d"] = results["cdist"][0] / results["adder2d"][0]
            rows.append(row | {f"{name} MiB": size for name, (_, size) in results.items()})
    print(tabulate(rows, "keys", "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
