"""A training step of an adder network, and of the same with convolutions.

`python -m bench.training_step [RECIPE] [--set KEY=VALUE]`
"""

import time
from typing import Annotated

import torch
import typer
from tabulate import tabulate

from sw import zoo
from sw.recipe import Recipe, load_recipe
from sw.training.memory import keep_freed_memory
from sw.training.methods import method_for
from sw.training.optimizers import optimizer_for

CLASSES, REPEATS = 10, 8


def step_milliseconds(recipe: Recipe, phase: str) -> float:
    """Forward, backward and the update, for the phase's own batch; the best of several."""
    loss, schedule = method_for(recipe, CLASSES).loss(phase).train(), getattr(recipe, phase)
    optimizer, times = optimizer_for(loss, schedule), []
    inputs = torch.randn(schedule.batch, *recipe.picture.size, recipe.picture.channels)
    for _ in range(REPEATS):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss(inputs.permute(0, 3, 1, 2), torch.arange(schedule.batch) % CLASSES).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def main(
    name: Annotated[str, typer.Argument()] = "q_a2nn_4bit",
    settings: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    torch.set_num_threads(1)
    keep_freed_memory()
    forms = ([*(settings or []), f"network.form={form}"] for form in ("listed", "cnn"))
    recipes, rows = [load_recipe(zoo.find_recipe(name), own) for own in forms], []
    for phase in ("teacher", "student"):
        adders, convolutions = (step_milliseconds(recipe, phase) for recipe in recipes)
        rows.append((phase, adders, convolutions, adders / convolutions))
    print(tabulate(rows, ["", "adders, ms", "convolutions, ms", "ratio"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    typer.run(main)
