"""The leading eigenpairs of a sparse symmetric matrix whose eigenvalues lie from -1 to 1.

Subspace iteration with a Chebyshev filter (Zhou, Saad, Tiago and Chelikowsky 2006): a polynomial of
the matrix damps every eigenvalue below those of the block. Unlike Lanczos it takes many vectors at
once, and nearly all of its work needs only float32.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from prefect_kscout.validity.clustering.threads import map_on_sample
from prefect_kscout.validity.core import simd
from prefect_kscout.validity.core.arrays import Array, Floats, aligned, ready
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.sample import stream
from prefect_kscout.validity.core.simd import LANES, load, splat, store

# How much one filter may amplify the eigenvalue 1. At first float32 would lose the weaker vectors
# under more; later they hold little of the strong ones.
_FIRST_GROWTH, _GROWTH = 1e4, 1e7
_MOST_DEGREE, _MOST_ROUNDS = 200, 20
# The last vector's residual, over its eigenvalue's distance from 1; the least that float32 allows.
_TOLERANCE, _LEAST_RESIDUAL = 1e-2, 3e-6


class _Matrix(NamedTuple):
    """Compressed rows."""

    starts: Array
    columns: Array
    values: Array  # float32


def block_width(count: int) -> int:
    """Return how many vectors are iterated to find `count`: spare ones speed up the last."""
    return LANES * math.ceil((count + max(12, count / 8)) / LANES)


def leading_pairs(matrix: sparse.csr_array, count: int) -> tuple[Floats, Floats]:
    """Return the `count` greatest eigenvalues, descending, and their vectors as (rows, count)."""
    n, width = matrix.shape[0], block_width(count)
    rounded = _Matrix(
        ready(matrix.indptr, np.int64),
        ready(matrix.indices, np.int32),
        ready(matrix.data, np.float32),
    )
    vectors = stream(0, "eigenvectors").random((n, width)) - 0.5
    cutoff, growth = 0.6, _FIRST_GROWTH
    for _ in range(_MOST_ROUNDS):
        steepness = math.acosh((3 - cutoff) / (1 + cutoff))  # of the polynomial's growth at 1
        degree = int(np.clip(math.log(growth) / steepness, 2, _MOST_DEGREE))
        products = np.empty_like(vectors)
        filtering = partial(_filter_columns, matrix, rounded, vectors, products, cutoff, degree)
        map_on_sample(filtering, range(0, width, LANES), n * degree // 8)
        values, vectors = _ritz_pairs(vectors, products)
        last = slice(max(count - 3, 0), count)
        residual = np.linalg.norm(
            matrix @ vectors[:, last] - vectors[:, last] * values[last], axis=0
        )
        if residual.max() <= max(_TOLERANCE * (1 - values[count - 1]), _LEAST_RESIDUAL):
            break
        cutoff, growth = float(np.clip(values[-1], -0.5, 1 - 1e-6)), _GROWTH
    return values[:count], vectors[:, :count]


def _filter_columns(
    matrix: sparse.csr_array,
    rounded: _Matrix,
    vectors: Floats,
    products: Floats,
    cutoff: float,
    degree: int,
    first: int,
) -> None:
    """Filter LANES columns of `vectors` in place, and put the matrix times them in `products`."""
    columns = slice(first, first + LANES)
    terms = aligned((2, len(vectors), LANES), np.float32)
    terms[0] = vectors[:, columns]
    _recur(rounded, terms, cutoff, degree)
    vectors[:, columns] = filtered = terms[degree % 2].astype(np.float64)
    products[:, columns] = matrix @ filtered


def _ritz_pairs(vectors: Floats, products: Floats) -> tuple[Floats, Floats]:
    """The best eigenpairs within the span of `vectors`, descending."""
    gram, reduced = map_on_sample(vectors.T.dot, [vectors, products], len(vectors) * 8)
    scale = np.diag(gram) ** -0.5
    lengths, axes = np.linalg.eigh(gram * scale * scale[:, None])
    basis = scale[:, None] * axes / np.sqrt(np.maximum(lengths, 1e-13))
    values, rotation = np.linalg.eigh(basis.T @ reduced @ basis)
    return values[::-1], vectors @ np.ascontiguousarray((basis @ rotation)[:, ::-1])


@kernel
def _recur(matrix: _Matrix, terms: Array, cutoff: float, degree: int) -> None:
    """Leave T(matrix) terms[0] in terms[degree % 2], for the Chebyshev polynomial T of that degree
    that stays within 1 from -1 to `cutoff`. terms[1] starts as zeros."""
    starts, columns, values = matrix
    middle, radius = (cutoff - 1) / 2, (cutoff + 1) / 2
    for power in range(degree):
        now, before = terms[power % 2], terms[1 - power % 2]
        factor = splat(np.float32((2 if power else 1) / radius))
        for i in range(len(now)):
            total = simd.times(load(now, i * LANES), splat(np.float32(-middle)))
            for slot in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                row = load(now, np.int64(columns[slot]) * LANES)
                total = simd.plus(total, simd.times(row, splat(values[slot])))
            store(
                before, i * LANES, simd.subtract(simd.times(total, factor), load(before, i * LANES))
            )
