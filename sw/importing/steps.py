"""Elementwise nodes as functions of each channel. They are run as they are, never imitated."""

import hashlib
from dataclasses import replace

import numpy as np
from onnx import NodeProto, helper

from sw.errors import InputError
from sw.importing.source import Call, Source, attributes, kind
from sw.importing.values import Role, Step, Value

QUANTIZERS = "Quant", "IntQuant", "BipolarQuant", "Trunc", "MultiThreshold", "QuantizeLinear"
ROLES: dict[str, Role] = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Neg"), "affine"),
    **dict.fromkeys(("BatchNormalization", "DequantizeLinear"), "affine"),
    **dict.fromkeys(("Relu", "Clip", "Min", "Max"), "bend"),
    **dict.fromkeys(("LeakyRelu", "PRelu", "Elu", "Sigmoid", "HardSigmoid", "Tanh"), "curve"),
    **dict.fromkeys(QUANTIZERS, "quantizer"),
}


def step_of(source: Source, node: NodeProto, x: Value) -> Step:
    """`x` is the node's one input that is not a constant."""
    name, shape, own = kind(node), source.shapes[node.output[0]], attributes(node)
    first = node.input[0] in source.constants
    if np.prod(shape) != x.places.size or len(source.variables(node)) > 1:
        raise InputError("all its inputs but one must be constants, of no larger shape")
    if first and name not in ("Add", "Sub", "Mul", "Min", "Max"):
        raise InputError("its first input must not be a constant")
    x, rows = replace(x, places=x.places.reshape(shape)), NodeProto()
    rows.CopyFrom(node)
    fixed = {
        place: _for_rows(name, own, source.constants[tensor], x)
        for place, tensor in enumerate(node.input)
        if tensor in source.constants
    }
    if name.endswith("Linear"):  # Every constant of theirs must have the same axes.
        wide = any(array.ndim for array in fixed.values())
        fixed = {n: np.resize(a, x.type.channels) if wide else a for n, a in fixed.items()}
    changes = {"axis": 1, "data_layout": "NCW"}
    for attribute in (a for a in rows.attribute if a.name in changes):
        attribute.CopyFrom(helper.make_attribute(attribute.name, changes[attribute.name]))
    if name == "MultiThreshold" and "data_layout" not in own:
        rows.attribute.append(helper.make_attribute("data_layout", "NCW"))
    if not all(np.isfinite(a).all() for a in fixed.values()) and ROLES[name] != "bend":
        raise InputError("its constants must be finite")

    numbers = [fixed[place].astype(np.float64).ravel() for place in sorted(fixed)]
    with np.errstate(all="ignore"):
        slope, spacing = _slope(name, own, numbers, first), _spacing(name, own, numbers)
    if not np.isfinite(slope).all() or not np.all(spacing is None or spacing > 0):
        raise InputError("it divides by zero, or has a scale that is not above zero")
    key = repr((name, own, first, [(a.dtype, a.tobytes()) for a in fixed.values()])).encode()
    ones = np.ones(x.type.channels)
    return Step(
        Call(rows, fixed, source.opset), name, ROLES[name], slope * ones,
        None if spacing is None else spacing * ones, hashlib.sha256(key).digest(), node.output[0],
        x.places,
    )  # fmt: skip


def _for_rows(name: str, own: dict, constant: np.ndarray, x: Value) -> np.ndarray:
    """The constant for an input of (1, channels, values)."""
    rank, on_axis = x.places.ndim, name == "BatchNormalization" or name.endswith("Linear")
    if name == "MultiThreshold":
        layout = own.get("data_layout") or ("NWC" if rank == 3 else "NC")
        count, along = len(constant), layout.index("C")
        return constant[x.by_channel(np.arange(count).reshape(-1, *[1] * (rank - 1 - along)))]
    if constant.size == 1 and name != "BatchNormalization":
        return constant.reshape(())
    if own.get("block_size") or (on_axis and constant.ndim != 1):
        raise InputError("its constants must be the same all over a channel")
    if on_axis:
        return x.by_channel(constant.reshape(-1, *[1] * (rank - 1 - own.get("axis", 1) % rank)))
    return x.by_channel(constant)[:, None]


def _slope(name: str, own: dict, numbers: list[np.ndarray], first: bool) -> np.ndarray | float:
    match name:
        case "Mul" | "DequantizeLinear":
            return numbers[0]
        case "Div" | "QuantizeLinear":
            return 1 / numbers[0]
        case "Sub" | "Neg":
            return -1 if first or name == "Neg" else 1
        case "BatchNormalization":
            if own.get("training_mode"):
                raise InputError("it is in training mode; export the network after `eval()`")
            return numbers[0] / np.sqrt(numbers[3] + own.get("epsilon", 1e-5))
        case "Trunc" if len(numbers) == 4:
            return 2 ** (numbers[3] - numbers[2])
        case "MultiThreshold":
            return np.sign(own.get("out_scale", 1))
    if own.get("alpha", 0) < 0 or (name == "PRelu" and (numbers[0] < 0).any()):
        raise InputError("its slope must not be negative")
    return 1


def _spacing(name: str, own: dict, numbers: list[np.ndarray]) -> np.ndarray | float | None:
    match name:
        case "Quant" | "IntQuant":
            return numbers[0] * (1 + (numbers[2] == 1) * own.get("signed", 1))
        case "BipolarQuant":
            return 2 * numbers[0]
        case "Trunc":
            return numbers[0 if len(numbers) == 4 else 3]
        case "MultiThreshold":
            return abs(own.get("out_scale", 1))
    return 1 if name == "QuantizeLinear" else None


def has_only_powers_of_two(source: Source) -> bool:
    """Whether every quantizer's scale is one."""
    scaled = {*QUANTIZERS, "DequantizeLinear"} - {"MultiThreshold"}
    scales = (source.constants.get(n.input[1]) for n in source.all_nodes if kind(n) in scaled)
    return all(scale is not None and (np.frexp(scale)[0] == 0.5).all() for scale in scales)
