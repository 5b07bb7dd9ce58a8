"""How clearly the density dips between neighbouring K-means centres.

Rows are counted along the line between two centres, within the prism that their shared boundary
sweeps along it. Any single convex blob, Gaussian or uniform, has one peak on such a line, in any
number of columns and at any number of rows; a dip beyond counting noise is real structure.
"""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.geometry import squared_distances
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.rule.table import KMeansMeasures

# The centres sit at 0 and 1, and the bins cover -0.5 to 1.5.
_BINS = 32
_WINDOWS = (2, 4, 6)
_PARTNERS = 2
_PART_ROWS = 1024
# Centres this many summed deviations apart are as far as the cells of uniform data get.
_TOUCHING = 2.0
# A gap holds at most this share of the smaller cluster's rows.
_EMPTY = 0.15


class _CenteredRows(NamedTuple):
    labels: Array
    mass: Floats
    offsets: Floats  # (rows, columns), from the own centre
    products: Floats  # (rows, c): of the offsets with each centre, up to a constant for each row


class _Sides(NamedTuple):
    """Both sides of each boundary between neighbouring centres."""

    starts: Array  # cluster a's sides are listed[starts[a]:starts[a + 1]]
    listed: Array
    others: Array  # the cluster across each side
    apart: Floats  # (c, c): the squared distances between centres
    pull: Floats  # (c,): by what share its own rows' squared distances to a centre are too short


def measure_centers(X: Floats, mass: Floats, centers: Floats, labels: Array) -> KMeansMeasures:
    """Return the inertia and the valleys of these centres. `labels` are the rows' nearest."""
    apart = squared_distances(centers, centers)
    a, b = _neighbouring(apart)
    owners = np.append(a, b)
    order = np.argsort(owners, kind="stable")
    starts = np.searchsorted(owners[order], np.arange(len(centers) + 1))
    # A row pulls its own centre towards itself, which in many columns fakes a valley.
    sizes = np.bincount(labels, minlength=len(centers))
    pull = (sizes / np.maximum(sizes - 1, 0.5)) ** 2 - 1
    sides = _Sides(starts, order, np.append(b, a), apart, pull)
    bins, moments = np.zeros((len(owners), _BINS)), np.zeros((len(owners), 4))
    inertia, directions = 0.0, (centers - centers[0]).T
    for start in range(0, len(X), _PART_ROWS):
        part = slice(start, start + _PART_ROWS)
        offsets = centers.take(labels[part], axis=0)
        np.subtract(X[part], offsets, out=offsets)
        rows = _CenteredRows(labels[part], mass[part], offsets, offsets @ directions)
        inertia += _count(rows, sides, bins, moments)
    depths = np.empty(len(a))
    _depths(bins[: len(a)] + bins[len(a) :, ::-1], moments.reshape(2, -1, 4), X.shape[1], depths)
    # A boundary that few of its clusters' rows face is a corner, and says little.
    facing = moments[:, 3].reshape(2, -1).sum(axis=0) / (sizes[a] + sizes[b] + 1e-9)
    return KMeansMeasures(inertia, depths[facing >= min(0.3, facing.max())])


def _neighbouring(apart: Floats) -> tuple[Array, Array]:
    """Each centre with its nearest few, unless a third lies between them."""
    near = np.zeros(apart.shape, bool)
    nearest = np.argsort(apart, axis=1, kind="stable")[:, : _PARTNERS + 1]
    np.put_along_axis(near, nearest, True, axis=1)
    a, b = np.nonzero(np.triu(near | near.T, 1))
    direct = (apart[a] + apart[b]).min(axis=1) >= apart[a, b] * (1 - 1e-9)
    return a[direct], b[direct]


@kernel
def _depths(profiles: Floats, moments: Floats, n_columns: int, out: Floats) -> None:
    """Fill `out` with each boundary's z-score: of its dip, or of its gap if that is greater."""
    # K-means steers a boundary into chance dips, the better the more columns it has to turn in.
    steered, roots = 0.2 * np.sqrt(n_columns), np.empty(_BINS)
    for i in range(len(out)):
        out[i], between = _dip(profiles[i], steered, roots), 0.0
        for place in range(7 * _BINS // 16, 9 * _BINS // 16):
            between += profiles[i, place]
        # A heavy tail is narrow beside its distance from the core too, but rows lie all the way.
        if between <= _EMPTY * min(moments[0, i, 0], moments[1, i, 0]):
            out[i] = max(out[i], _gap(moments[:, i]))


@kernel
def _dip(profile: Floats, steered: float, roots: Floats) -> float:
    """The Poisson z-score of the emptiest window near the middle against the lower peak."""
    deepest = 0.0
    for width in _WINDOWS:
        n_windows = _BINS - width + 1
        for start in range(n_windows):
            total = 0.0
            for place in range(start, start + width):
                total += profile[place]
            roots[start] = np.sqrt(2 * total)
        for middle in range(3 * _BINS // 8 - width // 2, 5 * _BINS // 8 - width // 2 + 1):
            left = right = roots[middle]
            for other in range(n_windows):
                if other < middle:
                    left = max(left, roots[other])
                else:
                    right = max(right, roots[other])
            peak = min(left, right) + 1e-9
            deepest = max(deepest, peak - roots[middle] - steered * (roots[middle] / peak) ** 2)
    return deepest


@kernel
def _gap(moments: Floats) -> float:
    """A z-score from the empty space between two tight groups, for rows too few to bin."""
    space, spread, fewest = 1.0, 0.0, np.inf
    for side in range(2):
        mass = max(moments[side, 0], 1e-9)
        mean = moments[side, 1] / mass
        space, fewest = space - mean, min(fewest, mass)
        spread += np.sqrt(max(moments[side, 2] / mass - mean**2, 1e-12))
    freedom = min(max(2 * (fewest - 1), 0.0), 20.0)
    return float(np.sqrt(2 * freedom * np.log(max(space / spread / _TOUCHING, 1.0))))


@kernel(fast=True)
def _count(rows: _CenteredRows, sides: _Sides, bins: Floats, moments: Floats) -> float:
    """Add each row to its cluster's side of every boundary, and return the inertia.

    A side's moments are its mass, its sums of t and t^2, and how many rows lay in the prism.
    """
    labels, mass, offsets, further = rows
    starts, listed, others, apart, pull = sides
    inertia = 0.0
    for i in range(len(labels)):
        a, own = np.uint64(labels[i]), 0.0
        for j in range(offsets.shape[1]):
            own += offsets[i, j] ** 2
        inertia += mass[i] * own
        product = further[i, a]
        for e in range(len(apart)):  # now by how much each centre's squared distance is greater
            further[i, e] = apart[a, e] - 2 * (further[i, e] - product)
        for slot in range(starts[a], starts[a + np.uint64(1)]):
            side = np.uint64(listed[slot])
            b = np.uint64(others[side])
            length, to_b = apart[a, b], further[i, b]
            slide = to_b / (2 * length)
            t = 0.5 - slide + pull[a] * own / (2 * length)
            moments[side, 0] += mass[i]
            moments[side, 1] += mass[i] * t
            moments[side, 2] += mass[i] * t * t
            # Slid along the line to the boundary, is the row nearer to a third centre?
            closer = 0
            further[i, a] = further[i, b] = np.inf
            for e in range(len(apart)):
                closer += further[i, e] < slide * (apart[a, e] + length - apart[b, e])
            further[i, b] = to_b
            if not closer:
                moments[side, 3] += 1.0
                if -0.5 <= t < 1.5:
                    bins[side, min(int((t + 0.5) * (_BINS / 2)), _BINS - 1)] += mass[i]
    return inertia
