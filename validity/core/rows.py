"""Vector code for one row of any width: eight columns at a time, and then the rest.

Numba's own vector loops begin only at some dozens of columns. Arrays must be C-contiguous and
float64; row numbers are unchecked.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from prefect_kscout.validity.core.simd import (
    Typed,
    addresses,
    emit_extreme,
    emit_load,
    emit_splat,
    emit_store,
    operation,
)

_DOUBLE, _WORD = ir.DoubleType(), ir.IntType(64)
_EIGHT = ir.VectorType(_DOUBLE, 8)


def _check_layout(*matrices: types.Type) -> None:
    """Refuse to compile for any other array, from which the code would read garbage."""
    for each in matrices:
        if each.dtype != types.float64 or each.layout != "C":
            raise TypeError(f"Rows must be C-contiguous and float64, not {each}.")


def _emit_columns(
    builder: ir.IRBuilder, d: ir.Value, body: Callable[[ir.Value, ir.Type], None]
) -> None:
    """Emit `body(first column, type)` for each eight of d columns, and for each of the rest."""
    whole = builder.and_(d, _WORD(-8))
    for kind, start, stop, step in (_EIGHT, _WORD(0), whole, 8), (_DOUBLE, whole, d, 1):
        with cgutils.for_range_slice(builder, start, stop, _WORD(step)) as (at, _):
            body(at, kind)


@operation
def squared_distance(
    _: object, A: types.Type, i: types.Type, B: types.Type, j: types.Type, d: types.Type
) -> Typed:
    """Between row i of A and row j of B, unfused and summed in eight lanes and then the rest.

    That is NumPy's order up to 128 columns, so even ties that hang on the last bit match it.
    """
    _check_layout(A, B)

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        A, i, B, j, d = addresses(context, builder, signature, args)
        a, b = builder.gep(A, [builder.mul(i, d)]), builder.gep(B, [builder.mul(j, d)])

        def accumulate(
            total: ir.Value, kind: ir.Value, start: ir.Value, stop: ir.Value, step: int
        ) -> ir.Value:
            cell = cgutils.alloca_once_value(builder, total)
            with cgutils.for_range_slice(builder, start, stop, _WORD(step)) as (at, _):
                gap = builder.fsub(emit_load(builder, a, at, kind), emit_load(builder, b, at, kind))
                builder.store(builder.fadd(builder.load(cell), builder.fmul(gap, gap)), cell)
            return builder.load(cell)

        whole = builder.and_(d, _WORD(-8))
        head = cgutils.alloca_once_value(builder, _DOUBLE(0.0))
        with builder.if_then(builder.icmp_signed(">", whole, _WORD(0))):
            lanes = accumulate(_EIGHT(None), _EIGHT, _WORD(0), whole, 8)
            sums = [builder.extract_element(lanes, _WORD(lane)) for lane in range(8)]
            while len(sums) > 1:
                sums = [builder.fadd(x, y) for x, y in zip(sums[::2], sums[1::2], strict=True)]
            builder.store(sums[0], head)
        return accumulate(builder.load(head), _DOUBLE, whole, d, 1)

    return types.float64(A, types.intp, B, types.intp, types.intp), emit


@operation
def add_row(
    _: object,
    A: types.Type,
    i: types.Type,
    B: types.Type,
    j: types.Type,
    d: types.Type,
    weight: types.Type,
) -> Typed:
    """A[i] += weight x B[j], unfused."""
    _check_layout(A, B)

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        A, i, B, j, d, weight = addresses(context, builder, signature, args)
        a, b = builder.gep(A, [builder.mul(i, d)]), builder.gep(B, [builder.mul(j, d)])

        def add(at: ir.Value, kind: ir.Type) -> None:
            factor = emit_splat(builder, weight, 8) if kind is _EIGHT else weight
            added = builder.fmul(factor, emit_load(builder, b, at, kind))
            emit_store(builder, a, at, builder.fadd(emit_load(builder, a, at, kind), added))

        _emit_columns(builder, d, add)

    return types.void(A, types.intp, B, types.intp, types.intp, types.float64), emit


@operation
def widen(
    _: object,
    low: types.Type,
    high: types.Type,
    i: types.Type,
    X: types.Type,
    j: types.Type,
    d: types.Type,
) -> Typed:
    """Widen the box from low[i] to high[i] to hold X[j], which has no NaN."""
    _check_layout(low, high, X)

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        low, high, i, X, j, d = addresses(context, builder, signature, args)

        def include(at: ir.Value, kind: ir.Type) -> None:
            x = emit_load(builder, X, builder.add(builder.mul(j, d), at), kind)
            side = builder.add(builder.mul(i, d), at)
            for which, bounds in ("min", low), ("max", high):
                bound = emit_extreme(builder, which, x, emit_load(builder, bounds, side, kind))
                emit_store(builder, bounds, side, bound)

        _emit_columns(builder, d, include)

    return types.void(low, high, types.intp, X, types.intp, types.intp), emit
