"""Fixed-width vectors for kernels, which keep running sums in registers.

Numba's auto-vectoriser stores them to memory at every step. LLVM splits these vectors into
whatever the processor has, and every lane is computed alike, so a row's result does not depend
on its place in a chunk. Array arguments must be C-contiguous; offsets are flat and unchecked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype} x {LANES})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _operation(typer: Callable[..., Any]) -> Any:
    return intrinsic(typer)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(_Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


@_operation
def load(_: Any, array: Any, offset: Any) -> Any:
    """The LANES values of `array` from `offset` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=1)

    return _Vector(array.dtype)(array, types.intp), emit


@_operation
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` into `array` from `offset` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, _Vector(array.dtype)), emit


@_operation
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        first = builder.insert_element(empty, args[0], ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        return builder.shuffle_vector(first, empty, zeros)

    return _Vector(value)(value), emit


@_operation
def add_squared_gap(_: Any, total: Any, a: Any, b: Any) -> Any:
    """total + (a - b)^2, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0].type
        name = f"llvm.fmuladd.v{LANES}f{total.dtype.bitwidth}"
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), name
        )
        gap = builder.fsub(args[1], args[2])
        return builder.call(fused, [gap, gap, args[0]])

    return total(total, total, total), emit


@_operation
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then` where a < b, else `otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return then(a, a, then, then), emit


@_operation
def subtract(_: Any, a: Any, b: Any) -> Any:
    """a - b."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fsub(*args)

    return a(a, a), emit
