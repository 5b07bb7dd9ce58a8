"""How clearly the density dips between neighbouring K-means centres.

Rows are counted along the line between two centres, within the prism that their shared boundary
sweeps along it. Any single convex blob, Gaussian or uniform, has one peak on such a line, in any
number of columns and at any number of rows; a dip beyond counting noise is real structure.
"""

from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.clustering.kmeans.kernels import nearest_centers
from prefect_kscout.validity.clustering.kmeans.local import Points
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.rule.table import Cells

# The centres sit at 0 and 1, and the bins cover -0.5 to 1.5.
_BINS = 32
_WINDOWS = (2, 4, 6)
_PARTNERS = 2
# Centres this many summed deviations apart are as far as the cells of uniform data get.
_TOUCHING = 2.0


def measure_cells(X: Floats, parts: Sequence[Points], centers: Floats) -> Cells:
    """The inertia and the valleys of these centres. `parts` are the rows of X, in order."""
    labels = nearest_centers(X, [centers])[0]
    apart = ready(Points(centers, np.ones(len(centers)), False).squared_distances(centers))
    a, b = _neighbouring(apart)
    sides, others = np.append(a, b), np.append(b, a)
    order = np.argsort(sides, kind="stable")
    starts = np.searchsorted(sides[order], np.arange(len(centers) + 1))
    # A row pulls its own centre towards itself, which in many columns fakes a valley.
    sizes = np.bincount(labels, minlength=len(centers))
    pull = (sizes / np.maximum(sizes - 1, 0.5)) ** 2 - 1
    bins, moments = np.zeros((len(sides), _BINS)), np.zeros((len(sides), 4))
    inertia, done = 0.0, 0
    for part in parts:
        own = labels[done : done + len(part.X)]
        squared = ready(part.squared_distances(centers))
        inertia += _count(
            squared, own, part.weights, apart, pull, starts, order, others, bins, moments
        )
        done += len(own)
    profiles = bins[: len(a)] + bins[len(a) :, ::-1]
    depths = np.maximum(_dips(profiles, X.shape[1]), _gaps(moments.reshape(2, -1, 4)))
    # A boundary that few of its clusters' rows face is a corner, and says little.
    facing = moments[:, 3].reshape(2, -1).sum(axis=0) / (sizes[a] + sizes[b] + 1e-9)
    return Cells(inertia, depths[facing >= min(0.3, facing.max())])


def _neighbouring(apart: Floats) -> tuple[Array, Array]:
    """Each centre with its nearest few, unless a third lies between them."""
    near = np.zeros(apart.shape, bool)
    nearest = np.argsort(apart, axis=1, kind="stable")[:, : _PARTNERS + 1]
    np.put_along_axis(near, nearest, True, axis=1)
    a, b = np.nonzero(np.triu(near | near.T, 1))
    direct = (apart[a] + apart[b]).min(axis=1) >= apart[a, b] * (1 - 1e-9)
    return a[direct], b[direct]


def _dips(profiles: Floats, n_columns: int) -> Floats:
    """The Poisson z-score of the emptiest window near the middle against the lower peak."""
    # K-means steers a boundary into chance dips, the better the more columns it has to turn in.
    steered = 0.2 * np.sqrt(n_columns)
    running = np.cumsum(np.column_stack([np.zeros(len(profiles)), profiles]), axis=1)
    deepest = np.zeros(len(profiles))
    for width in _WINDOWS:
        roots = np.sqrt(2 * (running[:, width:] - running[:, :-width]))
        left = np.maximum.accumulate(roots, axis=1)
        right = np.maximum.accumulate(roots[:, ::-1], axis=1)[:, ::-1]
        middle = slice(3 * _BINS // 8 - width // 2, 5 * _BINS // 8 - width // 2 + 1)
        peaks = np.minimum(left, right) + 1e-9
        dips = peaks - roots - steered * (roots / peaks) ** 2
        deepest = np.maximum(deepest, dips[:, middle].max(axis=1))
    return deepest


def _gaps(moments: Floats) -> Floats:
    """A z-score from the empty space between two tight groups, for rows too few to bin."""
    mass = np.maximum(moments[..., 0], 1e-9)
    means = moments[..., 1] / mass
    spread = np.sqrt(np.maximum(moments[..., 2] / mass - means**2, 1e-12)).sum(axis=0)
    ratio = np.maximum((1 - means.sum(axis=0)) / spread / _TOUCHING, 1.0)
    freedom = np.clip(4 / (1 / mass).sum(axis=0) - 2, 0.0, 20.0) * (mass.min(axis=0) > 1.5)
    gaps: Floats = np.sqrt(2 * freedom * np.log(ratio))
    return gaps


@kernel
def _count(
    squared: Floats,
    labels: Array,
    mass: Floats,
    apart: Floats,
    pull: Floats,
    starts: Array,
    sides: Array,
    others: Array,
    bins: Floats,
    moments: Floats,
) -> float:
    """Add each row to its cluster's side of every pair, and return the inertia.

    A side's moments are its mass, its sums of t and t^2, and how many rows lay in the prism.
    """
    inertia = 0.0
    for i in range(labels.shape[0]):
        a = labels[i]
        own = squared[a, i]
        inertia += mass[i] * own
        for slot in range(starts[a], starts[a + 1]):
            side = sides[slot]
            b = others[side]
            length = apart[a, b]
            slide = (squared[b, i] - own) / (2 * length)
            t = 0.5 - slide + pull[a] * own / (2 * length)
            moments[side, 0] += mass[i]
            moments[side, 1] += mass[i] * t
            moments[side, 2] += mass[i] * t * t
            # Slid along the line to the boundary, is the row nearer to a third centre?
            hidden = False
            for e in range(squared.shape[0]):
                closer = squared[e, i] - own < slide * (apart[a, e] + length - apart[b, e])
                hidden |= closer & (e != a) & (e != b)
            if not hidden:
                moments[side, 3] += 1.0
                if -0.5 <= t < 1.5:
                    bins[side, min(int((t + 0.5) * (_BINS / 2)), _BINS - 1)] += mass[i]
    return inertia
