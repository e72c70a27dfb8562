"""PlaneNet's layers against PyTorch's own, and its networks against the paper's tables."""

import copy
from collections import OrderedDict

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from sw import golden, zoo
from sw.errors import InputError
from sw.nn.binary import BinaryConv2d, SignNorm
from sw.nn.branches import Concatenation, Residual
from sw.nn.export import export
from sw.nn.integer import IntegerConv2d, same_padding
from sw.nn.layers import Adder2d, Average, Bias, Norm, ScaledNorm
from sw.nn.plane_functions import depthwise2d, snapped_norm
from sw.nn.plane_network import build_plane_network
from sw.nn.quantize import Grid, Quantizer
from sw.operators import Weighted
from sw.recipe import Quantization, load_recipe


def outputs_and_gradients(function, *inputs):
    leaves = [x.detach().clone().requires_grad_() for x in inputs]
    y = function(*leaves)
    y.backward(torch.randn(y.shape, generator=torch.Generator().manual_seed(0)))
    return [y, *(leaf.grad for leaf in leaves)]


@settings(max_examples=30)
@given(
    st.sampled_from([(3, 1), (3, 3), (2, 2)]), st.integers(1, 9), st.integers(1, 3),
    st.integers(1, 2), st.tuples(*[st.integers(0, 2)] * 4),
)  # fmt: skip
def test_the_depthwise_kernels_equal_conv2d(shape, channels, stride, dilation, padding):
    (kernel, multiplier), (top, left, bottom, right) = shape, padding
    torch.manual_seed(0)
    x, weight = (
        torch.randn(3, channels, 6, 7),
        torch.randn(channels * multiplier, 1, kernel, kernel),
    )

    def plain(x, weight):
        padded = F.pad(x, (left, right, top, bottom))
        return F.conv2d(padded, weight, None, stride, 0, dilation, channels)

    ours = outputs_and_gradients(lambda *xs: depthwise2d(*xs, stride, padding, dilation), x, weight)
    torch.testing.assert_close(ours, outputs_and_gradients(plain, x, weight), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "grid", [Grid(-3, -8, 55, slope=26 / 256), Grid(-2, -8, 7), Grid(-2, 0, 15, slope=0.0)], ids=str
)
@pytest.mark.parametrize("shape", [(4, 5, 6, 8), (3, 800, 1, 1)])
def test_the_fused_norm_equals_batch_norm_and_the_quantizer(grid, shape):
    torch.manual_seed(0)
    x, ours = 3 * torch.randn(shape) + 20, nn.BatchNorm2d(shape[1])
    nn.init.normal_(ours.weight, 0, 2), nn.init.normal_(ours.bias)
    plain = copy.deepcopy(ours)
    got = outputs_and_gradients(lambda x: snapped_norm(x, ours, grid), x)
    wanted = outputs_and_gradients(lambda x: grid.snap(plain(x)), x)
    assert len(got[0].unique()) > 12
    for own, other in ((got, wanted), (ours.state_dict(), plain.state_dict())):
        torch.testing.assert_close(own, other, atol=2e-3, rtol=2e-3)
    for own, other in zip(ours.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(own.grad, other.grad, atol=1e-3, rtol=1e-3)


def test_same_padding_is_one_sided_at_stride_2():
    assert same_padding((224, 7), 3, 2) == (0, 1, 1, 1)
    assert same_padding((8, 8), 3, 1, dilation=2) == (2, 2, 2, 2)
    assert same_padding((8, 8), 1, 2) == (0, 0, 0, 0)


def counts(name, *settings):
    """Convolution weights, norm channels and multiply-adds, without the classifier."""
    recipe = load_recipe(zoo.find_recipe(name), settings)
    network = build_plane_network(recipe, 10).eval()
    graph = export(network, (3, *recipe.picture.size)).graph
    layers = [node for node in graph.nodes if isinstance(node.op, Weighted)][:-1]
    norms = sum(len(n.weight) for n in network.modules() if isinstance(n, nn.BatchNorm2d))
    return sum(n.op.weights.size for n in layers), norms, sum(map(graph.operations, layers))


def test_planenet_has_the_papers_sizes():
    weights, norms, operations = counts("planenet_1_0")
    assert (weights, operations) == (437_202, 111_122_592)
    assert round((weights + 2 * norms) / 1e6, 2) == 0.45
    for name, sizes in (("planenet_0_4", (0.2, 40)), ("planenet_1_4", (0.9, 195))):
        weights, norms, operations = counts(name)
        assert (round((weights + 2 * norms) / 1e6, 1), round(operations / 1e6)) == sizes


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ([], (10.05, 135.18)),
        (["network.k1=1", "network.k2=1"], (9.83, 129.31)),
        (["network.width=0.5"], (2.57, 35.82)),
    ],
)
def test_plane_vgg16_has_the_papers_sizes(settings, sizes):
    weights, _, operations = counts("plane_vgg16", *settings)
    assert (round(weights / 1e6, 2), round(operations / 1e6, 2)) == sizes


def test_plane_mobilenet_v2_has_the_papers_sizes():
    """Its count of parameters has four for each norm channel, as Keras's has."""
    weights, norms, operations = counts("plane_mobilenet_v2")
    assert (round((weights + 4 * norms) / 1e6, 2), round(operations / 1e6, 1)) == (1.5, 174.9)


@pytest.mark.parametrize("bits", [4, 8])
def test_each_filter_has_a_scale_of_its_own(bits):
    layer = IntegerConv2d(8, 3, 3, source=Quantizer(Grid(0, 0, 15)), bits=bits)
    layer.weight.data *= torch.tensor([1e-3, 1, 1e3])[:, None, None, None]
    codes, scales = layer.quantized()
    assert (codes.abs().amax((1, 2, 3)) == 2 ** (bits - 1) - 1).all()
    error = (codes * scales[:, None, None, None] - layer.weight).flatten(1).norm(dim=1)
    assert (error < 2.5 / 2**bits * layer.weight.flatten(1).norm(dim=1)).all()


def path(**layers):
    return nn.Sequential(OrderedDict(layers))


def mixed_network(branch_exponent=-2):
    """Multiply, binary and adder layers, with a concatenation, a sum and an average."""
    pixels, first = Quantizer(Grid(-5, -128, 127)), Quantizer(Grid(-2, -2, 13, slope=0.125))
    signs, wide = SignNorm(4), Quantizer(Grid(-2, -16, 15))
    conv = IntegerConv2d(3, 4, 3, 2, (0, 0, 1, 1), source=pixels, bits=8)
    binary = BinaryConv2d(4, 4, (3, 3), padding=(1, 1), source=first)
    after = IntegerConv2d(4, 4, 1, source=signs.activation, bits=4)
    adder = Adder2d(4, 3, 3, padding=1, source=first, quantization=Quantization())
    main = path(
        binary=binary, signs=signs, after=after,
        bias=Bias(after, Quantizer(Grid(branch_exponent, -16, 15))),
    )  # fmt: skip
    both = Concatenation(
        OrderedDict(sum=path(add=Residual(main)), other=path(adder=adder, norm=Norm(adder, wide)))
    )
    return path(
        input=pixels, conv=conv, norm=ScaledNorm(4, conv, first), both=both,
        mean=Average(wide, Quantizer(Grid(-4, -64, 63)), 3, 2, 1),
    )  # fmt: skip


def test_a_network_of_all_three_kinds_with_branches_equals_its_export():
    torch.manual_seed(0)
    network, x = mixed_network(), torch.randn(16, 3, 8, 8)
    torch.optim.swa_utils.update_bn([x], network)
    model = export(network.eval(), (3, 8, 8))
    kinds = {node.op.op for node in model.graph.nodes}
    assert kinds >= {"multiply", "xnor", "adder", "add", "concat", "sum_pool", "leaky_rescale"}
    codes = golden.run(model.graph, model.quantize(x.numpy()))
    assert len(np.unique(codes)) > 20
    assert np.array_equal(np.ldexp(codes, model.output_exponent), network(x).detach().numpy())


def test_a_sum_on_a_finer_step_than_its_reader_expects_is_refused():
    with pytest.raises(InputError, match="'mean' gets 'both_cat', which is not on its source's"):
        export(mixed_network(branch_exponent=-3).eval(), (3, 8, 8))
