"""The standalone processing elements: their golden functions, their Verilog and their netlists."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st

from gen.pe_kit import KINDS, make_pe, write_pe
from hw.pipeline import pack
from sim import pe_golden
from sw import golden
from sw import operators as ops
from sw.errors import InputError

SMALL = {"lanes": 3, "steps": 4}


@pytest.mark.parametrize("family", ["ecp5", "ice40"])
@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("adder", {**SMALL, "max_shift": 2}), ("xnor", {"lanes": 9, "steps": 3}), ("sign_plus", {}),
        pytest.param("depthwise", {**SMALL, "bits": 5}, marks=pytest.mark.slow),
        ("pointwise", {**SMALL, "weight_bits": 4, "dsps": True}),
        *(pytest.param(kind, {}, marks=pytest.mark.slow) for kind in KINDS if kind != "sign_plus"),
        pytest.param("depthwise", {"dsps": True}, marks=pytest.mark.slow),
    ],
)  # fmt: skip
def test_each_kind_passes_its_bench_as_verilog_and_as_a_netlist(tmp_path, kind, size, family):
    facts = write_pe(kind, tmp_path, family, netlist=True, **size)
    assert facts["verified"] == ["verilog", "netlist"]
    assert f"Latency: {facts['latency']} cycles" in (tmp_path / "README.md").read_text()


def test_the_bench_runs_by_itself_notices_an_edit_and_is_not_overwritten(tmp_path):
    write_pe("XNOR-popcount", out := tmp_path / "my pe", "portable", **SMALL)
    edited = (out / "golden.py").read_text().replace("else -1", "else 0")
    (out / "golden.py").write_text(edited)
    command = [sys.executable, out / "test_pe.py", "--waves"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1 and "y must be" in result.stderr
    assert "o_valid" in (out / "pe.vcd").read_text()
    with pytest.raises(InputError, match=r"golden\.py was changed"):
        write_pe("xnor", out)
    assert (out / "golden.py").read_text() == edited


@pytest.mark.parametrize(
    ("kind", "size", "cause"),
    [
        ("multiplier", {}, "the kinds are"),
        ("xnor", {"bits": 4}, "has no --bits"),
        ("adder", {"lanes": 256, "filters": 64}, "may be 1,024"),
    ],
)
def test_what_is_no_pe_is_refused(kind, size, cause):
    with pytest.raises(InputError, match=cause):
        make_pe(kind, **size)


def operands(rng, pe):
    def draw(bus):
        ends = rng.choice([bus.values[0], bus.values[-1]], (pe.steps, bus.count))
        any_value = rng.integers(bus.values[0], bus.values.stop, ends.shape)
        return np.where(rng.random() < 0.3, ends, any_value).tolist()

    return {name: draw(bus) for name, bus in pe.inputs.items()}


@settings(max_examples=40)
@given(st.sampled_from([*KINDS]), st.integers(0, 1 << 32))
def test_any_size_gives_the_golden_result_on_time(kind, seed):
    rng = np.random.default_rng(seed)
    ranges = {
        "lanes": (1, 7),
        "steps": (1, 4),
        "filters": (1, 4),
        "max_shift": (0, 4),
        "dsps": (0, 2),
    }
    size = {key: int(rng.integers(*ranges.get(key, (2, 10)))) for key in sorted(KINDS[kind][2])}
    pe, results = make_pe(kind, "portable", **size), []
    setting = {name: int(rng.choice(bus.values)) for name, bus in pe.settings.items()}
    sums = [operands(rng, pe) for _ in range(8)]

    async def bench(ctx):
        for name, value in setting.items():
            ctx.set(getattr(pe, name), value)
        await ctx.tick()
        for cycle in range(len(sums) * pe.steps + pe.latency + 2):
            number, step = divmod(cycle, pe.steps)
            ctx.set(pe.i_valid, number < len(sums))
            for name, steps in sums[number % len(sums)].items():
                ctx.set(getattr(pe, name), pack(steps[step], pe.inputs[name].shape.width))
            results.extend([(cycle, ctx.get(pe.y))] * ctx.get(pe.o_valid))
            await ctx.tick()

    simulator = Simulator(pe)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    wanted = [getattr(pe_golden, kind)(**each, **setting) for each in sums]
    assert all(value in pe.output.values for values in wanted for value in values)
    assert results == [
        (n * pe.steps - 1 + pe.latency, pack(values, pe.output.shape.width))
        for n, values in enumerate(wanted, 1)
    ]


@given(st.integers(0, 1 << 32), st.integers(-3, 3))
def test_the_golden_functions_are_the_models_operators(seed, shift):
    rng = np.random.default_rng(seed)
    x, w = rng.integers(-8, 8, (4, 3)), rng.integers(-8, 8, (4, 2, 3))  # Steps, filters, lanes.

    def applied(op, picture):
        return golden.apply(op, torch.tensor(picture)[None]).ravel().tolist()

    picture, kernels = x.T.reshape(3, 2, 2), w.transpose(1, 2, 0).reshape(2, 3, 2, 2)
    steps = x.tolist(), w.reshape(4, 6).tolist()
    shifts = {"input_shift": max(shift, 0), "weight_shift": max(-shift, 0)}
    adder = ops.Adder(weights=kernels, weight_bits=4, **shifts)
    assert pe_golden.adder(*steps, shift) == applied(adder, picture)
    assert pe_golden.pointwise(*steps) == applied(
        ops.Multiply(weights=kernels, weight_bits=4), picture
    )
    separate = ops.Depthwise(weights=w.reshape(4, 6).T.reshape(6, 1, 2, 2), weight_bits=4)
    assert pe_golden.depthwise(*steps) == applied(separate, picture)
    bits = [(np.array(side) & 1).tolist() for side in steps]
    signs = ops.Xnor(weights=(kernels & 1) * 2 - 1)
    assert pe_golden.xnor(*bits) == applied(signs, (picture & 1) * 2 - 1)
    compare = ops.SignPlus(lower=x[1], upper=x[2], signs=(x[3] & 1) * 2 - 1)
    own = pe_golden.sign_plus(*([row] for row in (*x[:3].tolist(), (x[3] & 1).tolist())))
    assert [2 * bit - 1 for bit in own] == applied(compare, x[0, :, None, None])


@pytest.mark.slow
def test_the_bench_passes_from_an_installed_wheel(tmp_path):
    """The wheel's packages come first on the path, and the folder is outside the clone."""
    pip, site = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site packages"
    root = Path(__file__).parents[2]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, root], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True
    )

    def python(*arguments):
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
        return subprocess.check_output([sys.executable, *arguments], **options)

    assert python("-c", "import sim; print(sim.__file__)").startswith(str(site))
    assert "icesugar" in python("-m", "gen", "list")
    python("-m", "gen", "pe", "adder")
    assert "1 passed" in python("-m", "pytest", "build/adder-pe")
