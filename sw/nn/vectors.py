"""A vector type for Numba, whose auto-vectorizer cannot keep a block in registers."""

from collections.abc import Callable
from typing import Any

import numba
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
WIDE_LANES = 16 if binding.get_host_cpu_features().get("avx512f") else LANES

_Operation = Callable[[Any, Any, Any], Any]


def can_reach(x: torch.Tensor) -> bool:
    """Whether Numba's kernels can work on it."""
    return x.is_cpu


def match_torch_threads() -> int:
    """Gives Numba as many threads as PyTorch has, and returns that number."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:  # Numba's start resets the OpenMP pool they share.
        torch.set_num_threads(threads)
    return threads


class Vector(types.Type):
    def __init__(self, element: types.Type, lanes: int = LANES):
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector):
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


def _in_every_lane(builder: Any, element: Any, lanes: int = LANES) -> Any:
    empty = ir.VectorType(element.type, lanes)(ir.Undefined)
    first = builder.insert_element(empty, element, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), lanes)(None))


def _readers(lanes: int) -> tuple[Any, Any]:
    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        """The elements from the flat `index` of a contiguous array, unchecked."""

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = context.get_value_type(signature.return_type).as_pointer()
            address = _address(context, builder, signature, values)
            return builder.load(builder.bitcast(address, pointer), align=1)

        return Vector(array.dtype, lanes)(array, types.intp), emit

    @intrinsic
    def spread(typing: Any, array: Any, index: Any) -> Any:
        """The element at the flat `index`, in every lane."""

        def emit(context: Any, builder: Any, *call: Any) -> Any:
            return _in_every_lane(builder, builder.load(_address(context, builder, *call)), lanes)

        return Vector(array.dtype, lanes)(array, types.intp), emit

    return load, spread


load, spread = _readers(LANES)
load_wide, spread_wide = _readers(WIDE_LANES)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def ones_in(typing: Any, vector: Any) -> Any:
    """Each 64-bit lane's population count."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.ctpop.v{LANES}i64")
        return builder.call(function, values)

    return vector(vector), emit


@intrinsic
def narrow(typing: Any, vector: Any, shift: Any) -> Any:
    """The low 32 bits of each lane, shifted left."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low = builder.trunc(values[0], ir.VectorType(ir.IntType(32), LANES))
        return builder.shl(low, _in_every_lane(builder, values[1]))

    return Vector(types.int32)(vector, types.int32), emit


def _lanewise(on_floats: _Operation | None, on_integers: _Operation | None = None) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        operation = on_floats if isinstance(a.element, types.Float) else on_integers
        if operation is None:
            return None  # Numba then reports that no form takes these types.
        return a(a, b), lambda context, builder, signature, values: operation(builder, *values)

    return apply


add = _lanewise(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]), ir.IRBuilder.add)
subtract = _lanewise(ir.IRBuilder.fsub)
multiply = _lanewise(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
xor = _lanewise(None, ir.IRBuilder.xor)
minimum = _lanewise(
    lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b),
    lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b),
)
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
