"""A model and its files: the graph in YAML, with its arrays in a safetensors file beside it."""

import hashlib
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import ConfigDict, Field, RootModel

from sw.errors import InputError
from sw.files import Schema, lower_keywords, read_yaml, replacing, validate, write_yaml
from sw.graph import Graph, Node
from sw.operators import Adder, ArgMax, Code, Operator, TensorType, Weighted
from sw.preprocess import Preprocess
from sw.tail import Tail

FORMAT = 1
MAX_WEIGHT_BYTES = 1 << 29
_SEEN, _EDGES = "training_pictures", "input_edges"

Exponent = Annotated[int, Field(ge=-64, le=64)]
Size = Annotated[int, Field(ge=1)]


@dataclass(frozen=True)
class Model:
    """An input or output integer `n` stands for the real number `n * 2**exponent`.

    `seen` holds the digests of the pictures that training used. An imported model has
    `input_edges` and a `tail` in the place of the exponents. Its graph may take all the values of a
    CHW `frame` as the channels of one pixel.
    """

    graph: Graph
    input_exponent: int = 0
    output_exponent: int = 0
    preprocess: Preprocess | None = None
    classes: list[str] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)
    seen: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    input_edges: np.ndarray | None = None
    tail: Tail | None = None
    frame: tuple[int, int, int] | None = None

    def __post_init__(self) -> None:
        channels, scores, tensor = self.frame_shape[0], self.class_count, self.graph.input
        if self.frame and tensor.shape != (math.prod(self.frame), 1, 1):
            raise InputError(f"a frame of {self.frame} does not fill an input of {tensor.shape}")
        if (edges := self.input_edges) is not None:
            fitting = edges.shape in ((1, tensor.top_code), (tensor.channels, tensor.top_code))
            if not fitting or np.isnan(edges).any() or (edges[:, 1:] < edges[:, :-1]).any():
                raise InputError(f"{_EDGES} needs {tensor.top_code} rising values for each channel")
        if self.classes and len(self.classes) != scores:
            raise InputError(f"there are {len(self.classes)} class names for {scores} outputs")
        preprocess = self.preprocess
        if preprocess and (preprocess.channels, len(preprocess.std)) != (
            channels,
            len(preprocess.mean),
        ):
            raise InputError(f"preprocess needs a mean and a std for each of {channels} channels")

    @property
    def gives_mask(self) -> bool:
        """Whether its output is each pixel's label, in the place of scores."""
        return bool(self.graph.nodes) and isinstance(self.graph.nodes[-1].op, ArgMax)

    @property
    def class_count(self) -> int:
        return self.graph.output.high + 1 if self.gives_mask else self.graph.output.channels

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        """The CHW shape of the real values that `quantize` takes."""
        return self.frame or self.graph.input.shape

    @property
    def picture_shape(self) -> tuple[int, int, int]:
        """The CHW shape of the pixels that `encode` takes."""
        return len(self.reading.mean), *self.frame_shape[1:]

    def quantize(self, real: np.ndarray) -> np.ndarray:
        """The input quantizer: to the nearest value, then clamped.

        Ties go to the even integer; between values further apart they go up, so 0 becomes +1.
        With `input_edges`, a code is the number of them that the float32 value reaches.
        """
        tensor = self.graph.input
        real = real.reshape(-1, *tensor.shape) if self.frame else real
        if (edges := self.input_edges) is not None:
            with np.errstate(over="ignore"):
                shares = np.split(real.astype(np.float32), len(edges), 1)
            codes = [np.searchsorted(*pair, "right") for pair in zip(edges, shares, strict=True)]
            return tensor.values(np.concatenate(codes, 1)).astype(np.int32)
        scaled = np.ldexp(real.astype(np.float64), -self.input_exponent)
        if tensor.step == 1:
            return np.rint(scaled).clip(tensor.low, tensor.high).astype(np.int32)
        halves = np.floor(2 * scaled.clip(tensor.low, tensor.high)).astype(np.int32)
        return tensor.values((halves - 2 * tensor.low + tensor.step) // (2 * tensor.step))

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        """Turns 8-bit NCHW pixels into the graph's input."""
        return self.quantize(self.reading.normalize(pixels))

    @property
    def reading(self) -> Preprocess:
        if self.preprocess is None:
            raise InputError("this model has no preprocessing for pictures; give it .npy files")
        return self.preprocess

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """The real numbers that CHW or NCHW output integers stand for."""
        return self.tail.of(outputs) if self.tail else np.ldexp(outputs, self.output_exponent)

    def labels(self, outputs: np.ndarray) -> np.ndarray:
        """Each frame's best class, or its mask; ties go to the lowest."""
        if self.gives_mask:
            return outputs[:, 0]
        if self.graph.output.pixels > 1:
            raise InputError(f"the model gives a {self.graph.output.shape} map, not class scores")
        return outputs[:, :, 0, 0].argmax(1)

    def fingerprint(self) -> bytes:
        """Differs between any two graphs that may compute different things."""
        digest = hashlib.sha256(repr(self.graph.input).encode())
        digest.update(b" " * (self.graph.input.step - 1))
        numbers = {name: number for number, name in enumerate(self.graph.types)}
        for before, node in enumerate(self.graph.nodes):
            if (inputs := [numbers[name] for name in node.inputs]) != [before]:
                digest.update(repr(inputs).encode())
            # The same weights can fill kernels of several shapes; an adder's is square.
            if isinstance(node.op, Weighted) and not isinstance(node.op, Adder):
                digest.update(repr(node.op.weights.shape).encode())
            for _, value in _fields(node.op):
                array = isinstance(value, np.ndarray)
                digest.update(value.astype("<i8").tobytes() if array else repr(value).encode())
        return digest.digest()


def _fields(op: Operator) -> list[tuple[str, Any]]:
    """With `op` first."""
    return sorted(op, key=lambda field: field[0] != "op")


class _Input(Schema):
    shape: tuple[Size, Size, Size]
    low: Code
    high: Code
    step: int = Field(1, ge=1, le=256)
    exponent: Exponent
    edges: Literal[True] | None = None
    frame: tuple[Size, Size, Size] | None = None


class _Weights(Schema):
    file: str = Field(pattern=r"^[^/\\]+$")
    sha256: str


class _Layer(Schema):
    model_config = ConfigDict(extra="allow")

    name: str = Field(min_length=1, max_length=200)
    inputs: tuple[str, ...]


class _Document(Schema):
    format: int
    weights: _Weights
    preprocess: Preprocess | None = None
    input: _Input
    layers: list[_Layer] = Field(min_length=1)
    output_exponent: Exponent
    tail: Tail | None = None
    classes: list[str] = []
    provenance: dict[str, Any] = {}


class _Operator(RootModel[Annotated[Operator, Field(discriminator="op")]]):
    pass


def load_model(path: Path) -> Model:
    raw = read_yaml(path)
    if "format" not in raw and "network" in raw:
        raise InputError(f"{path} is a recipe, not a model; `train` makes a model from it")
    if str(raw.get("format")) != str(FORMAT):
        raise InputError(f"{path} must say `format: {FORMAT}`, not {raw.get('format')!r}")
    document = validate(_Document, lower_keywords(raw, {"op", "mode", "function"}), path)
    arrays = _read_arrays(path, document.weights)
    try:
        nodes, names = [], {"", *(layer.name for layer in document.layers)}
        owners = {key.rpartition(".")[0] for key in arrays} - names
        for layer in document.layers:
            own = {
                key.rpartition(".")[2]: array
                for key, array in arrays.items()
                if key.rpartition(".")[0] == layer.name
            }
            where = f"layer {layer.name!r}"
            if owners and not own:  # Probably it was renamed in this file alone.
                where += f", which has no arrays in the weights file (unlike {min(owners)!r})"
            op = validate(_Operator, (layer.model_extra or {}) | own, where)
            nodes.append(Node(layer.name, op.root, layer.inputs))
        source = document.input
        if source.low >= source.high:
            raise InputError(f"input.low must be below input.high, not {source.low}")
        if (source.high - source.low) % source.step:
            raise InputError(f"input.step must divide the input's range, not be {source.step}")
        graph = Graph(TensorType(*source.shape, source.low, source.high, source.step), nodes)
        if bool(source.edges) != (_EDGES in arrays):
            raise InputError(f"input.edges must say whether the weights file has {_EDGES}")
        return Model(
            graph, source.exponent, document.output_exponent, document.preprocess,
            document.classes, document.provenance, arrays.get(_SEEN, np.zeros(0, np.int64)),
            arrays.get(_EDGES), document.tail, source.frame,
        )  # fmt: skip
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_arrays(model: Path, weights: _Weights) -> dict[str, np.ndarray]:
    path = model.parent / weights.file
    if not path.is_file():
        raise InputError(f"{model} needs its weights file {weights.file} beside it")
    if path.stat().st_size > MAX_WEIGHT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_WEIGHT_BYTES >> 20} MiB")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != weights.sha256.lower():
        raise InputError(f"{path} is damaged or from another model: its SHA-256 is not {model}'s")
    try:
        return safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError) as error:
        raise InputError(f"{path} is not a safetensors file of integers: {error}") from None


def save_model(model: Model, path: Path) -> None:
    arrays, layers = {_SEEN: model.seen}, []
    for node in model.graph.nodes:
        layer: dict[str, Any] = {"name": node.name, "inputs": list(node.inputs)}
        for key, value in _fields(node.op):
            if isinstance(value, np.ndarray):
                arrays[f"{node.name}.{key}"] = _narrowed(value)
            else:
                layer[key] = value
        layers.append(_Layer(**layer))
    if model.input_edges is not None:
        arrays[_EDGES] = np.ascontiguousarray(model.input_edges)
    content, source = safetensors.numpy.save(arrays), model.graph.input
    weights = path.with_suffix(".safetensors")
    document = _Document(
        format=FORMAT,
        weights=_Weights(file=weights.name, sha256=hashlib.sha256(content).hexdigest()),
        preprocess=model.preprocess,
        input=_Input(
            shape=source.shape,
            low=source.low,
            high=source.high,
            step=source.step,
            exponent=model.input_exponent,
            edges=_EDGES in arrays or None,
            frame=model.frame,
        ),
        layers=layers,
        output_exponent=model.output_exponent,
        tail=model.tail,
        classes=model.classes,
        provenance=model.provenance,
    )
    with replacing(weights) as draft:
        draft.write_bytes(content)
        write_yaml(path, document.model_dump(mode="json", exclude_none=True))


def _narrowed(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.min_scalar_type(-int(abs(array).max()) - 1))
