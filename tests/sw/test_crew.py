"""Several processes, and the code that a GPU runs: Triton's kernels go through its interpreter."""

import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sw.model import load_model
from sw.nn.functional import adder2d
from sw.recipe import load_recipe
from sw.training.methods import method_for

GPU = torch.cuda.is_available()
os.environ.setdefault("TRITON_INTERPRET", str(int(not GPU)))

RANK = """
import sys, torch
from pathlib import Path
from sw.recipe import load_recipe
from sw.training.crew import assembled
from sw.training.material import Material, Split
from sw.training.run import Run

recipe, data, out = load_recipe(Path(sys.argv[1])), *map(Path, sys.argv[2:])
with assembled() as crew:
    material = Material(Split.of(data, 0, False), recipe.picture)
    run = Run(recipe, material, out / f"{crew.rank}", crew)
    with run.alone_in_folder():
        torch.save(dict(run.fit()["student"].named_parameters()), out / f"{crew.rank}.pt")
"""

COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from sw.nn import triton_kernels as k

numbers = dict(channels=3, filters=20, kernel=3, stride=2, block=k.PIXELS, lanes=32)
for kernel in (k.distances_kernel, k.input_gradients_kernel):
    names = kernel.arg_names
    kinds = {n: "*fp32" if names.index(n) < names.index("pixels") else "i32" for n in names}
    source = triton.compiler.ASTSource(kernel, kinds | dict.fromkeys(numbers, "constexpr"), numbers)
    assert triton.compile(source, GPUTarget("cuda", 80, 32)).asm["cubin"]
"""


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--standalone", "--local-addr=127.0.0.1"]
    on_cpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([*launcher, *arguments], capture_output=True, text=True, env=on_cpu)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_ranks_train_one_model(tiny_recipe, colours, tmp_path):
    options = "--recipe", tiny_recipe, "--data", colours, "--out", tmp_path / "run"
    assert torchrun("-m", "gen", "train", *options).count("on the validation pictures") == 1
    assert load_model(tmp_path / "run" / "model.yaml").provenance["validation_accuracy"] == 1


@pytest.mark.slow
def test_ranks_stay_equal_and_resume_without_a_shared_folder(tiny_recipe, colours, tmp_path):
    (script := tmp_path / "rank.py").write_text(RANK)
    states = []
    for _ in range(2):
        torchrun(script, tiny_recipe, colours, tmp_path)
        states += [torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1)]
    assert not (tmp_path / "1").exists()
    for state in states[1:]:
        torch.testing.assert_close(state, states[0], rtol=0, atol=0)


def without_numba(compute):
    """Returns what `compute(device)` gives on a GPU, or else on a GPU's paths."""
    with pytest.MonkeyPatch.context() as patch:
        if not GPU:
            patch.setattr("sw.nn.vectors.can_reach", lambda x: False)
        patch.setattr(torch.backends.cudnn, "allow_tf32", False)
        pytest.importorskip("triton")
        return [tensor.cpu() for tensor in compute("cuda" if GPU else "cpu")]


@settings(max_examples=8)
@given(st.integers(0, 1 << 32), st.integers(1, 3), st.integers(1, 2), st.integers(0, 1))
def test_tritons_kernels_equal_numbas(seed, kernel, stride, padding):
    generator = torch.Generator().manual_seed(seed)
    channels, filters = (70, 2) if kernel == 1 else (2, 67) if kernel == 2 else (3, 5)
    x = torch.randn(3, channels, 7, 8, generator=generator)
    weight = torch.randn(filters, channels, kernel, kernel, generator=generator)

    def compute(device):
        inputs = [tensor.to(device, copy=True).requires_grad_() for tensor in (x, weight)]
        out = adder2d(*inputs, stride, padding)
        gains = torch.arange(out.numel(), device=device).view(out.shape).sin()
        return [out, *torch.autograd.grad(out, inputs, gains)]

    torch.testing.assert_close(without_numba(compute), compute("cpu"), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("file", ["tiny_recipe", "binary_recipe", "plane_recipe"])
def test_a_step_has_the_same_loss_and_gradients_on_a_gpus_paths(request, file):
    recipe = load_recipe(request.getfixturevalue(file))

    def compute(device):
        method, generator = method_for(recipe, 3), torch.Generator().manual_seed(0)
        loss = method.loss(next(iter(method.phases))).place(device)
        x = torch.randn(4, method.preprocess.channels, *recipe.picture.size, generator=generator)
        value = loss(x.to(device), torch.arange(4, device=device) % 3)
        grads = torch.autograd.grad(value, [p for p in loss.parameters() if p.dim() == 4])
        return [value, torch.cat([grad.flatten() for grad in grads])]

    (value, grads), (wanted, wanted_grads) = without_numba(compute), compute("cpu")
    assert torch.isclose(value, wanted, rtol=1e-2)
    assert torch.cosine_similarity(grads, wanted_grads, 0) > 0.99


def test_the_kernels_compile_for_a_real_gpu(tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", COMPILE], check=True, env=environment)
