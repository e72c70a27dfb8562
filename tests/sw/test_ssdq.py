import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hw.epilogue.rescale import signed_powers
from sw import golden
from sw.nn.export import export
from sw.nn.folding import SCALE_TERMS, Affine
from sw.nn.layers import Adder2d, Norm
from sw.nn.network import build_network
from sw.nn.quantize import Grid, Quantizer, ReluQuantizer, weight_grid
from sw.operators import TensorType
from sw.recipe import Quantization, load_recipe
from sw.training.losses import TEMPERATURES, FeatureDebiased

PAPER = Quantization(scheme="paper")
RELU = Grid(-2, 0, 7)


def test_weights_take_their_scale_from_the_largest():
    assert weight_grid(torch.tensor([-3.4, 0.1, 1.0]), RELU, PAPER) == Grid(-1, -7, 7)


def test_weight_debiasing_uses_the_medians_once_the_scale_passes_one():
    weights = torch.tensor([-50, -1.5, -0.2, 0.1, 0.7, 40])
    assert weight_grid(weights, RELU, PAPER).exponent == -1  # 1.5 / 3
    assert (
        weight_grid(weights, RELU, Quantization(scheme="paper", weight_debias=False)).exponent == 3
    )
    assert weight_grid(weights, RELU, Quantization(scheme="paper", bits=2)).exponent == 6


def test_unsigned_weights_cover_the_inputs_range():
    assert weight_grid(torch.ones(1), Grid(-3, 0, 15), Quantization()) == Grid(-3, 0, 15)
    assert weight_grid(torch.ones(1), Grid(-5, -96, 159), Quantization()) == Grid(-1, -6, 9)


def test_the_papers_activation_range_is_a_running_average():
    quantizer = ReluQuantizer(PAPER)
    quantizer(torch.tensor([7.0]))
    quantizer(torch.tensor([17.0]))
    quantizer.eval()(torch.tensor([100.0]))
    assert quantizer.peak == pytest.approx(8) and quantizer.grid == Grid(0, 0, 7)


@pytest.mark.parametrize("scheme", ["paper", "unsigned"])
def test_a_limit_clips_both_networks_and_bounds_the_scale(tiny_recipe, scheme):
    recipe = load_recipe(tiny_recipe, ["network.relu_limit=1.5", f"quantization.scheme={scheme}"])
    for quantized in (False, True):
        relu = build_network(recipe, 4, quantized=quantized).norm1.activation
        assert relu(torch.tensor([-1, 0.25, 1.0, 100])).tolist() == [0, 0.25, 1, 1.5]


@pytest.mark.parametrize(("largest", "shifts"), [(7, (0, 2)), (1.75, (0, 0)), (0.44, (2, 0))])
def test_each_shift_case_equals_the_real_valued_layer(largest, shifts):
    torch.manual_seed(0)
    source = Quantizer(Grid(-2, -7, 7))
    layer = Adder2d(3, 4, 3, padding=1, source=source, quantization=PAPER).eval()
    layer.weight.data *= largest / layer.weight.abs().max()
    network, x = torch.nn.Sequential(source, layer), torch.randn(2, 3, 5, 5)
    model = export(network, (3, 5, 5))
    (node,) = model.graph.nodes
    assert (node.op.input_shift, node.op.weight_shift) == shifts
    integers = golden.run(model.graph, model.quantize(x.numpy()))
    assert np.array_equal(np.ldexp(integers, model.output_exponent), network(x).detach())


floats = st.floats(-4, 4).map(lambda value: round(value * 8) / 8) | st.floats(-4, 4)


@given(floats, floats, floats, st.sampled_from([Grid(0, 0, 15), Grid(-2, -7, 7), Grid(1, 0, 1)]))
def test_thresholds_equal_the_norm_on_every_sum(gain, centre, bias, grid):
    """Eighths put many sums exactly on a rounding boundary; gains may be negative or zero."""
    affine = Affine(*torch.tensor([[gain / 4], [20 * centre], [bias]], dtype=torch.float64))
    sums = torch.arange(-300, 201).view(1, 1, 1, -1)
    op = affine.thresholds(grid, TensorType(1, 1, 1, -300, 200))
    assert torch.equal(golden.apply(op, sums), affine.codes(sums.double(), grid).long())


@given(st.lists(st.floats(0.01, 0.1), min_size=1, max_size=5), st.sampled_from([1, -1]))
def test_scales_are_a_few_shifts_and_adds_close_to_the_norm(gains, sign):
    gain = sign * torch.tensor(gains, dtype=torch.float64)
    affine, grid = Affine(gain, 0 * gain - 500, 0 * gain + 1), Grid(-8, -32768, 32767)
    op, sums = affine.rescale(grid), torch.arange(-700, -300).expand(1, len(gains), 1, -1)
    assert max(len(signed_powers(int(scale))) for scale in op.scales) <= SCALE_TERMS
    exact = affine.codes(sums.double(), grid)
    assert ((golden.apply(op, sums) - exact).abs() <= 1 + 0.03 * (exact - 256).abs()).all()


@settings(max_examples=20)
@given(
    st.integers(2, 10), st.sampled_from(["paper", "unsigned"]), st.sampled_from(["average", "max"])
)
def test_the_network_in_eval_mode_equals_its_exported_graph(tiny_recipe, bits, scheme, head):
    settings = [
        f"quantization.bits={bits}",
        f"quantization.scheme={scheme}",
        f"network.head={head}",
    ]
    torch.manual_seed(bits)
    network = build_network(
        load_recipe(tiny_recipe, [*settings, "picture.size=[11, 9]"]), 4, quantized=True
    )
    x = torch.randn(16, 3, 11, 9)
    for layer in network:
        if isinstance(layer, Norm):
            layer.norm.weight.data.normal_()
    torch.optim.swa_utils.update_bn([x], network)
    model = export(network.eval(), (3, 11, 9))
    scores = golden.run(model.graph, model.quantize(x.numpy()))[:, :, 0, 0]
    assert np.array_equal(np.ldexp(scores, model.output_exponent), network(x).detach())
    assert len(np.unique(scores)) > 4 or (scheme, bits) == ("paper", 2)  # One step says nothing.


def test_the_temperature_climbs_the_loss_and_stays_in_bounds(tiny_recipe):
    recipe = load_recipe(tiny_recipe)
    torch.manual_seed(0)
    student, teacher = (build_network(recipe, 4, quantized=q) for q in (True, False))
    batch = torch.randn(8, 3, 8, 8), torch.arange(8) % 4
    torch.optim.swa_utils.update_bn([batch[0]], teacher)
    loss = FeatureDebiased(student, teacher, recipe.student)
    before = loss(*batch)
    before.backward()
    loss.heat.data -= 0.1 * loss.heat.grad.sign()
    assert loss(*batch) > before
    assert all(parameter.grad is None for parameter in teacher.parameters())
    for heat, bound in zip((-1e4, 1e4), TEMPERATURES, strict=True):
        loss.heat.data.fill_(heat)
        assert loss.temperature() == bound
