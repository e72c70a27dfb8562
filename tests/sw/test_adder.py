import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from sw.nn.functional import adder2d


def differences(x, weight, stride, padding):
    """`x - w` by batch, filter, tap and position."""
    return (
        F.unfold(x, weight.shape[2], padding=padding, stride=stride)[:, None]
        - weight.flatten(1)[..., None]
    )


@settings(max_examples=40)
@given(
    st.integers(1, 20), st.integers(1, 20), st.integers(1, 4), st.integers(1, 3), st.integers(0, 2)
)
def test_forward_and_both_gradients_follow_the_paper(channels, filters, kernel, stride, padding):
    torch.manual_seed(0)
    x = torch.randn(2, channels, 5, 7, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(filters, channels, kernel, kernel, dtype=torch.float64, requires_grad=True)
    y = adder2d(x, weight, stride, padding)
    grad = torch.randn_like(y)
    y.backward(grad)

    with torch.no_grad():
        apart, each = differences(x, weight, stride, padding), grad.flatten(2)[:, :, None]
        torch.testing.assert_close(y.flatten(2), -apart.abs().sum(2))
        by_tap = (each * F.hardtanh(-apart)).sum(1)
        torch.testing.assert_close(
            x.grad, F.fold(by_tap, (5, 7), kernel, padding=padding, stride=stride)
        )
        full = (each * apart).sum((0, 3)).view_as(weight)
        torch.testing.assert_close(weight.grad, full * 0.2 * weight.numel() ** 0.5 / full.norm())


def test_a_padded_tap_adds_minus_its_weight():
    y = adder2d(torch.full((1, 1, 1, 1), 5.0), torch.arange(-4.0, 5).view(1, 1, 3, 3), padding=1)
    assert y.item() == -(20 + 5)


@pytest.mark.parametrize("shape", [(1, 2, 5, 5), (1, 3, 2, 5), (3, 5, 5)])
def test_shapes_that_the_kernels_would_overrun_are_refused(shape):
    with pytest.raises(ValueError, match="must be"):
        adder2d(torch.zeros(shape), torch.zeros(4, 3, 3, 3))
