"""Plants faults in the hardware, one at a time: `python -m tests.mutants [--each N] [--seed N]`.

A fault changes one operator of a statement that drives a signal, in a copy of the project.
"""

import ast
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

ROOT = Path(__file__).parents[1]
SECONDS = 600
_STAGE = "hw/test_stage.py hw/test_passes.py hw/test_xnor.py hw/test_products.py hw/test_core.py"
_PRODUCTS = "hw/test_products.py hw/test_core.py"
# The likeliest to notice come first, since a run ends at its first failure.
TESTS = {
    "pe/adder.py": "hw/test_stage.py hw/test_passes.py",
    "pe/sums.py": _STAGE,
    "pe/xnor.py": "hw/test_xnor.py hw/test_stage.py",
    "pe/pointwise.py": _PRODUCTS,
    "pe/products.py": _PRODUCTS,
    "pe/sign_plus.py": "hw/test_xnor.py",
    "pe/maximum.py": _STAGE,
    "epilogue/rescale.py": _STAGE,
    "epilogue/scaling.py": f"{_PRODUCTS} hw/test_stage.py",
    "epilogue/thresholds.py": _STAGE,
    "argmax.py": "hw/test_streams.py hw/test_carousel.py",
    "branches.py": "hw/test_core.py formal",
    "counters.py": _STAGE,
    "global_pool.py": f"{_STAGE} hw/test_carousel.py",
    "outlet.py": _STAGE,
    "pad.py": f"hw/test_pad.py {_STAGE}",
    "streams.py": "hw/test_streams.py formal hw/test_core.py",
    "tail.py": f"hw/test_carousel.py {_STAGE}",
    "window.py": _STAGE,
    "link/requests.py": "hw/test_link.py",
    "link/replies.py": "hw/test_link.py",
    "loop/transfers.py": "hw/test_loop.py hw/test_plane_loop.py",
    "sdram/controller.py": "hw/test_sdram.py",
}
SWAPS = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd,
    ast.BitXor: ast.BitOr, ast.LShift: ast.RShift, ast.RShift: ast.LShift, ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt,
}  # fmt: skip


def changed(node):
    match node:
        case ast.BinOp(left, op, right) if type(op) in SWAPS:
            return ast.BinOp(left, SWAPS[type(op)](), right)
        case ast.Compare(left, [op], right) if type(op) in SWAPS:
            return ast.Compare(left, [SWAPS[type(op)]()], right)
        case ast.UnaryOp(ast.Invert(), operand):
            return operand
        case ast.Call(ast.Name("Mux") as name, [select, chosen, otherwise]):
            return ast.Call(name, [select, otherwise, chosen], [])


def driven_parts(node, inside=False):
    """Those within `eq`, `delay`, `pulse` and `If`, but not indices, which only fail to build."""
    if inside and changed(node):
        yield node
    if isinstance(node, ast.Call):
        inside |= ast.unparse(node.func).rpartition(".")[2] in ("eq", "delay", "pulse", "If")
    for child in [node.value] if isinstance(node, ast.Subscript) else ast.iter_child_nodes(node):
        yield from driven_parts(child, inside)


def mutated(source, node):
    lines = source.splitlines(keepends=True)
    before = "".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
    after = lines[node.end_lineno - 1][node.end_col_offset :] + "".join(lines[node.end_lineno :])
    return f"{before}({ast.unparse(changed(node))}){after}"


def verdict(copy, tests):
    command = [sys.executable, "-B", "-m", "pytest", "-qx", *(f"tests/{n}" for n in tests.split())]
    try:
        result = subprocess.run(
            command, cwd=copy, env=os.environ | {"PYTHONPATH": str(copy)}, timeout=SECONDS,
            capture_output=True,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        return "hung"
    return {0: "SURVIVED", 1: "noticed"}.get(result.returncode, "broke the test run")


def main(each: int = 2, seed: int = 0, only: str = ""):
    verdicts = []
    with TemporaryDirectory(prefix="lutloom-") as name:
        copy = Path(name) / "copy"
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
        for file in (file for file in TESTS if only in file):
            source = (path := copy / "hw" / file).read_text()
            nodes = [*driven_parts(ast.parse(source))]
            for node in random.Random(f"{seed} {file}").sample(nodes, min(each, len(nodes))):
                path.write_text(mutated(source, node))
                verdicts.append(verdict(copy, TESTS[file]))
                change = f"{ast.unparse(node)} -> {ast.unparse(changed(node))}"
                print(f"{verdicts[-1]}: hw/{file}:{node.lineno}: {change}", flush=True)
            path.write_text(source)
    print(f"{verdicts.count('noticed')} of {len(verdicts)} were noticed")
    raise typer.Exit(set(verdicts) != {"noticed"})


if __name__ == "__main__":
    typer.run(main)
