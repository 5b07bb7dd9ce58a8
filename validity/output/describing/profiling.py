"""One pass over the rows for each cluster's profile and typical rows, and a labelled sample."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import dask
import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.arrays import Array, Floats, Matrix, Vector, ready
from prefect_kscout.validity.core.dataset import Block, tree_reduce
from prefect_kscout.validity.core.execution import active_client
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.inputs import Rows, constant, matrix_rows, vector_rows
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.sample import sample_rows, stream
from prefect_kscout.validity.output.describing.moments import Moments
from prefect_kscout.validity.output.describing.piecewise import PiecewiseReduction, Subtree
from prefect_kscout.validity.output.describing.profile import Profile
from prefect_kscout.validity.output.describing.ranks import mean_ranks, varied_shares
from prefect_kscout.validity.output.describing.typical import TypicalRows
from prefect_kscout.validity.output.predicting.kernels import distances_to_centers
from prefect_kscout.validity.result import Selection

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**21, (2_000, 30_000)
_LEAST_WEIGHTED = 0.05  # of the sample; with fewer rows that count, it is drawn again from those
_STRETCH_CELLS, _LEAST_STRETCH_ROWS = 2**18, 128  # few enough for the cache
_DEVIATIONS = 3  # above the mean distance, which under 1% of a round cluster's rows exceed


class LabelledSample(NamedTuple):
    """A seeded sample of the rows. It never leaves this process."""

    features: Array
    originals: Floats  # NaN where a cell is missing
    labels: Array


class Profiled(NamedTuple):
    profile: Profile
    sample: LabelledSample
    typical: list[Array]  # the numbers of each cluster's most typical rows
    reaches: Floats  # for each cluster, a distance from its centre within which nearly all rows lie


class Clustering(NamedTuple):
    """What a worker needs to place a table's rows in their clusters."""

    model: Model  # whose clusters count from 0
    centers: Floats  # in its working space
    preprocessing: Preprocessing | None

    def features(self, originals: Array) -> Array:
        return self.preprocessing.transform(originals) if self.preprocessing else originals

    def locate(self, originals: Array) -> tuple[Array, Floats]:
        """Return each row's cluster, and its distance to that cluster's centre."""
        features = self.features(originals)
        labels = self.model.predict(features)
        X = to_working_space(features, self.model.origin, self.model.metric)
        return labels, distances_to_centers(X, labels, self.centers)


class _Totals(NamedTuple):
    cells: Moments
    distances: Moments  # of the rows from their centres
    typical: TypicalRows

    def merged(self, other: "_Totals") -> "_Totals":
        return _Totals(
            self.cells.merged(other.cells),
            self.distances.merged(other.distances),
            self.typical.merged(other.typical),
        )


class _Found(NamedTuple):
    """The partial result of some consecutive chunks."""

    totals: list[Subtree[_Totals] | Block]
    sampled: list[Block]


def profile_clusters(
    selection: Selection,
    preprocessing: Preprocessing | None,
    originals: Matrix,
    weights: Vector | None,
    ranked: Sequence[int],
) -> Profiled:
    """Label the original rows and profile the clusters. Only the `ranked` columns get ranks."""
    rows, c = matrix_rows(originals), selection.n_clusters
    clustering = Clustering(selection.model, selection.chosen.centers, preprocessing)
    # Narrowed again, float32 rows round as they did when they were clustered.
    dtype = f"f{rows.itemsize}"
    stretch = max(_STRETCH_CELLS // rows.n_columns, _LEAST_STRETCH_ROWS)
    summarise = partial(_totals, clustering, dtype)
    reduction = PiecewiseReduction(summarise, _Totals.merged, stretch, len(rows))
    masses = None if weights is None else vector_rows(weights, "weights", len(rows))
    size = int(np.clip(_SAMPLE_CELLS // rows.n_columns, *_SAMPLE_ROWS))
    found = _read(reduction, rows, masses, sample_rows(len(rows), size, stream(0, "profile")))
    moments, distances, typical = reduction.total(found.totals)

    drawn = _with_weight(found.sampled)
    if masses and len(drawn.X) < _LEAST_WEIGHTED * min(size, selection.n_rows):
        drawn = _with_weight(_read(reduction, rows, masses, _weighted_rows(masses, size)).sampled)
    features = clustering.features(drawn.X.astype(dtype, copy=False))
    sample = LabelledSample(features, drawn.X, selection.model.predict(features))
    ranks = mean_ranks(drawn.X, sample.labels, drawn.mass(), ranked, c) if ranked else None
    profile = replace(moments.profile(), varied=varied_shares(drawn.X), ranks=ranks)
    deviations = np.sqrt(distances.scatter / np.maximum(distances.masses, 1))
    reaches = (distances.means + _DEVIATIONS * deviations)[:, 0]
    return Profiled(profile, sample, typical.by_cluster(c), reaches)


def _weighted_rows(masses: Rows, size: int) -> Array:
    """Return the ascending numbers of a sample of the rows whose weight is not zero."""
    own = dask.compute(*map(delayed(np.flatnonzero), masses.pieces))
    starts = accumulate(masses.lengths, initial=0)
    numbers = np.concatenate([start + each for start, each in zip(starts, own, strict=False)])
    return numbers.take(sample_rows(len(numbers), size, stream(0, "profile")))


def _read(
    reduction: PiecewiseReduction[_Totals], rows: Rows, masses: Rows | None, wanted: Array
) -> _Found:
    """Run the reduction, and bring back the rows with the `wanted` numbers."""
    if not (rows.lazy or (masses and masses.lazy)):
        own = masses.pieces[0] if masses else None
        return _of_chunk(reduction, True, rows.pieces[0], own, 0, wanted)
    starts = np.array([0, *accumulate(filter(None, rows.lengths))])
    chunks, chunk_masses = rows.cut(starts), masses and masses.cut(starts)
    samples = np.split(wanted, np.searchsorted(wanted, starts[1:-1]))
    shared, is_alone = constant(reduction), len(chunks) == 1 and not active_client()
    partials = [
        delayed(_of_chunk)(shared, is_alone, X, chunk_masses and chunk_masses[i], start, samples[i])
        for i, (X, start) in enumerate(zip(chunks, starts.tolist(), strict=False))
    ]
    found: _Found = tree_reduce(partial(_joined, reduction), partials).compute()
    return found


def _of_chunk(
    reduction: PiecewiseReduction[_Totals],
    parallel: bool,
    X: Array,
    weights: Floats | None,
    start: int,
    wanted: Array,
) -> _Found:
    own = slice(None) if len(wanted) == len(X) else wanted - start
    sampled = Block(ready(X[own]), None if weights is None else ready(weights[own]), start, None)
    return _Found(reduction.of_chunk(X, weights, start, parallel), [sampled])


def _joined(reduction: PiecewiseReduction[_Totals], a: _Found, b: _Found) -> _Found:
    return _Found(reduction.joined(a.totals, b.totals), a.sampled + b.sampled)


def _totals(clustering: Clustering, dtype: str, block: Block) -> _Totals:
    labels, distances = clustering.locate(block.X.astype(dtype, copy=False))
    typical = TypicalRows.among(block.X, labels, distances, block.weights)
    c, counted = len(clustering.centers), None if block.weights is None else np.sign(block.weights)
    return _Totals(
        Moments.of(block.X, labels, block.weights, c),
        Moments.of(distances[:, None], labels, counted, c),
        typical._replace(rows=typical.rows + block.start),
    )


def _with_weight(sampled: list[Block]) -> Block:
    """Join the sampled rows, less those of weight zero."""
    X = sampled[0].X if len(sampled) == 1 else np.concatenate([each.X for each in sampled])
    weights = np.concatenate([each.mass() for each in sampled])
    drawn = Block(X, weights, 0, None)
    return drawn if weights.all() else drawn.subset(weights > 0)
