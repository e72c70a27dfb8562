"""Which of the input's axes are a frame's channels, rows and columns."""

import math

import numpy as np

from sw.importing.source import Source, attributes, kind
from sw.importing.steps import ROLES
from sw.importing.values import in_order

SHAPES = "Identity", "Dropout", "Cast", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose"


def input_layout(source: Source) -> tuple[tuple[int, int, int], np.ndarray, bool]:
    """A frame's CHW shape, each input element's place in it, and whether only a dense layer reads
    it. The way to the first layer tells which axes are which."""
    given = source.shapes[source.input]
    readers, order = source.readers[source.input], in_order(given)
    while readers and kind(node := readers[0]) in (*ROLES, *SHAPES, "Pad"):
        if len(source.variables(node)) > 1:
            break
        shape, readers = source.shapes[node.output[0]], source.readers[node.output[0]]
        perm = attributes(node).get("perm")
        if kind(node) == "Transpose" and len(shape) == order.ndim and shape[0] == 1:
            order = order.transpose(perm)
        elif math.prod(shape) == order.size and len(shape) in (3, 4) and shape[0] == 1:
            order = order.reshape(shape)
    dense = len(readers) == 1 and kind(readers[0]) in ("Gemm", "MatMul")
    if dense and order.ndim == 4 and order.shape[3] in (1, 3) and order.shape[1] not in (1, 3):
        order = order.transpose(0, 3, 1, 2)  # Nothing else says so, but that is a picture's NHWC.
    first, *others = order.shape[1:]
    channels, height, width = first, math.prod(others[:-1]), math.prod(others[-1:])
    if dense and len(others) == 1:
        channels, height = 1, first
    return (channels, height, width), np.argsort(order.ravel()).reshape(given), dense
