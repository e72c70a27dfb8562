"""The Python interface: users' own modules, the converter, and the example."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from gen import api
from sw.nn.integer import IntegerConv2d
from sw.nn.layers import Norm
from sw.nn.quantize import Grid, Quantizer

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_network.py"


@pytest.mark.parametrize(
    ("kind", "layers"),
    [
        ("adder", "adder adder adder"), ("binary", "xnor xnor xnor"),
        ("integer", "multiply depthwise multiply"), ("float", "multiply multiply multiply"),
    ],
)  # fmt: skip
def test_the_example_learns_and_its_hardware_equals_it(kind, layers, capsys):
    runpy.run_path(str(EXAMPLE))["main"](kind)
    said = capsys.readouterr().out
    assert int(re.search(r"integers: (\d+)%", said)[1]) >= 90
    assert f"Layers: {layers}\n8 frames equal the golden model" in said


class Own(nn.Module):
    """Lutloom's layers in a `forward` of its own, with `middle` between two of them."""

    def __init__(self, middle, channels=6):
        super().__init__()
        self.pixels, self.middle = Quantizer(Grid(-4, -40, 40)), middle
        self.conv = IntegerConv2d(2, 3, 3, source=self.pixels, bits=6)
        self.norm = Norm(self.conv, Quantizer(Grid(-3, -20, 25)))
        self.coarse, self.fine = Quantizer(Grid(-1, -3, 4)), Quantizer(Grid(-3, -31, 30))
        self.dense = IntegerConv2d(channels, 4, 1, source=self.fine, bits=8)
        self.scores = Norm(self.dense, Quantizer(Grid(-6, -999, 999)))

    def forward(self, x):
        x = self.norm(self.conv(self.pixels(x)))
        x = self.fine(self.middle(torch.cat([x + self.coarse(x), torch.relu(x)], dim=1)))
        return self.scores(self.dense(x.reshape(x.shape[0], -1, 1, 1))).flatten(1)


@pytest.mark.parametrize(
    ("middle", "channels"),
    [
        (nn.AdaptiveAvgPool2d(1), 6), (nn.AvgPool2d(2), 54), (nn.MaxPool2d((3, 2), 2, (1, 0)), 54),
        (lambda x: F.avg_pool2d(x, 3, 3), 24), (lambda x: x.mean((2, 3), keepdim=True), 6),
        (lambda x: F.dropout(F.max_pool2d(x, 3), 0.5, training=False), 24),
    ],
)  # fmt: skip
def test_any_forward_of_our_layers_and_torch_pools_exports_exactly(middle, channels, tmp_path):
    torch.manual_seed(0)
    network, x = Own(middle, channels), torch.randn(40, 2, 8, 8)
    network(x)
    api.save(api.export(network, (2, 8, 8)), tmp_path / "own.yaml")
    assert network.training
    scores = api.run(api.load(tmp_path / "own.yaml"), x.numpy())[:, :, 0, 0]
    assert np.array_equal(scores, network.eval()(x).detach()) and len(np.unique(scores)) > 30


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        (torch.sigmoid, "'sigmoid' has no integer form"),
        (nn.GELU(), "'middle' has no integer form"),
        (lambda x: x * 2, "'mul' has no integer form"),
        (lambda x: x if x.sum() > 0 else -x, "cannot be traced"),
    ],
)  # fmt: skip
def test_what_has_no_integer_form_is_refused_by_name(middle, message):
    with pytest.raises(api.InputError, match=message):
        api.export(Own(middle, 216), (2, 8, 8))


def test_a_layer_whose_source_is_not_its_real_input_is_refused():
    network = Own(nn.Identity(), 216)
    network.dense = IntegerConv2d(216, 4, 1, source=network.coarse, bits=8)
    with pytest.raises(api.InputError, match="'dense' gets 'fine', which is not on its source's"):
        api.export(network, (2, 8, 8))


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.narrow = (
            nn.Conv2d(3, 4, 3, padding="same"),
            nn.Conv2d(3, 2, (1, 3), padding=(0, 1)),
        )
        self.spaced = nn.Sequential(nn.Conv2d(6, 6, 3, 2, 2, 2), nn.BatchNorm2d(6), nn.ReLU6())
        self.head = nn.Sequential(
            nn.Linear(6, 7), nn.BatchNorm1d(7), nn.ReLU(), nn.Dropout(), nn.Linear(7, 3)
        )

    def forward(self, x):
        x = torch.cat((self.wide(x).relu(), self.narrow(x).relu()), 1)
        return self.head(self.spaced(x).mean([-1, -2]))


@pytest.mark.parametrize("kind", ["adder", "binary", "integer"])
def test_a_converted_network_trains_every_weight_and_exports(kind):
    torch.manual_seed(0)
    plain, x = Branching(), torch.randn(32, 3, 6, 6)
    network = api.convert(plain, kind)
    network(x).square().sum().backward()
    assert all(
        p.grad.abs().sum() > 0 for name, p in network.named_parameters() if name.endswith("weight")
    )
    scores = api.run(api.export(network, (3, 6, 6)), x.numpy())
    assert np.array_equal(scores[:, :, 0, 0], network.eval()(x).detach())
    assert isinstance(plain.wide, nn.Conv2d) and api.plan(api.export(network, (3, 6, 6)))["fps"] > 0
