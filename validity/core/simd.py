"""Fixed-width vectors for kernels, which keep running sums in registers.

Numba's auto-vectoriser stores them to memory at every step. LLVM splits these vectors into
whatever the processor has, and every lane is computed alike, so a row's result does not depend
on its place in a chunk. Array arguments must be C-contiguous; offsets are flat and unchecked.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel.manager import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, models, register_model

LANES = 32
FEW_LANES = 8  # for lanes that run over columns or clusters, of which there may be few

Typed = tuple[Signature, Callable[..., ir.Value]]  # an operation's types, and what emits its code
Operation = Callable[..., Any]  # of vectors, which have no Python type


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"Vector({dtype} x {width})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def operation(typer: Callable[..., Typed]) -> Operation:
    """Declare a function for kernels."""
    declared: Operation = intrinsic(typer)
    return declared


def addresses(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> list[ir.Value]:
    """The arguments, with each array replaced by the address of its data."""
    return [
        context.make_array(kind)(context, builder, arg).data
        if isinstance(kind, types.Array)
        else arg
        for kind, arg in zip(signature.args, args, strict=True)
    ]


def emit_load(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.load(builder.bitcast(builder.gep(data, [offset]), kind.as_pointer()), align=1)


def emit_store(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value, value: ir.Value) -> None:
    builder.store(value, builder.bitcast(builder.gep(data, [offset]), value.type.as_pointer()), 1)


def emit_splat(builder: ir.IRBuilder, value: ir.Value, width: int) -> ir.Value:
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), width)(None))


def emit_call(
    builder: ir.IRBuilder, name: str, *args: ir.Value, flags: tuple[str, ...] = ()
) -> ir.Value:
    """Call one of LLVM's own functions on floats, or vectors of them, of one type."""
    kind = args[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(kind, [kind] * len(args)), f"llvm.{name}.{suffix}"
    )
    return builder.call(function, args, fastmath=flags)


def emit_extreme(builder: ir.IRBuilder, which: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """The "min" or "max". A stored select would become a masked store, which AMD runs slowly."""
    return emit_call(builder, f"{which}num", a, b, flags=("nnan", "nsz"))


def emit_bits(builder: ir.IRBuilder, flags: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


def _load(width: int) -> Operation:
    """Declare the function that gives `width` values of `array` from `offset` on."""

    def typer(_: object, array: types.Type, offset: types.Type) -> Typed:
        def emit(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            args: Sequence[ir.Value],
        ) -> ir.Value:
            data, offset = addresses(context, builder, signature, args)
            return emit_load(builder, data, offset, context.get_value_type(signature.return_type))

        return _Vector(array.dtype, width)(array, types.intp), emit

    return operation(typer)


def _splat(width: int) -> Operation:
    """Declare the function that gives `value` in each of `width` lanes."""

    def typer(_: object, value: types.Type) -> Typed:
        def emit(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            args: Sequence[ir.Value],
        ) -> ir.Value:
            return emit_splat(builder, args[0], width)

        return _Vector(value, width)(value), emit

    return operation(typer)


load, load_few = _load(LANES), _load(FEW_LANES)
splat, splat_few = _splat(LANES), _splat(FEW_LANES)


@operation
def store(_: object, array: types.Type, offset: types.Type, vector: types.Type) -> Typed:
    """Write `vector` into `array` from `offset` on."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        emit_store(builder, *addresses(context, builder, signature, args))

    return types.void(array, types.intp, _Vector(array.dtype, vector.width)), emit


@operation
def add_squared_gap(_: object, total: types.Type, a: types.Type, b: types.Type) -> Typed:
    """total + (a - b)^2, fused where the processor can."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        gap = builder.fsub(args[1], args[2])
        return emit_call(builder, "fmuladd", gap, gap, args[0])

    return total(total, total, total), emit


@operation
def if_less(
    _: object, a: types.Type, b: types.Type, then: types.Type, otherwise: types.Type
) -> Typed:
    """Lane by lane, `then` where a < b, else `otherwise`."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return then(a, a, then, then), emit


@operation
def square_root(_: object, a: types.Type) -> Typed:
    """The root of each lane."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return emit_call(builder, "sqrt", *args)

    return a(a), emit


@operation
def least_lane(_: object, a: types.Type) -> Typed:
    """The least of the lanes, none of which is NaN."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        vector = args[0]
        while (half := vector.type.count // 2) > 0:
            picks = ir.VectorType(ir.IntType(32), half)
            left, right = (
                builder.shuffle_vector(vector, vector, picks(list(range(first, first + half))))
                for first in (0, half)
            )
            vector = emit_extreme(builder, "min", left, right)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return a.dtype(a), emit


@operation
def at_most(_: object, a: types.Type, b: types.Type) -> Typed:
    """A word with a bit set for each lane in which a <= b."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return emit_bits(builder, builder.fcmp_ordered("<=", *args))

    return types.int64(a, b), emit


@operation
def in_order(_: object, a: types.Type, b: types.Type) -> Typed:
    """Lane by lane, the lesser and the greater."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        both = [emit_extreme(builder, which, *args) for which in ("min", "max")]
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(a, 2)(a, b), emit


def _lane_by_lane(instruction: str) -> Operation:
    """Declare the function of two vectors that is one of LLVM's instructions."""

    def typer(_: object, a: types.Type, b: types.Type) -> Typed:
        def emit(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            args: Sequence[ir.Value],
        ) -> ir.Value:
            return getattr(builder, instruction)(*args)

        return a(a, a), emit

    return operation(typer)


plus, subtract, times = map(_lane_by_lane, ("fadd", "fsub", "fmul"))
