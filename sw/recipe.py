"""Recipes: what to train, how to quantize it, and for how long."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self, cast

from pydantic import Field, PositiveFloat, model_validator

from sw.errors import InputError
from sw.files import Schema, later, lower_keywords, parse_yaml, read_yaml, validate
from sw.pictures import MOST_BANDS, Reading
from sw.preprocess import Contrast, Steps

_KEYWORDS = {"kind", "head", "classifier", "scheme", "augment", "feature_loss", "form", "optimizer"}

Extent = Annotated[int, Field(ge=1, le=16)]
Side = Annotated[int, Field(ge=1, le=1024)]
Augment = Literal["mirror", "rotate", "shift", "warp", "zoom", "light", "erase"]


class AnyPicture(Reading):
    size: tuple[Side, Side]
    channels: int = Field(3, ge=1, le=MOST_BANDS)

    @model_validator(mode="after")
    def _one_channel_for_each_band(self) -> Self:
        if self.channels not in ((len(self.bands),) if self.bands else (1, 3)):
            raise ValueError(f"channels must be 1, 3 or the number of bands, not {self.channels}")
        return self


class Picture(AnyPicture):
    """The network sees `(pixel - zero) / 32`, so that 8-bit pixels are its exact integers."""

    zero: int = Field(128, ge=0, le=255)


class FilterLayer(Schema):
    """An adder layer or an ordinary convolution, with its norm and a ReLU."""

    kind: Literal["adder", "conv"]
    filters: int = Field(ge=1, le=4096)
    kernel: Extent = 3
    stride: Extent = 1
    padding: int | None = Field(None, ge=0, le=15)  # None keeps the size at stride 1.


class PoolLayer(Schema):
    kind: Literal["max_pool", "average_pool"]
    kernel: Extent = 2
    stride: Extent = 2
    padding: int = Field(0, ge=0, le=8)


class ResidualLayer(Schema):
    """The input is added before the last ReLU; through a 1x1 layer, if the shape changes."""

    kind: Literal["residual"]
    layers: list[FilterLayer] = Field(min_length=1, max_length=8)


Layer = FilterLayer | PoolLayer | ResidualLayer


class Network(Schema):
    """`layers`, then the global pool `head` unless it is `flatten`, then the classifier.

    The `form` `cnn` makes every layer a convolution, and `addernet` the first and the classifier.
    """

    layers: list[Annotated[Layer, Field(discriminator="kind")]] = Field(
        min_length=1, max_length=128
    )
    head: Literal["average", "max", "flatten"] = "average"
    classifier: Literal["adder", "conv"] = later("adder")
    form: Literal["listed", "cnn", "addernet"] = later("listed")
    relu_limit: float | None = later(None, ge=0.1, le=1000)


class Quantization(Schema):
    bits: int = Field(default=4, ge=1, le=10)
    scheme: Literal["unsigned", "paper"] = "unsigned"
    weight_debias: bool = True
    conv_bits: int = later(8, ge=1, le=10)


class Schedule(Schema):
    """SGD with momentum 0.9 and a cosine decay."""

    epochs: int = Field(ge=0, le=100_000)
    learning_rate: float = Field(gt=0)
    batch: int = Field(32, ge=2, le=4096)
    weight_decay: float = Field(5e-4, ge=0)


class StudentSchedule(Schedule):
    feature_debias: float = Field(1.0, ge=0)  # The paper's lambda; 0 turns distillation off.
    feature_loss: Literal["mean", "sum"] = "mean"


class AdderRecipe(Schema):
    picture: Picture
    network: Network
    quantization: Quantization = Quantization()
    augment: list[Augment] = []
    teacher: Schedule
    student: StudentSchedule
    seed: int = Field(0, ge=0, lt=1 << 31)


class BinaryPicture(AnyPicture):
    """With `steps` the network sees only +1 and -1; without, pixels of `bits` bits."""

    channels: int = Field(1, ge=1, le=MOST_BANDS)
    contrast: Contrast | None = None
    steps: Steps | None = None
    bits: int = Field(4, ge=2, le=8)


class HalfBlock(Schema):
    """A binary convolution and a max-pool. Before a 1-D block, a map's rows are laid end to end."""

    dimensions: Literal[1, 2] = 2
    kernel: Extent = 3
    stride: Extent = 1
    padding: int = Field(0, ge=0, le=15)
    pad_value: int | None = None  # None pads a binary map with -1, and any other with 0.
    pool: Extent = 1
    pool_stride: Extent | None = None  # None is `pool`.


class Block(HalfBlock):
    """The same, then HardTanh, PReLU, norm and sign; above one bit, a norm and a clipped ReLU."""

    filters: int = Field(ge=1, le=4096)
    bits: int = Field(1, ge=1, le=4)


class LastBlock(HalfBlock):
    """A `complete` one goes on with HardTanh, PReLU and norm in floats, as no hardware does."""

    complete: bool = later(False)


class BinaryNetwork(Schema):
    """`half` has a filter for each class, and the sum of a class's positions is its score."""

    blocks: list[Block] = Field(min_length=1, max_length=128)
    half: LastBlock
    hardtanh: int | None = Field(31, ge=1, le=1 << 15)
    prelu: bool = True


class BinarySchedule(Schedule):
    """AdamW and a cosine decay. The sign's sharpness rises by one ratio at every step."""

    weight_decay: float = Field(0.05, ge=0)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    sharpness: tuple[PositiveFloat, PositiveFloat] = (0.01, 10.0)


class BinaryRecipe(Schema):
    picture: BinaryPicture
    network: BinaryNetwork
    augment: list[Augment] = []
    training: BinarySchedule
    seed: int = Field(0, ge=0, lt=1 << 31)


class Bottleneck(Schema):
    """Depthwise with `expansion` filters a channel, pointwise, depthwise; perhaps a shortcut."""

    filters: int = Field(ge=1, le=4096)
    expansion: int = Field(6, ge=1, le=64)
    stride: Extent = 1
    dilation: Extent = 1
    k1: Extent | None = None  # None is the network's.
    k2: Extent | None = None


class Pyramid(Schema):
    """PSPNet's head: averages over `bins` cells along the map's shorter side, each through a
    pointwise layer, join the map; a convolution of `filters` and a classifier label each pixel."""

    bins: list[Side] = Field([1, 2, 3, 6], min_length=1, max_length=8)
    filters: int = Field(ge=1, le=4096)
    kernel: Extent = 3


class PlaneNetwork(Schema):
    """`stem` and `head` are the filters of a strided 3x3 convolution and of a pointwise one."""

    stem: int | None = Field(None, ge=1, le=4096)
    bottlenecks: list[Bottleneck] = Field(min_length=1, max_length=100)
    head: int | None = Field(1280, ge=1, le=4096)
    width: float = Field(1.0, gt=0, le=8)
    k1: Extent = 3
    k2: Extent = 3
    slope: float = Field(0.1, ge=0, le=0.5)
    pyramid: Pyramid | None = later(None)


class PlaneQuantization(Schema):
    weight_bits: int = Field(default=8, ge=2, le=8)
    depthwise_bits: int | None = Field(default=None, ge=2, le=8)  # None is `weight_bits`.
    activation_bits: int = Field(default=8, ge=3, le=8)


class PlaneSchedule(Schedule):
    """Filters turn by `learning_rate` radians a step, with a cosine decay; the rest has AdamW."""

    weight_decay: float = Field(0.05, ge=0)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    optimizer: Literal["turning", "adam"] = later("turning")


class PlaneRecipe(Schema):
    picture: Picture
    network: PlaneNetwork
    quantization: PlaneQuantization = PlaneQuantization()
    augment: list[Augment] = []
    training: PlaneSchedule
    seed: int = Field(0, ge=0, lt=1 << 31)


Recipe = AdderRecipe | BinaryRecipe | PlaneRecipe
# A key of `network` tells each kind from an `AdderRecipe`.
_KINDS: dict[str, type[Recipe]] = {
    "blocks": BinaryRecipe, "half": BinaryRecipe, "bottlenecks": PlaneRecipe,
}  # fmt: skip


def segments(recipe: Recipe) -> bool:
    return isinstance(recipe, PlaneRecipe) and recipe.network.pyramid is not None


def load_recipe(path: Path, settings: Sequence[str] = (), epochs: int | None = None) -> Recipe:
    """Reads a recipe, applies `KEY=VALUE` settings, and bounds each phase to `epochs`."""
    document = read_yaml(path)
    if "format" in document:
        raise InputError(f"{path} is a model, not a recipe")
    for setting in settings:
        _apply(document, setting)
    recipe = recipe_from(document, path)
    if epochs is None:
        return recipe
    phases = {name: part for name, part in recipe if isinstance(part, Schedule)}
    return recipe.model_copy(
        update={
            name: phase.model_copy(update={"epochs": min(epochs, phase.epochs)})
            for name, phase in phases.items()
        }
    )


def recipe_from(document: dict, source: object) -> Recipe:
    document, network = lower_keywords(document, _KEYWORDS), document.get("network")
    kinds = (kind for key, kind in _KINDS.items() if isinstance(network, dict) and key in network)
    return cast(Recipe, validate(next(kinds, AdderRecipe), document, source))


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
    except AttributeError, IndexError, TypeError, ValueError:
        raise InputError(f"the recipe has no place {key!r}") from None
