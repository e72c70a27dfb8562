"""Takes a plain PyTorch CNN to simulated hardware: `python examples/own_network.py KIND`.

KIND is `adder`, `binary` (XNOR and sign-plus), `integer` (depthwise and pointwise), or `float`,
which trains the network as it is and then quantizes it to 8 bits.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gen import api

SHAPE = 1, 8, 8


class Stripes(nn.Module):
    def __init__(self, groups: int):
        super().__init__()
        self.stem, self.stem_norm = nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.block = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=groups), nn.BatchNorm2d(8))
        self.classifier = nn.Linear(8 * 2 * 2, 2)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.stem_norm(self.stem(x))), 2)
        x = F.max_pool2d(F.relu(x + self.block(x)), 2)
        return self.classifier(x.view(x.size(0), -1))


def stripes(count: int) -> tuple[Tensor, Tensor]:
    """Noisy pictures whose stripes run across (0) or down (1)."""
    across, labels = torch.randn(count, 1, 8, 1).expand(-1, *SHAPE), torch.arange(count) % 2
    pictures = torch.where(labels.view(-1, 1, 1, 1) == 1, across.mT, across)
    return pictures + 0.2 * torch.randn(count, *SHAPE), labels


def main(kind: str) -> None:
    torch.manual_seed(0)
    network: nn.Module = Stripes(groups=8 if kind == "integer" else 1)
    if kind != "float":
        network = api.convert(network, kind)
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(150):
        pictures, labels = stripes(64)
        optimizer.zero_grad()
        F.cross_entropy(network(pictures), labels).backward()
        optimizer.step()

    if kind == "float":
        with TemporaryDirectory() as folder:
            np.save(frames := Path(folder) / "frames.npy", stripes(64)[0])
            model = api.quantize(network, SHAPE, api.ImportSettings(data=frames))
    else:
        model = api.export(network, SHAPE)
    pictures, labels = (part.numpy() for part in stripes(400))
    print(
        f"Accuracy as integers: {np.mean(api.run(model, pictures).argmax(1).ravel() == labels):.0%}"
    )
    report = api.simulate(model, "ulx3s-25f", fps=10_000, real=pictures[:8])
    print("Layers:", *(layer["kind"] for layer in report["layers"]))
    frames, fps = report["verified"]["frames"], report["fps"]
    print(f"{frames} frames equal the golden model, at {fps:,.0f} frames/s")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "adder")
