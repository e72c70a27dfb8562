"""What the translation of one node reads from and adds to."""

from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from sw.errors import InputError
from sw.importing.builder import Builder
from sw.importing.source import Source


@dataclass(frozen=True)
class Scope:
    source: Source
    builder: Builder

    def constant(self, node: NodeProto, place: int, default: object = None) -> np.ndarray:
        name = node.input[place] if place < len(node.input) else ""
        if name not in self.source.constants and (name or default is None):
            raise InputError(f"its input {place + 1} must be a constant")
        constant = np.asarray(self.source.constants.get(name, default), np.float64)
        if not np.isfinite(constant).all():
            raise InputError("its constants must be finite")
        return constant
