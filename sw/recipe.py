"""Recipes: what to train, how to quantize it, and for how long."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from sw.errors import InputError
from sw.files import Schema, lower_keywords, parse_yaml, read_yaml, validate

_KEYWORDS = {"kind", "head", "scheme", "augment", "feature_loss"}

Extent = Annotated[int, Field(ge=1, le=16)]


class Picture(Schema):
    """The network sees `(pixel - zero) / 32`, so that 8-bit pixels are its exact integers."""

    size: tuple[Annotated[int, Field(ge=1, le=1024)], Annotated[int, Field(ge=1, le=1024)]]
    channels: Literal[1, 3] = 3
    zero: int = Field(128, ge=0, le=255)


class AdderLayer(Schema):
    """An adder layer, its norm and a ReLU."""

    kind: Literal["adder"]
    filters: int = Field(ge=1, le=4096)
    kernel: Extent = 3
    stride: Extent = 1
    padding: int | None = Field(None, ge=0, le=15)  # None keeps the size at stride 1.


class MaxPoolLayer(Schema):
    kind: Literal["max_pool"]
    kernel: Extent = 2
    stride: Extent = 2
    padding: int = Field(0, ge=0, le=8)


class Network(Schema):
    """`layers`, then the global pool `head`, then a 1x1 adder classifier with its norm."""

    layers: list[Annotated[AdderLayer | MaxPoolLayer, Field(discriminator="kind")]] = Field(
        min_length=1, max_length=128
    )
    head: Literal["average", "max"] = "average"


class Quantization(Schema):
    bits: int = Field(default=4, ge=2, le=10)
    scheme: Literal["unsigned", "paper"] = "unsigned"
    weight_debias: bool = True


class Schedule(Schema):
    """SGD with momentum 0.9 and a cosine decay."""

    epochs: int = Field(ge=0, le=100_000)
    learning_rate: float = Field(gt=0)
    batch: int = Field(32, ge=2, le=4096)
    weight_decay: float = Field(5e-4, ge=0)


class StudentSchedule(Schedule):
    feature_debias: float = Field(1.0, ge=0)  # The paper's lambda; 0 turns distillation off.
    feature_loss: Literal["mean", "sum"] = "mean"


class Recipe(Schema):
    picture: Picture
    network: Network
    quantization: Quantization = Quantization()
    augment: list[Literal["mirror", "rotate"]] = []
    teacher: Schedule
    student: StudentSchedule
    seed: int = Field(0, ge=0, lt=1 << 31)


def load_recipe(path: Path, settings: Sequence[str] = (), epochs: int | None = None) -> Recipe:
    """Reads a recipe, applies `KEY=VALUE` settings, and bounds each phase to `epochs`."""
    document = read_yaml(path)
    if "format" in document:
        raise InputError(f"{path} is a model, not a recipe")
    for setting in settings:
        _apply(document, setting)
    recipe = validate(Recipe, lower_keywords(document, _KEYWORDS), path)
    if epochs is None:
        return recipe
    phases = {"teacher": recipe.teacher, "student": recipe.student}
    return recipe.model_copy(
        update={
            name: phase.model_copy(update={"epochs": min(epochs, phase.epochs)})
            for name, phase in phases.items()
        }
    )


def _apply(document: dict, setting: str) -> None:
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError(f"a setting is KEY=VALUE, such as quantization.bits=6, not {setting!r}")
    value = parse_yaml(text, f"the value of {key}")
    *parents, leaf = key.strip().split(".")
    part = document
    try:
        for name in parents:
            part = part[int(name)] if isinstance(part, list) else part.setdefault(name, {})
        part[int(leaf) if isinstance(part, list) else leaf] = value
    except (AttributeError, IndexError, TypeError, ValueError):
        raise InputError(f"the recipe has no place {key!r}") from None
