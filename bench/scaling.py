"""Time and memory at ten times the layers, weights and pictures: `python -m bench.scaling`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from bench.commands import measured
from bench.networks import noise_pictures
from sw.files import write_yaml

# Layers, their filters, and pictures.
SIZES = {
    "usual": (4, 12, 1_000),
    "10 times the layers": (40, 12, 1_000),
    "10 times the weights": (4, 39, 1_000),
    "10 times the pictures": (4, 12, 10_000),
}


def measure(folder: Path, layers: int, filters: int, pictures: int) -> dict[str, str]:
    data, run = noise_pictures(folder / "data", pictures), folder / "run"
    write_yaml(recipe := folder / "recipe.yaml", {
        "picture": {"size": [16, 16]},
        "network": {"layers": [{"kind": "adder", "filters": filters} for _ in range(layers)]},
        **{phase: {"epochs": 1, "learning_rate": 0.01} for phase in ("teacher", "student")},
    })  # fmt: skip
    commands = {
        "train": ["--recipe", recipe, "--data", data, "--out", run],
        "eval": ["--model", run, "--data", data],
        "plan": ["--model", run],
        "sim": ["--model", run],
    }
    usages = {name: measured(name, *options)[0] for name, options in commands.items()}
    return {n: f"{u.processor_seconds:.1f} s, {u.mebibytes:,.0f} MiB" for n, u in usages.items()}


def main() -> None:
    rows = []
    for title, size in SIZES.items():
        with TemporaryDirectory() as folder:
            rows.append({"": title, **measure(Path(folder), *size)})
    print(tabulate(rows, "keys", "github"))


if __name__ == "__main__":
    main()
