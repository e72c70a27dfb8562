"""Experiments: recipes, and axes of named settings whose every combination is trained."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated

from pydantic import Field

from sw import zoo
from sw.errors import InputError
from sw.files import Schema, read_yaml, validate
from sw.recipe import Recipe, load_recipe

MOST_TRIALS = 10_000

Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w+.-]{0,39}$")]
Axis = Annotated[dict[Label, list[str]], Field(min_length=1)]


@dataclass(frozen=True)
class Trial:
    """`labels` name its place on each axis."""

    labels: dict[str, str]
    recipe: Recipe

    @property
    def name(self) -> str:
        return "_".join([*self.labels.values(), f"seed{self.recipe.seed}"])


class Base(Schema):
    recipe: str
    settings: list[str] = []


class Experiment(Schema):
    recipes: dict[Label, Base] = Field(min_length=1)
    axes: dict[Label, Axis] = Field(min_length=1)

    def trials(
        self, recipe: str | None = None, only: Sequence[str] = (), seeds: int = 1,
        settings: Sequence[str] = (), epochs: int | None = None,
    ) -> list[Trial]:  # fmt: skip
        """A `recipe` that is not one of its own takes their place. `settings` precede the axes'."""
        bases, axes = self.recipes, dict(self.axes)
        if recipe:
            bases = {Path(recipe).stem: bases.get(recipe.lower(), Base(recipe=recipe))}
        for choice in only:
            name, _, labels = choice.partition("=")
            name = _one_of(name, axes, "--only takes AXIS=A,B with an axis")
            chosen = [_one_of(n, self.axes[name], f"{name} is") for n in re.split("[,;]", labels)]
            axes[name] = {label: self.axes[name][label] for label in chosen}
        if len(bases) * math.prod(map(len, axes.values())) * seeds > MOST_TRIALS:
            raise InputError(f"the experiment has more than the limit of {MOST_TRIALS:,} runs")
        trials, grid = [], product(*(axis.items() for axis in axes.values()))
        for (title, base), places in product(bases.items(), grid):
            own = [*base.settings, *settings, *(s for _, changes in places for s in changes)]
            first = load_recipe(zoo.find_recipe(base.recipe), own, epochs)
            named = {"recipe": title, **{a: p[0] for a, p in zip(axes, places, strict=True)}}
            trials += [
                Trial(named, first.model_copy(update={"seed": first.seed + n}))
                for n in range(seeds)
            ]
        return trials


def _one_of(typed: str, known: dict, what: str) -> str:
    if found := [name for name in known if name.lower() == typed.strip().lower()]:
        return found[0]
    raise InputError(f"{what} one of {', '.join(known)}, not {typed!r}")


def load_experiment(path: Path) -> Experiment:
    return validate(Experiment, read_yaml(path), path)
