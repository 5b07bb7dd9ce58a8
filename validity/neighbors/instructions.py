"""The vector instructions of the neighbour search that plain loops do not compile to.

Arrays must be C-contiguous; offsets are flat and unchecked.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from prefect_kscout.validity.simd import LANES

TILE = 16  # points screened at once
QUAD = 4  # against this many queries, which makes one bit of a 64-bit word for each pair

_FLOAT, _DOUBLE, _WORD = ir.FloatType(), ir.DoubleType(), ir.IntType(64)


def _instruction(typer: Callable[..., Any]) -> Any:
    return intrinsic(typer)


def _pointers(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """The arguments, with each array replaced by the address of its data."""
    return [
        context.make_array(kind)(context, builder, arg).data
        if isinstance(kind, types.Array)
        else arg
        for kind, arg in zip(signature.args, args, strict=True)
    ]


def _load(builder: Any, data: Any, offset: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(data, [offset]), kind.as_pointer()), align=1)


def _splat(builder: Any, value: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, _WORD(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), width)(None))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _WORD)


@_instruction
def at_most(_: Any, a: Any, b: Any) -> Any:
    """A word with a bit set for each lane in which a <= b."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _bits(builder, builder.fcmp_ordered("<=", *args))

    return types.int64(a, b), emit


@_instruction
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@_instruction
def store_narrowed(_: Any, array: Any, offset: Any, a: Any, b: Any, scale: Any) -> Any:
    """Write the lanes of (a - b) x scale into a float32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data, offset, a, b, scale = _pointers(context, builder, signature, args)
        narrow = ir.VectorType(_FLOAT, LANES)
        values = builder.fptrunc(builder.fmul(builder.fsub(a, b), scale), narrow)
        builder.store(values, builder.bitcast(builder.gep(data, [offset]), narrow.as_pointer()), 1)

    return types.void(array, types.intp, a, b, scale), emit


@_instruction
def screen(_: Any, tiles: Any, tile: Any, queries: Any, limits: Any, lanes: Any, d: Any) -> Any:
    """Bit TILE x i + j is set unless point j's norm + its product with query i exceeds i's limit.

    A tile is (d + 1, TILE) with the norms last; `queries` is (d, LANES); `lanes` names QUAD of
    them. All is float32, and a NaN from overflow sets the bit.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        tiles, tile, queries, limits, lanes, d = _pointers(context, builder, signature, args)
        lanes = cgutils.unpack_tuple(builder, lanes)
        vector = ir.VectorType(_FLOAT, TILE)
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{TILE}f32"
        )
        first = builder.mul(tile, builder.add(d, _WORD(1)))

        def column(j: Any) -> Any:
            return _load(builder, tiles, builder.mul(builder.add(first, j), _WORD(TILE)), vector)

        def spread(data: Any, offset: Any) -> Any:
            return _splat(builder, _load(builder, data, offset, _FLOAT), TILE)

        sums = [cgutils.alloca_once_value(builder, column(d)) for _ in lanes]
        with cgutils.for_range(builder, d) as loop:
            points, row = column(loop.index), builder.mul(loop.index, _WORD(LANES))
            for total, lane in zip(sums, lanes, strict=True):
                value = spread(queries, builder.add(row, lane))
                builder.store(builder.call(fused, [points, value, builder.load(total)]), total)
        words = []
        for i, (total, lane) in enumerate(zip(sums, lanes, strict=True)):
            near = builder.fcmp_unordered("<=", builder.load(total), spread(limits, lane))
            words.append(builder.shl(_bits(builder, near), _WORD(TILE * i)))
        return reduce(builder.or_, words)

    return types.int64(tiles, types.intp, queries, limits, lanes, types.intp), emit


@_instruction
def squared_distance(_: Any, A: Any, i: Any, B: Any, j: Any, d: Any) -> Any:
    """Between row i of A and row j of B, unfused and summed in eight lanes and then the rest.

    That is NumPy's order up to 128 columns, so even ties that hang on the last bit match it.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        A, i, B, j, d = _pointers(context, builder, signature, args)
        a, b = builder.gep(A, [builder.mul(i, d)]), builder.gep(B, [builder.mul(j, d)])

        def accumulate(total: Any, kind: Any, start: Any, stop: Any, step: int) -> Any:
            cell = cgutils.alloca_once_value(builder, total)
            with cgutils.for_range_slice(builder, start, stop, _WORD(step)) as (at, _):
                gap = builder.fsub(_load(builder, a, at, kind), _load(builder, b, at, kind))
                builder.store(builder.fadd(builder.load(cell), builder.fmul(gap, gap)), cell)
            return builder.load(cell)

        whole, eight = builder.and_(d, _WORD(-8)), ir.VectorType(_DOUBLE, 8)
        head = cgutils.alloca_once_value(builder, _DOUBLE(0.0))
        with builder.if_then(builder.icmp_signed(">", whole, _WORD(0))):
            lanes = accumulate(eight(None), eight, _WORD(0), whole, 8)
            sums = [builder.extract_element(lanes, _WORD(lane)) for lane in range(8)]
            while len(sums) > 1:
                sums = [builder.fadd(x, y) for x, y in zip(sums[::2], sums[1::2], strict=True)]
            builder.store(sums[0], head)
        return accumulate(builder.load(head), _DOUBLE, whole, d, 1)

    return types.float64(A, types.intp, B, types.intp, types.intp), emit
