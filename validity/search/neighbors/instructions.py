"""The inner loops of the neighbour search, as vector code that plain loops do not compile to.

Arrays must be C-contiguous; offsets are flat and unchecked.
"""

from collections.abc import Sequence
from functools import reduce

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from prefect_kscout.validity.core.simd import (
    LANES,
    Typed,
    addresses,
    emit_bits,
    emit_call,
    emit_extreme,
    emit_load,
    emit_splat,
    emit_store,
    operation,
)

TILE = 16  # points screened at once
QUAD = 4  # against this many queries, which makes one bit of a 64-bit word for each pair
STEP = 4  # places of a ranking that move at once

_FLOAT, _DOUBLE, _WORD = ir.FloatType(), ir.DoubleType(), ir.IntType(64)


def _add_product(builder: ir.IRBuilder, total: ir.Value, a: ir.Value, b: ir.Value) -> None:
    builder.store(emit_call(builder, "fmuladd", a, b, builder.load(total)), total)


@operation
def box_gaps(
    _: object,
    out: types.Type,
    at: types.Type,
    group: types.Type,
    low: types.Type,
    high: types.Type,
    node: types.Type,
    d: types.Type,
) -> Typed:
    """Write, from `at` on, the squared distances of a (d, LANES) group to a node's box."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        out, at, group, low, high, node, d = addresses(context, builder, signature, args)
        half = ir.VectorType(_DOUBLE, LANES // 2)  # all lanes at once would not fit the registers
        for first in map(_WORD, (0, half.count)):
            total = cgutils.alloca_once_value(builder, half(None))
            with cgutils.for_range(builder, d) as loop:
                side = builder.add(builder.mul(node, d), loop.index)
                row = builder.add(builder.mul(loop.index, _WORD(LANES)), first)
                x = inside = emit_load(builder, group, row, half)
                for which, data in ("max", low), ("min", high):
                    bound = emit_splat(builder, emit_load(builder, data, side, _DOUBLE), half.count)
                    inside = emit_extreme(builder, which, inside, bound)
                gap = builder.fsub(x, inside)
                _add_product(builder, total, gap, gap)
            emit_store(builder, out, builder.add(at, first), builder.load(total))

    return types.void(out, types.intp, group, low, high, types.intp, types.intp), emit


@operation
def lowest_bit(_: object, word: types.Type) -> Typed:
    """The position of the lowest set bit of a word that is not zero."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@operation
def store_narrowed(
    _: object,
    array: types.Type,
    offset: types.Type,
    a: types.Type,
    b: types.Type,
    scale: types.Type,
) -> Typed:
    """Write the lanes of (a - b) x scale into a float32 array."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        data, offset, a, b, scale = addresses(context, builder, signature, args)
        values = builder.fmul(builder.fsub(a, b), scale)
        emit_store(builder, data, offset, builder.fptrunc(values, ir.VectorType(_FLOAT, LANES)))

    return types.void(array, types.intp, a, b, scale), emit


@operation
def screen(
    _: object,
    tiles: types.Type,
    tile: types.Type,
    queries: types.Type,
    limits: types.Type,
    lanes: types.Type,
    d: types.Type,
) -> Typed:
    """Bit TILE x i + j is set unless point j's norm + its product with query i exceeds i's limit.

    A tile is (d + 1, TILE) with the norms last; `queries` is (d, LANES); `lanes` names QUAD of
    them. All is float32, and a NaN from overflow sets the bit.
    """

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        tiles, tile, queries, limits, lanes, d = addresses(context, builder, signature, args)
        lanes = cgutils.unpack_tuple(builder, lanes)
        vector = ir.VectorType(_FLOAT, TILE)
        first = builder.mul(tile, builder.add(d, _WORD(1)))

        def column(j: ir.Value) -> ir.Value:
            return emit_load(
                builder, tiles, builder.mul(builder.add(first, j), _WORD(TILE)), vector
            )

        def spread(data: ir.Value, offset: ir.Value) -> ir.Value:
            return emit_splat(builder, emit_load(builder, data, offset, _FLOAT), TILE)

        sums = [cgutils.alloca_once_value(builder, column(d)) for _ in lanes]
        with cgutils.for_range(builder, d) as loop:
            points, row = column(loop.index), builder.mul(loop.index, _WORD(LANES))
            for total, lane in zip(sums, lanes, strict=True):
                _add_product(builder, total, points, spread(queries, builder.add(row, lane)))
        words = []
        for i, (total, lane) in enumerate(zip(sums, lanes, strict=True)):
            near = builder.fcmp_unordered("<=", builder.load(total), spread(limits, lane))
            words.append(builder.shl(emit_bits(builder, near), _WORD(TILE * i)))
        return reduce(builder.or_, words)

    return types.int64(tiles, types.intp, queries, limits, lanes, types.intp), emit


@operation
def insert(
    _: object,
    distances: types.Type,
    ids: types.Type,
    lane: types.Type,
    places: types.Type,
    distance: types.Type,
    name: types.Type,
) -> Typed:
    """Put (distance, name) in its place in one sorted row of two (LANES, places) arrays.

    The last entry drops out. No branch depends on the values: the processor could not predict
    it, and that would be most of the cost of a search in few columns.
    """

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        *arrays, lane, places, distance, name = addresses(context, builder, signature, args)
        new = [emit_splat(builder, value, STEP) for value in (distance, name)]
        one_on = ir.VectorType(ir.IntType(32), STEP)(list(range(STEP - 1, 2 * STEP - 1)))
        # Each place gets the earlier of its own entry and (the later of the new and the previous).
        carried = [cgutils.alloca_once_value(builder, value) for value in new]
        first = builder.mul(lane, places)
        steps = cgutils.for_range_slice(builder, first, builder.add(first, places), _WORD(STEP))
        with steps as (at, _):
            old = [
                emit_load(builder, data, at, n.type) for data, n in zip(arrays, new, strict=True)
            ]
            tied = builder.and_(
                builder.fcmp_ordered("==", old[0], new[0]), builder.icmp_signed(">", old[1], new[1])
            )
            moves = builder.or_(builder.fcmp_ordered(">", old[0], new[0]), tied)
            for data, was, value, cell in zip(arrays, old, new, carried, strict=True):
                later = builder.select(moves, was, value)
                previous = builder.shuffle_vector(builder.load(cell), later, one_on)
                if was is old[0]:
                    emit_store(builder, data, at, emit_extreme(builder, "min", previous, was))
                else:
                    emit_store(builder, data, at, builder.select(moves, previous, was))
                builder.store(later, cell)

    return types.void(distances, ids, types.intp, types.intp, types.float64, types.int64), emit
